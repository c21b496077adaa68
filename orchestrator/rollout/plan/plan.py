"""What a rollout would do, worked out from what was observed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from orchestrator.fleet.model import Group, Inventory, Worker
from orchestrator.fleet.store.record import RolloutOptions, WorkerStep
from orchestrator.fleet.topology import Topology
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.rollout.plan import capacity, waves
from orchestrator.rollout.plan.change import Change
from orchestrator.rollout.plan.compatibility import incompatibility
from orchestrator.stack import Release


@dataclass
class Plan:
    changes: Sequence[Change]
    """One for each chosen worker, whether or not anything about it changes."""
    routing: Routing
    serving: set[Worker]
    canary: Group | None = None
    waves: list[list[Worker]] = field(default_factory=list)
    incompatible: str | None = None
    """Why old and new workers must never be in the router together."""
    downtime: str | None = None
    """Why service will have a gap."""

    @property
    def release(self) -> Release:
        return self.changes[0].target.release

    @cached_property
    def restarts(self) -> list[Change]:
        return [change for change in self.changes if change.reasons]

    @cached_property
    def pending(self) -> list[Worker]:
        """Those to restart, and those that are right but out of the router."""
        return [change.worker for change in self.changes if change.reasons or change.worker not in self.serving]

    @property
    def canary_workers(self) -> Sequence[Worker]:
        return self.canary.workers if self.canary else ()

    def step(self, change: Change) -> WorkerStep:
        """The change as a run records it."""
        return WorkerStep(
            host=change.worker.host,
            role=change.worker.role,
            deployment=change.target.id,
            python=change.target.python,
            restart=bool(change.reasons),
            repair=change.is_repair,
            previous=change.observed.release,
            was_serving=change.worker in self.serving,
            was_healthy=change.observed.healthy,
            set_aside=change.installation.set_aside,
            canary=change.worker in self.canary_workers,
        )

    def steps(self) -> list[WorkerStep]:
        involved = {*self.pending, *self.canary_workers}
        return [self.step(change) for change in self.changes if change.worker in involved]


def make_plan(
    inventory: Inventory, topology: Topology, routing: Routing, changes: Sequence[Change], options: RolloutOptions
) -> Plan:
    dead = {change.worker for change in changes if not change.observed.healthy}
    plan = Plan(changes, routing, routing.serving(inventory.workers, dead))
    if options.canary and plan.restarts:
        changing = [change.worker for change in plan.restarts]
        plan.canary = waves.choose_canary(topology.roles, inventory.chosen, changing, plan.serving, inventory.canaries)
    gaps = [capacity.shortfall(plan.canary_workers, plan.serving)]

    rest = [worker for worker in plan.pending if worker not in plan.canary_workers]
    for wave, serving in waves.waves(rest, {*plan.serving, *plan.canary_workers}):
        plan.waves.append(wave)
        gaps.append(capacity.shortfall(wave, serving))

    conflicts = (incompatibility(topology, change) for change in plan.restarts if change.worker in plan.serving)
    plan.incompatible = next(filter(None, conflicts), None)
    if plan.incompatible:
        consequence = "so old and new workers cannot share the router: all traffic moves at once"
        plan.downtime = f"{plan.incompatible}, {consequence}"
    else:
        plan.downtime = next(filter(None, gaps), None)
    return plan
