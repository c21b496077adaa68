"""The fleet at a glance, from live facts."""

from dataclasses import dataclass

from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker
from orchestrator.fleet.store.record import Run
from orchestrator.fleet.traffic.routing import Membership
from orchestrator.observe.gather import gather
from orchestrator.observe.observation import WorkerObservation
from orchestrator.remote.store import LeaseHolder

_DEADLINE = 90


@dataclass(frozen=True)
class WorkerStatus:
    """None means that it could not be found out; for `release`, also that the worker is unmanaged or down."""

    host: str
    role: str
    release: str | None
    deployment: str | None
    running: bool | None
    healthy: bool | None
    in_router: bool | None
    note: str


@dataclass(frozen=True)
class FleetStatus:
    workers: list[WorkerStatus]
    problems: list[str]
    lock: LeaseHolder | None
    rollout: Run | None

    @property
    def rollout_state(self) -> str | None:
        if self.rollout and self.rollout.outcome in ("running", "undoing") and not self.lock:
            return "interrupted"
        return self.rollout.outcome if self.rollout else None


def read_status(fleet: Fleet) -> FleetStatus:
    inventory = fleet.inventory
    observation = gather(fleet, inventory.chosen, ["health"], inventory.routers, deadline=_DEADLINE)
    problems = {place.host: reason for place, reason in observation.unreachable.items()}
    problems |= {each.router.host: each.facts.problem for each in observation.routers if each.facts.problem}

    known = {}
    for observed in observation.workers:
        if fleet.supervisor.liveness(observed.facts) == "unknown":
            problems[observed.worker.host] = observed.why_missing()
        else:
            known[observed.worker] = observed

    holder = next((each.lock for each in observation.routers if each.lock), None)
    run = next((each.unfinished for each in observation.routers if each.unfinished), None)
    workers = [
        _worker_status(worker, known.get(worker), observation.routing.membership(worker), run)
        for worker in inventory.chosen
    ]
    return FleetStatus(workers, [f"{host}: {reason}" for host, reason in problems.items()], holder, run)


def _worker_status(
    worker: Worker, observed: WorkerObservation | None, membership: Membership, run: Run | None
) -> WorkerStatus:
    notes = []
    if observed and not observed.healthy:
        notes.append(observed.facts.health_problem or observed.why_missing())
    if run and (step := run.step(worker)):
        notes.append(f"{run.kind}: {step.stage}")
    if membership == "partly":
        notes.append("only in some routers")
    return WorkerStatus(
        host=worker.host,
        role=worker.role,
        release=observed.release if observed else None,
        deployment=observed.deployment if observed else None,
        running=observed.facts.process is not None if observed else None,
        healthy=observed.healthy if observed else None,
        in_router=None if membership == "unknown" else membership != "out",
        note="; ".join(notes),
    )
