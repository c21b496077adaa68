"""What a rollout has done so far. With it, any checkout can finish or undo the rollout without a build."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from orchestrator.fleet.model import Worker
from orchestrator.fleet.settings import Role

FORMAT = 1
FORMAT_WITH_INCREMENTS = 2
"""Of a large run, while it is under way. Release 0.1.0 must not take such a copy for all that was done."""
RECENT = 50
"""How far back a rollback looks, and so how far back a run can be unfinished."""
Stage = Literal["pending", "out", "switching", "proven", "done", "restoring", "restored"]
STAGE_NAMES: dict[Stage, str] = {
    "pending": "waiting",
    "out": "drained",
    "switching": "restarting, or being tested",
    "proven": "tested, and not yet admitted",
    "done": "done",
    "restoring": "being restored",
    "restored": "restored",
}
INTERRUPTED = "interrupted"
"""The cause of a run that was undone for Ctrl-C."""
GateVerdict = Literal["pass", "fail", "inconclusive", "not-applicable"]
RunOutcome = Literal["running", "held", "undoing", "stuck", "done", "rolled-back", "abandoned"]


def stage_name(stage: Stage, has_routers: bool) -> str:
    """With no router there is nothing to be drained from."""
    return "next to restart" if stage == "out" and not has_routers else STAGE_NAMES[stage]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class GateResult(BaseModel):
    name: str
    verdict: GateVerdict
    evidence: str
    workers: str = ""
    accepted: str | None = None
    """The operator's reason for overriding it."""

    @property
    def blocks(self) -> bool:
        return self.verdict in ("fail", "inconclusive") and self.accepted is None


class WorkerStep(BaseModel):
    host: str
    role: Role
    deployment: str
    python: str
    restart: bool
    """False for a worker that is right already, and is only a canary's partner or only to be admitted."""
    repair: bool = False
    """It is restarted on the deployment that it already has."""
    previous: str | None = None
    url: str | None = None
    """By which it is known if its host is renamed."""
    edited: list[str] | None = None
    """Files in which the release that it ran before differed from its manifest. 0.1.0 did not record them."""
    was_serving: bool = True
    """Whether any router sent it traffic."""
    was_healthy: bool = True
    set_aside: list[str] = []
    followers: list[str] = []
    """The hosts of its further nodes."""
    canary: bool = False
    stage: Stage = "pending"

    def is_for(self, worker: Worker) -> bool:
        return (self.host, self.role) == (worker.host, worker.role)


class RolloutOptions(BaseModel):
    canary: bool = False
    hold: bool = False
    allow_downtime: bool = False
    limit: str | None = None
    baseline: str | None = None
    accept: dict[str, str] = {}
    cut_requests: bool = False
    """Those that outlast a drain's deadline."""


class Run(BaseModel):
    format: int = FORMAT
    revision: int = 0
    """Rises with each save, so that the newest copy is known. Release 0.1.0 leaves it out."""
    increments: str | None = Field(default=None, exclude=True)
    """Marks the files that bring this copy up to date."""
    id: str
    kind: Literal["rollout", "bisect"] = "rollout"
    """A bisect reserves groups for its trials, and always ends by undoing itself."""
    is_bench: bool = False
    """A bench does that too, and so is of that kind."""
    owner: str
    started: datetime = Field(default_factory=now)
    finished: datetime | None = None
    outcome: RunOutcome = "running"
    cause: str | None = None
    """Why it was undone."""
    stuck: list[str] = []
    pruned: bool = False
    """What ran before it has been removed from the hosts."""
    stack: str
    release: str
    patches: list[str]
    checks: dict[str, str] = {}
    options: RolloutOptions
    incompatible: str | None = None
    """Why the old and the new workers must never be in the router together."""
    canary_passed: bool = False
    steps: list[WorkerStep]
    gates: list[GateResult] = []
    events: list[str] = []
    """Who resumed, promoted, rolled back or abandoned it, and when."""

    @property
    def noun(self) -> str:
        return "bench" if self.is_bench else self.kind

    @property
    def unfinished(self) -> bool:
        return self.outcome in ("running", "held", "undoing", "stuck")

    @property
    def next_step(self) -> str:
        """For one that is unfinished, and that nobody is working on."""
        if self.is_bench:
            return "dsv4ops rollback restores its workers"
        if self.kind == "bisect":
            return "its owner can carry on with it; dsv4ops bisect reset, or dsv4ops rollback, restores its workers"
        if self.outcome == "held":
            return "dsv4ops promote, or dsv4ops rollback"
        return "dsv4ops rollout --resume, or dsv4ops rollback"

    def finish(self, outcome: RunOutcome) -> None:
        self.outcome, self.finished = outcome, now()

    def get_stuck(self, why: str) -> None:
        self.outcome = "stuck"
        self.stuck.append(why)

    def note(self, event: str, who: str) -> None:
        self.events.append(f"{now():%Y-%m-%d %H:%M} UTC {event} by {who}")

    def step(self, worker: Worker) -> WorkerStep | None:
        return next((step for step in self.steps if step.is_for(worker)), None)


def next_id(known: Sequence[Run]) -> str:
    number = int(known[-1].id.partition("-")[0]) + 1 if known else 1
    return f"{number:06}-{secrets.token_hex(2)}"


def unfinished(runs: Sequence[Run]) -> Run | None:
    return next((run for run in reversed(runs) if run.unfinished), None)


def undoable(runs: Sequence[Run]) -> list[Run]:
    """Oldest first. A run that only repaired drift left nothing to go back to."""
    standing = (run for run in runs if run.outcome in ("done", "abandoned") and not run.pruned)
    standing = (run for run in standing if run.kind == "rollout")
    return [run for run in standing if any(step.restart and not step.repair for step in run.steps)]
