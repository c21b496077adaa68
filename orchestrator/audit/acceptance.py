"""Taking the fleet's record anew, which accepts whatever differs from the earlier one."""

from dataclasses import dataclass

from orchestrator.audit.checks import boot, recorded, router
from orchestrator.audit.finding import CheckOutcome, Finding, at
from orchestrator.fleet import recording
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Place, nodes_of
from orchestrator.fleet.recording import Recorded
from orchestrator.observe.gather import Depth, gather
from orchestrator.observe.observation import FleetObservation
from orchestrator.remote.closure.differences import DEFECTS


@dataclass(frozen=True)
class Acceptance:
    """What would be accepted. Nothing has been yet."""

    fleet: Fleet
    places: list[Place]
    changes: list[Finding]

    def carry_out(self, is_deep: bool = False) -> Recorded:
        return recording.record(self.fleet, dict.fromkeys(self.places, "accepted"), is_deep)


def plan_acceptance(fleet: Fleet, is_deep: bool = False) -> Acceptance:
    inventory = fleet.inventory
    depth: Depth = "deep" if is_deep else "sampled"
    observation = gather(fleet, inventory.chosen, ["env", "code", "fleet"], inventory.routers, against_record=depth)
    # A bisect's trial, or a canary that is about to be undone, is not what the fleet is meant to run.
    observation.refuse_if_busy()
    places: list[Place] = [*nodes_of(inventory.chosen)]
    places += [each for each in inventory.routers if each.host in inventory.selected]
    changes = [each for each in _outcomes(observation, places) if isinstance(each, Finding)]
    return Acceptance(fleet, places, changes)


def _outcomes(observation: FleetObservation, places: list[Place]) -> list[CheckOutcome]:
    found: list[CheckOutcome] = []
    for observed in observation.nodes:
        closure = observed.facts.closure
        differences = [each for each in closure.differences if each.change not in DEFECTS] if closure else []
        own = [*recorded.findings_of(differences), *filter(_is_disabling, boot.check(observed))]
        found += [at(observed.worker, each) for each in own]
    for each in observation.routers:
        own = [*router.against_the_record(each), *filter(_is_disabling, router.check(each, is_declared=False))]
        found += [at(each.router, outcome) for outcome in own if each.router in places]
    return found


def _is_disabling(outcome: CheckOutcome) -> bool:
    return isinstance(outcome, Finding) and (outcome.id, outcome.severity) == ("fleet.not-enabled", "fail")
