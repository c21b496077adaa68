"""A bisect's saved state: what is sought, and each verdict as it comes."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from orchestrator.bisect.scope import Scope
from orchestrator.bisect.search import exact, flaky
from orchestrator.bisect.search.space import Ask, Chosen, Conclusion, TrialVerdict
from orchestrator.errors import BadInput
from orchestrator.paths import state_dir
from orchestrator.userfiles import read_text, write_atomic

FORMAT = 1


class Method(BaseModel):
    """All that decides what a verdict means. With neither `run` nor `gate`, a person judges."""

    inventory: str | None = None
    """Its path; None for --local."""
    run: str | None = None
    gate: str | None = None
    cases: str | None = None
    """A digest of the encoding cases."""
    on_broken: Literal["skip", "bad"] = "skip"

    @property
    def by_hand(self) -> bool:
        return self.run is None and self.gate is None


class Trial(BaseModel):
    chosen: Chosen
    verdict: TrialVerdict
    evidence: str = ""
    release: str | None = None
    seconds: float = 0


class BisectState(BaseModel):
    format: int = FORMAT
    scope: Scope
    method: Method
    flaky: bool = False
    relaunch: bool = False
    """Whether each repeat of a set gets a start of its own."""
    trials: list[Trial] = []
    baseline: str | None = None
    """What a gate measured at the good end."""
    run: str | None = None
    """The id of the run that holds groups for it."""
    needs_downtime: bool = False
    """Whether the fleet could spare no group, so that a rollout will have a gap too."""
    offered: float = 0
    """When the person was given the present trial; 0 if it is not ready for them."""

    def next_step(self, width: int = 1) -> Ask | Conclusion:
        runs = [(trial.chosen, trial.verdict) for trial in self.trials]
        if self.flaky:
            return flaky.next_step(self.scope.space, runs, width)
        return exact.next_step(self.scope.space, dict(runs), width)


@dataclass(frozen=True)
class Journal:
    path: Path
    state: BisectState

    def save(self) -> None:
        write_atomic(self.path, self.state.model_dump_json(indent=1), 0o600)

    def record(self, trial: Trial) -> None:
        self.state.trials.append(trial)
        self.save()


def _folder(workspace: Path) -> Path:
    return state_dir() / "bisect" / hashlib.sha256(bytes(workspace.resolve())).hexdigest()[:16]


def _read(path: Path) -> Journal:
    text = read_text(path)
    try:
        if json.loads(text)["format"] > FORMAT:
            raise BadInput(f"{path} was saved by a newer dsv4ops", "upgrade dsv4ops, or: dsv4ops bisect reset")
        return Journal(path, BisectState.model_validate_json(text))
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"the saved bisect {path} is damaged", "forget it with: dsv4ops bisect reset") from error


def open_journal(workspace: Path, scope: Scope, method: Method, is_flaky: bool, relaunch: bool = False) -> Journal:
    """The unfinished bisect of these patches by this method, or else a new one."""
    key = hashlib.sha256(json.dumps([scope.key, method.model_dump()]).encode())
    path = _folder(workspace) / ("by-hand.json" if method.by_hand else f"{key.hexdigest()[:16]}.json")
    if path.exists() and isinstance((saved := _read(path)).state.next_step(), Ask):
        if method.by_hand:
            raise BadInput("a bisect by hand is under way", "see it: dsv4ops bisect log; end it: dsv4ops bisect reset")
        # Repeats on one launch are no evidence about a fault that depends on the launch.
        if saved.state.relaunch or not (relaunch and saved.state.flaky):
            saved.state.flaky |= is_flaky
            saved.state.relaunch |= relaunch
            return saved
    return Journal(path, BisectState(scope=scope, method=method, flaky=is_flaky, relaunch=relaunch))


def latest(workspace: Path) -> Journal:
    paths = sorted(_folder(workspace).glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
    if not paths:
        raise BadInput("no bisect was started in this workspace", "see: dsv4ops bisect --help")
    return _read(paths[-1])


def by_hand(workspace: Path) -> Journal:
    path = _folder(workspace) / "by-hand.json"
    if not (path.exists() and isinstance((saved := _read(path)).state.next_step(), Ask)):
        raise BadInput("no bisect by hand is under way", "begin one with: dsv4ops bisect start")
    return saved


def saved_states(workspace: Path) -> list[BisectState]:
    """Without the damaged ones, so that those can still be forgotten."""
    states = []
    for path in _folder(workspace).glob("*.json"):
        try:
            states.append(_read(path).state)
        except BadInput:
            continue
    return states


def forget(workspace: Path) -> int:
    paths = list(_folder(workspace).glob("*.json"))
    for path in paths:
        path.unlink()
    return len(paths)
