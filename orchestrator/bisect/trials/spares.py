"""Which groups a fleet can spare for trials. Changes nothing."""

from dataclasses import dataclass, replace

from orchestrator.bisect.search.space import GOOD_END, Chosen
from orchestrator.bisect.trials.releases import DoesNotBuild, TrialReleases
from orchestrator.errors import BadInput
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group, Worker, of_role
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.gates.registry import Suite
from orchestrator.rollout import survey
from orchestrator.rollout.plan import capacity, preflight, waves
from orchestrator.rollout.plan.plan import Plan


@dataclass(frozen=True)
class Spares:
    groups: list[Group]
    chosen: Chosen
    plan: Plan
    """For bringing just these groups to `chosen`."""


def plan_trial(fleet: Fleet, releases: TrialReleases, chosen: Chosen) -> Plan:
    workers = tuple(releases.launches.in_trial(worker, chosen) for worker in fleet.inventory.workers)
    fleet = replace(fleet, inventory=replace(fleet.inventory, workers=workers))
    return survey.plan_for(fleet, survey.observe(fleet), releases.source(chosen), RolloutOptions())


def find_spares(fleet: Fleet, releases: TrialReleases, count: int, allow_downtime: bool = False) -> Spares:
    chosen = releases.scope.space.bad_end
    try:
        plan = plan_trial(fleet, releases, chosen)
    except DoesNotBuild:
        chosen = GOOD_END
        plan = plan_trial(fleet, releases, chosen)
    groups = _choose(fleet, plan, count, allow_downtime)
    by_worker = {change.worker: change for change in plan.changes}
    changes = [by_worker[worker] for group in groups for worker in group.workers]
    # A trial never shares the router with the other workers, so it need not be compatible with them.
    plan = replace(plan, changes=changes, incompatible=None)
    # Even a worker that runs the first trial's release already will be restarted.
    plan = survey.with_ways_back(fleet, plan, [change for change in changes if change.observed.healthy])
    preflight.require_none(preflight.problems(plan, fleet, RolloutOptions(), Suite()))
    return Spares(groups, chosen, plan)


def _choose(fleet: Fleet, plan: Plan, count: int, allow_downtime: bool) -> list[Group]:
    inventory, roles = fleet.inventory, fleet.topology.roles
    healthy = {change.worker for change in plan.changes if change.observed.healthy}
    groups: list[Group] = []
    taken: list[Worker] = []
    while len(groups) < count:
        rest = [worker for worker in inventory.chosen if worker not in taken]
        for role in roles:
            if not of_role(rest, role):
                other = "other " if groups else ""
                raise _too_few(count, len(groups), f"there is no {other}{role} worker to take")
        group = waves.choose_canary(roles, rest, healthy, plan.service.without(taken), inventory.canaries)
        taken += group.workers
        if not allow_downtime and (gap := capacity.shortfall(taken, plan.service)):
            raise _too_few(count, len(groups), gap)
        groups.append(group)
    return groups


def _too_few(wanted: int, found: int, why: str) -> BadInput:
    pairs = f"{wanted} pairs" if wanted > 1 else "a pair"
    hint = f"use --parallel {found}" if found else "add a pair, pass --allow-downtime, or bisect with --local"
    return BadInput(f"the fleet cannot spare {pairs}: {why}", hint)
