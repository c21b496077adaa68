"""Which groups a fleet can spare for trials. Changes nothing."""

from dataclasses import dataclass, replace

from orchestrator.bisect.search.space import GOOD_END, Chosen
from orchestrator.bisect.trials.releases import DoesNotBuild, TrialReleases
from orchestrator.errors import BadInput
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.observe.gather import Depth
from orchestrator.rollout import survey
from orchestrator.rollout.plan.plan import Plan
from orchestrator.rollout.reserving import TooFewSpares, choose_spares, narrowed


@dataclass(frozen=True)
class Spares:
    groups: list[Group]
    chosen: Chosen
    plan: Plan
    """For bringing just these groups to `chosen`."""


def plan_trial(fleet: Fleet, releases: TrialReleases, chosen: Chosen, against_record: Depth | None = "sampled") -> Plan:
    workers = tuple(releases.launches.in_trial(worker, chosen) for worker in fleet.inventory.workers)
    fleet = replace(fleet, inventory=replace(fleet.inventory, workers=workers))
    return survey.plan_for(fleet, survey.observe(fleet, against_record), releases.source(chosen), RolloutOptions())


def find_spares(fleet: Fleet, releases: TrialReleases, count: int, allow_downtime: bool = False) -> Spares:
    chosen = releases.scope.space.bad_end
    try:
        plan = plan_trial(fleet, releases, chosen)
    except DoesNotBuild:
        chosen = GOOD_END
        plan = plan_trial(fleet, releases, chosen)
    try:
        groups = choose_spares(fleet, plan, count, allow_downtime)
    except TooFewSpares as few:
        without_any = f"add a {few.noun}, pass --allow-downtime, or bisect with --local"
        hint = f"use --parallel {few.found}" if few.found else without_any
        raise BadInput(few.message, hint) from few
    return Spares(groups, chosen, narrowed(fleet, plan, groups, allow_downtime))
