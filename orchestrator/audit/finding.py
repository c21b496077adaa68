"""What an audit says."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from orchestrator.audit.catalogue import REPAIRABLE
from orchestrator.fleet.model import FrontDoor, Place, Worker
from orchestrator.observe.observation import WorkerObservation

Severity = Literal["fail", "warn", "info"]
CHECKS_OF_A_HOP = {"router": frozenset({"logging", "encoding", "fleet"}), "front": frozenset({"encoding"})}
"""By the role that a report gives to what is no worker."""


def where(place: Place | FrontDoor) -> tuple[str, str]:
    if isinstance(place, Worker):
        return place.host, place.role
    return place.host, "front" if isinstance(place, FrontDoor) else "router"


def is_due(role: str, check: str) -> bool:
    return check in CHECKS_OF_A_HOP.get(role, (check,))


@dataclass(frozen=True)
class Finding:
    id: str
    """`check.kind`: the same for the same kind of fault, whatever the host or the subject."""
    severity: Severity
    subject: str
    message: str
    fix: str = ""
    expected: str | None = None
    actual: str | None = None
    source: str = ""
    detail: str = ""
    host: str = ""
    role: str = ""
    waiver: str | None = None
    in_rollout: bool = False
    since: datetime | None = None
    new: bool = False
    fixed_by: tuple[str, ...] = ()
    """A check gives the shipped patches that could remove it. A report has the one that is to be had, if any."""

    @property
    def check(self) -> str:
        return self.id.partition(".")[0]

    @property
    def is_drift(self) -> bool:
        """Whether a rollout repairs it."""
        return self.id in REPAIRABLE

    @property
    def key(self) -> str:
        return " ".join((self.id, self.host, self.role, self.subject))


@dataclass(frozen=True)
class Unchecked:
    """A check that should have run, and could not."""

    check: str
    reason: str
    host: str = ""
    role: str = ""
    in_rollout: bool = False

    @property
    def key(self) -> str:
        return " ".join(("unchecked", self.host, self.role, self.check))


def gap(observed: WorkerObservation, check: str, *parts: str) -> Unchecked:
    """For a check that needs these parts of the facts."""
    return Unchecked(check, observed.why_missing(*parts))


CheckOutcome = Finding | Unchecked


def at(place: Place | FrontDoor, result: CheckOutcome) -> CheckOutcome:
    host, role = where(place)
    return replace(result, host=host, role=role)


@dataclass(frozen=True)
class RunningRelease:
    release: str | None
    deployment: str | None
    version: str | None

    def __str__(self) -> str:
        base = f"SGLang {self.version}" if self.version else "SGLang"
        return f"release {self.release} ({base})" if self.release else f"unmanaged {base}"


@dataclass
class Report:
    inventory: str
    time: datetime
    checks: tuple[str, ...]
    places: list[tuple[str, str]]
    """(host, role) of everything that was audited."""
    findings: list[Finding]
    unchecked: list[Unchecked]
    resolved: list[Finding] = field(default_factory=list)
    strict: bool = False
    undecided: set[tuple[str, str, str]] = field(default_factory=set)
    """(host, role, id) of findings that this audit could not have made, though their check ran there."""
    followers: int = 0
    """How many of `places` are further nodes, and no workers of their own."""
    running: dict[tuple[str, str], RunningRelease] = field(default_factory=dict)
    """By (host, role). A worker that is down, or was not reached, has none."""

    def include(self, other: "Report") -> None:
        self.places += other.places
        self.followers += other.followers
        self.running |= other.running
        self.findings += other.findings
        self.unchecked += other.unchecked
        self.undecided |= other.undecided

    def add(self, outcomes: Sequence[CheckOutcome]) -> None:
        unique = {outcome.key: outcome for outcome in outcomes}.values()
        self.findings += [outcome for outcome in unique if isinstance(outcome, Finding)]
        self.unchecked += [outcome for outcome in unique if isinstance(outcome, Unchecked)]

    def fails(self, finding: Finding) -> bool:
        return finding.waiver is None and (finding.severity == "fail" or (self.strict and finding.severity == "warn"))

    @property
    def verdict(self) -> Literal["clean", "drift", "incomplete"]:
        if any(map(self.fails, self.findings)):
            return "drift"
        return "incomplete" if self.unchecked else "clean"

    def covers(self, host: str, role: str, check: str, finding_id: str = "") -> bool:
        """Whether this audit looked, so that no finding means no fault."""
        if (host, role, finding_id) in self.undecided:
            return False
        return check in self.checks and (host, role) in self.places and not self.cell(host, role, check)[1]

    def cells(self) -> list[tuple[str, str, str]]:
        """(host, role, check) of each check that was due."""
        return [(*place, check) for place in self.places for check in self.checks if is_due(place[1], check)]

    def cell(self, host: str, role: str, check: str) -> tuple[list[Finding], list[Unchecked]]:
        findings = [each for each in self.findings if (each.host, each.role, each.check) == (host, role, check)]
        return findings, [each for each in self.unchecked if (each.host, each.role, each.check) == (host, role, check)]


def kind_of_drift(declared: object, live: object) -> str:
    if declared is None:
        return "added"
    return "missing" if live is None else "changed"
