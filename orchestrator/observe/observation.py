"""What the checks are given: facts from the hosts, beside what was declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.audit.finding import Unchecked
from orchestrator.encoding import CaseResult, Vectors
from orchestrator.fleet.model import Router, Worker
from orchestrator.fleet.store.record import Run
from orchestrator.remote.collect import WorkerFacts
from orchestrator.remote.routers.sglang_router import RouterFacts
from orchestrator.remote.store import LeaseHolder


@dataclass(frozen=True)
class Target:
    """What the workspace would roll out."""

    release: str


@dataclass(frozen=True)
class Conformance:
    results: list[CaseResult]
    revision: str
    has_encoder: bool
    encoder_problem: str | None
    vectors: Vectors


@dataclass(frozen=True)
class WorkerObservation:
    """One worker."""

    worker: Worker
    facts: WorkerFacts
    salt: str
    conformance: Conformance | None = None

    def gap(self, check: str, *parts: str) -> Unchecked:
        """Why the first of these parts, or one that they all need, is missing."""
        reasons = (self.facts.gaps.get(part) for part in ("process", *parts))
        return Unchecked(check, next(filter(None, reasons), "no facts came back"))


@dataclass(frozen=True)
class RouterObservation:
    router: Router
    facts: RouterFacts
    lock: LeaseHolder | None
    unfinished: Run | None


@dataclass(frozen=True)
class FleetObservation:
    workers: list[WorkerObservation]
    routers: list[RouterObservation] = field(default_factory=list)
    unreachable: Mapping[Worker | Router, str] = field(default_factory=dict)

    @property
    def rollout(self) -> Run | None:
        """One that is under way or held on purpose; not one whose controller died."""
        for observed in self.routers:
            run = observed.unfinished
            if run and (observed.lock or run.outcome == "held"):
                return run
        return None
