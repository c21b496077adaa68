"""The fleet at a glance, from live facts."""

from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker
from orchestrator.fleet.store.record import Run, stage_name
from orchestrator.fleet.traffic.routing import Membership
from orchestrator.observe.gather import gather
from orchestrator.observe.observation import FleetObservation, WorkerObservation
from orchestrator.observe.service import health_in, service_in
from orchestrator.remote.store import LeaseHolder

_DEADLINE = 90
_RECENT_CRASH = 900
"""Seconds. A worker in a crash loop is healthy between its crashes."""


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
    ailments: list[str]
    """All in which the fleet is not known to be well."""
    undeclared: list[str]
    """The URLs of workers that a router has and the inventory lacks."""
    has_router: bool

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
        if observed.facts.process is None and health_in(observed) == "doubtful":
            problems[observed.worker.host] = observed.why_missing()
        else:
            known[observed.worker] = observed

    holder = next((each.lock for each in observation.stores if each.lock), None)
    run = next((each.unfinished for each in observation.stores if each.unfinished), None)
    workers = [
        _worker_status(worker, known.get(worker), observation.routing.membership(worker), run, bool(inventory.routers))
        for worker in inventory.chosen
    ]
    unknowns = [f"{host}: {reason}" for host, reason in problems.items()]
    ailments = [*unknowns, *_ailments(observation, run)]
    undeclared = observation.routing.all_undeclared(inventory.workers)
    return FleetStatus(workers, unknowns, holder, run, ailments, undeclared, bool(inventory.routers))


def _ailments(observation: FleetObservation, run: Run | None) -> Iterator[str]:
    capacity = service_in(observation, [observed.worker for observed in observation.workers]).capacity
    for observed in observation.workers:
        name, process = observed.worker.name, observed.facts.process
        if not observed.healthy:
            yield f"{name} is not healthy"
        elif observed.worker not in capacity:
            yield f"{name} is not in every router"
        elif observed.facts.state.restarts and process and process.age < _RECENT_CRASH:
            yield f"{name} crashed {process.age:.0f} s ago"
    for observed in observation.nodes:
        yield from (f"the container {name} competes with {observed.worker.name}" for name in observed.facts.rivals)
    if len({observed.release for observed in observation.nodes if observed.facts.process}) > 1:
        yield "the workers run different releases"
    if run:
        yield f"{run.noun} {run.id} is not finished"


def _worker_status(
    worker: Worker, observed: WorkerObservation | None, membership: Membership, run: Run | None, has_routers: bool
) -> WorkerStatus:
    notes = []
    if observed and not observed.healthy:
        notes.append(observed.facts.health_problem or observed.why_missing())
    if run and (step := run.step(worker)):
        notes.append(f"{run.noun}: {stage_name(step.stage, has_routers)}")
    if worker.followers:
        notes.append(f"with {', '.join(node.host for node in worker.followers)}")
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
