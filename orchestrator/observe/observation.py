"""Facts from the hosts, beside what was declared."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from orchestrator.encoding import CaseResult, Vectors
from orchestrator.encoding.front import Passage
from orchestrator.encoding.replies import ReplyResult
from orchestrator.errors import CannotTell
from orchestrator.fleet.model import FrontDoor, Place, Router, Worker
from orchestrator.fleet.store.record import Run
from orchestrator.fleet.store.store import locked_out
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.remote.closure.router import RouterClosure
from orchestrator.remote.facts import WorkerFacts
from orchestrator.remote.process.start import SYSTEM_PATH
from orchestrator.remote.routers.facts import RouterFacts
from orchestrator.remote.store import LeaseHolder
from orchestrator.remote.systemd.units import sets_itself
from orchestrator.remote.systemd.unitsyntax import VARIABLE_NAME

_SET_BY_A_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "PS1", "VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT")
_OF_A_LOGIN = re.compile(
    r"(SSH|XDG_SESSION|SUDO|TMUX|HIST|LESS|TERM|VSCODE|BYOBU|_CE).*|XDG_(RUNTIME_DIR|DATA_DIRS|SEAT|VTNR)"
    r"|DBUS_SESSION_BUS_ADDRESS|MOTD_SHOWN|LS_COLORS|COLORTERM|DISPLAY|MAIL(TO)?|STY|WINDOW|HOSTNAME|EDITOR|PAGER"
    r"|COLUMNS|LINES|PROMPT_COMMAND|GPG_TTY"
)


def log_command(worker: Worker, facts: WorkerFacts) -> str:
    """What shows a worker's whole output, on its host."""
    return (facts.process and facts.process.log_command) or f"journalctl -u {worker.unit}"


@dataclass(frozen=True)
class Conformance:
    results: list[CaseResult]
    revision: str
    """Empty if it is not known."""
    has_encoder: bool
    encoder_problem: str | None
    vectors: Vectors
    is_other_model: bool = False
    """No case applies to it."""
    is_known_to_recipe: bool = True
    replies: list[ReplyResult] = field(default_factory=list)


@dataclass(frozen=True)
class WorkerObservation:
    worker: Worker
    facts: WorkerFacts
    salt: str
    """Of the digests that stand for secrets in `facts`."""
    conformance: Conformance | None = None

    @property
    def healthy(self) -> bool:
        return self.facts.process is not None and not self.facts.health_problem

    @property
    def release(self) -> str | None:
        """None if it is down, or runs an SGLang that dsv4ops did not deploy."""
        return self.facts.process.release if self.facts.process else None

    @property
    def deployment(self) -> str | None:
        return self.facts.process.deployment if self.facts.process else None

    @property
    def patches(self) -> set[str]:
        """Those of the release that it runs."""
        return {patch.name for patch in self.facts.patches}

    def why_missing(self, *parts: str) -> str:
        """Why the first of these parts, or one that they all need, is missing."""
        reasons = (self.facts.unread.get(part) for part in ("process", *parts))
        return next(filter(None, reasons), "no facts came back")

    def is_ambient(self, variable: str) -> bool:
        """Set by systemd, a shell, an image or an engine for itself, and not by the unit's files."""
        on_disk = self.facts.unit is not None and variable in self.facts.unit.env
        if container := self.facts.container:
            return not on_disk and variable in (*container.ambient, *_SET_BY_A_SHELL)
        return not on_disk and (sets_itself(variable) or variable in _SET_BY_A_SHELL or self._is_of_a_login(variable))

    def _is_of_a_login(self, variable: str) -> bool:
        process = self.facts.process
        is_by_hand = process is not None and not process.has_unit
        return is_by_hand and bool(_OF_A_LOGIN.fullmatch(variable) or not VARIABLE_NAME.fullmatch(variable))

    @property
    def given_env(self) -> dict[str, str]:
        """What someone chose for it. PATH and the like are among that if a script or a login shell set them."""
        launch, process = self.facts.launch, self.facts.process
        if launch is None or process is None:
            return {}
        chosen = {*launch.wrapper_variables, *launch.surroundings.exported} if process.has_unit else {"PATH", "TMPDIR"}
        if set(launch.env.get("PATH", "/bin").split(":")) - {*SYSTEM_PATH.split(":"), "/snap/bin"}:
            chosen.add("PATH")
        if self.facts.container:
            chosen = set()
        given = [name for name in launch.env if not self.is_ambient(name) or (name in chosen and sets_itself(name))]
        return {name: launch.env[name] for name in given if not self.worker.settings.ignores(name)}


@dataclass(frozen=True)
class RouterObservation:
    """A router, and its host's copy of the store."""

    router: Router
    facts: RouterFacts
    lock: LeaseHolder | None
    unfinished: Run | None
    salt: str = ""
    closure: RouterClosure | str | None = None
    """If it was asked for. A string says why it is not known."""


@dataclass(frozen=True)
class LockHostObservation:
    """In a fleet with no router, the copy of the store on a worker's host."""

    worker: Worker
    lock: LeaseHolder | None
    unfinished: Run | None


@dataclass(frozen=True)
class FleetObservation:
    workers: list[WorkerObservation]
    routers: list[RouterObservation] = field(default_factory=list)
    unreachable: Mapping[Place, str] = field(default_factory=dict)
    lock_hosts: list[LockHostObservation] = field(default_factory=list)
    is_direct: bool = False
    why_no_more_requests: str | None = None
    """What became of a worker that did not survive our requests."""
    passages: Mapping[Router | FrontDoor, Passage] = field(default_factory=dict)
    followers: list[WorkerObservation] = field(default_factory=list)
    """The further nodes of workers that span machines."""

    @property
    def nodes(self) -> list[WorkerObservation]:
        return [*self.workers, *self.followers]

    @property
    def stores(self) -> list[RouterObservation | LockHostObservation]:
        return [*self.routers, *self.lock_hosts]

    @cached_property
    def routing(self) -> Routing:
        return Routing({observed.router: observed.facts for observed in self.routers}, self.is_direct)

    @property
    def rollout(self) -> Run | None:
        """One that is under way or held on purpose; not one whose controller died."""
        for observed in self.stores:
            run = observed.unfinished
            if run and (observed.lock or run.outcome == "held"):
                return run
        return None

    def require_all(self) -> "FleetObservation":
        if self.unreachable:
            reasons = {place.host: why for place, why in self.unreachable.items()}
            raise CannotTell("\n       ".join(f"{host}: {why}" for host, why in reasons.items()))
        return self

    def refuse_if_busy(self) -> None:
        for observed in self.stores:
            if observed.lock:
                raise locked_out(observed.lock)
            if observed.unfinished:
                raise in_the_way(observed.unfinished)


def in_the_way(run: Run) -> CannotTell:
    if run.kind == "bisect":
        return CannotTell(f"a {run.noun} by {run.owner} has workers out of the router", run.next_step)
    state = "is held" if run.outcome == "held" else "did not finish"
    return CannotTell(f"the rollout of {run.release} by {run.owner} {state}", run.next_step)
