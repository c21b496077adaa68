"""What a rollout would do, worked out from what was observed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from orchestrator.fleet.model import Group, Inventory, Worker
from orchestrator.fleet.store.record import RolloutOptions, WorkerStep
from orchestrator.fleet.topology import Topology
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.observe.observation import FleetObservation
from orchestrator.observe.service import Service, service_in
from orchestrator.rollout.plan import capacity, heartbeats, waves
from orchestrator.rollout.plan.change import Change
from orchestrator.rollout.plan.compatibility import incompatibility, unjudged
from orchestrator.rollout.plan.losses import Loss, losses
from orchestrator.stack import Release
from orchestrator.stack.release.lineage import Lineage


@dataclass
class Plan:
    changes: Sequence[Change]
    """One for each chosen worker, whether or not anything about it changes."""
    routing: Routing
    service: Service
    canary: Group | None = None
    waves: list[list[Worker]] = field(default_factory=list)
    incompatible: str | None = None
    """Why old and new workers must never be in the router together."""
    downtime: str | None = None
    """Why service will have a gap."""
    unjudged: str | None = None
    """Why it is not known whether old and new workers can work together."""
    undeclared: list[str] = field(default_factory=list)
    """The URLs of workers that a router has and the inventory lacks."""
    lineage: Lineage | None = None
    stale_addresses: list[str] = field(default_factory=list)
    """Why a decode worker would go on sending to a prefill worker's earlier process."""

    @cached_property
    def losses(self) -> dict[Loss, list[Worker]]:
        """What runs now and would not afterwards, and where."""
        found: dict[Loss, list[Worker]] = {}
        for change in (node for each in self.restarts for node in each.nodes):
            for loss in losses(change, self.lineage):
                found.setdefault(loss, []).append(change.worker)
        return {self._kept_by(loss, workers): workers for loss, workers in found.items()}

    def _kept_by(self, loss: Loss, workers: Sequence[Worker]) -> Loss:
        """`adopt` declares only what the workers of a role agree on, and only while none of them is managed."""
        roles = {worker.role for worker in workers}
        nodes = (node.worker for change in self.changes for node in change.nodes)
        is_usual = all(node in workers for node in nodes if node.role in roles)
        if loss.variable and not (is_usual and not any(change.observed.release for change in self.changes)):
            return loss._replace(keep=f"declare it in {loss.variable}" + ("" if is_usual else ", for those hosts"))
        return loss

    @cached_property
    def unrepaired(self) -> dict[str, list[Worker]]:
        """Drift that no rollout undoes, and where."""
        found: dict[str, list[Worker]] = {}
        for change in self.changes:
            for line in change.unrepaired:
                found.setdefault(line, []).append(change.worker)
        return found

    @property
    def release(self) -> Release:
        return self.changes[0].target.release

    @cached_property
    def restarts(self) -> list[Change]:
        return [change for change in self.changes if change.reasons]

    @cached_property
    def pending(self) -> list[Worker]:
        """Those to restart, and those that are right but out of the router."""
        return [
            change.worker for change in self.changes if change.reasons or change.worker not in self.service.capacity
        ]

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
            url=change.worker.url,
            edited=change.edited,
            was_serving=change.worker in self.service.busy,
            was_healthy=change.observed.healthy,
            set_aside=change.set_aside,
            followers=[node.host for node in change.worker.followers],
            canary=change.worker in self.canary_workers,
        )

    def steps(self) -> list[WorkerStep]:
        involved = {*self.pending, *self.canary_workers}
        return [self.step(change) for change in self.changes if change.worker in involved]


def make_plan(
    inventory: Inventory,
    topology: Topology,
    observation: FleetObservation,
    changes: Sequence[Change],
    options: RolloutOptions,
) -> Plan:
    """The observation is of the whole fleet, and the changes are those of the chosen workers."""
    routing, service = observation.routing, service_in(observation, inventory.workers)
    plan = Plan(changes, routing, service)
    plan.undeclared = routing.all_undeclared(inventory.workers)
    if options.canary and plan.restarts:
        changing = [change.worker for change in plan.restarts]
        plan.canary = waves.choose_canary(topology.roles, inventory.chosen, changing, service, inventory.canaries)
    gaps = [capacity.shortfall(plan.canary_workers, service)]

    rest = [worker for worker in plan.pending if worker not in plan.canary_workers]
    for wave, before in waves.waves(rest, service.admitting(plan.canary_workers)):
        plan.waves.append(wave)
        gaps.append(capacity.shortfall(wave, before))

    serving = [observed for observed in observation.workers if observed.worker in service.busy]
    coming = set(plan.pending)
    plan.incompatible = incompatibility(topology, [change for change in changes if change.worker in coming], serving)
    plan.unjudged = unjudged(service.busy, serving) if len(topology.roles) > 1 else None
    if plan.incompatible:
        consequence = "so old and new workers cannot share the router: all traffic moves at once"
        plan.downtime = f"{plan.incompatible}, {consequence}"
    elif plan.unjudged:
        plan.downtime = f"{plan.unjudged}, so they may not be able to work with new workers"
    else:
        plan.downtime = next(filter(None, gaps), None)
    if not plan.incompatible:
        restarting = {change.worker for change in plan.restarts}
        steps = [[each for each in step if each in restarting] for step in (plan.canary_workers, *plan.waves)]
        plan.stale_addresses = list(heartbeats.problems(steps, observation.workers))
    return plan
