"""The fleet at a glance, from live facts."""

from dataclasses import dataclass

from orchestrator.fleet.model import Inventory
from orchestrator.fleet.store.record import Run
from orchestrator.observe.observation import FleetObservation
from orchestrator.remote.store import LeaseHolder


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


def summarise(inventory: Inventory, observation: FleetObservation) -> FleetStatus:
    problems = {place.host: reason for place, reason in observation.unreachable.items()}
    problems |= {
        observed.router.host: observed.facts.problem for observed in observation.routers if observed.facts.problem
    }
    listed = [
        {member.url for member in observed.facts.members}
        for observed in observation.routers
        if observed.facts.members is not None
    ]
    run = next((observed.unfinished for observed in observation.routers if observed.unfinished), None)
    found, workers = {observed.worker: observed.facts for observed in observation.workers}, []
    for worker in inventory.chosen:
        facts, step = found.get(worker), run.step(worker) if run else None
        process = facts.process if facts else None
        if facts and not process and facts.state.active == "active":
            problems[worker.host], facts = facts.gaps["process"], None
        trouble = facts.health_problem or facts.gaps.get("process") if facts else None
        notes = [trouble, f"{run.kind}: {step.stage}" if run and step else None]
        in_some = [worker.url in urls for urls in listed]
        workers.append(
            WorkerStatus(
                host=worker.host,
                role=worker.role,
                release=process.release if process else None,
                deployment=process.deployment if process else None,
                running=process is not None if facts else None,
                healthy=process is not None and not facts.health_problem if facts else None,
                in_router=any(in_some) if listed else None,
                note="; ".join(
                    filter(None, [*notes, "only in some routers" if any(in_some) and not all(in_some) else ""])
                ),
            )
        )
    holder = next((observed.lock for observed in observation.routers if observed.lock), None)
    return FleetStatus(workers, [f"{host}: {reason}" for host, reason in problems.items()], holder, run)
