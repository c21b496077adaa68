"""Findings whose evidence lies beyond the worker that has them, or needs it to be running.

Their check can run on that worker and find nothing, while the fault is still there.
"""

from collections.abc import Iterator

from orchestrator.audit.checks import front
from orchestrator.audit.checks.code import Target, UnknownTarget
from orchestrator.audit.finding import where
from orchestrator.fleet.model import FrontDoor, Inventory, Router
from orchestrator.observe.observation import FleetObservation, WorkerObservation

_NEED_THE_ROUTERS = ("fleet.not-in-router", "fleet.router-entry", "fleet.router-unit")
_NEED_A_PROCESS = ("fleet.unhealthy", "fleet.port-taken", "fleet.restarted")


def undecided(
    inventory: Inventory, observation: FleetObservation, target: Target | UnknownTarget | None
) -> set[tuple[str, str, str]]:
    """(host, role, id) of each finding that this observation can neither show nor rule out."""
    everywhere = list(_incomplete_comparisons(inventory, observation))
    listing = [observed for observed in observation.routers if observed.facts.members is not None]
    if len(listing) < len(inventory.routers):
        everywhere += _NEED_THE_ROUTERS
    if len(observation.workers) < len(inventory.workers):
        everywhere.append("fleet.partner-unreachable")
    if target is None:
        everywhere.append("code.behind")

    found = {(each.router.host, "router", "fleet.stranger") for each in observation.routers if each not in listing}
    doors: list[Router | FrontDoor] = [*inventory.routers, *inventory.front_doors]
    found |= {(*where(door), each) for door in doors if door not in observation.passages for each in front.FINDINGS}
    compared = {node for each in observation.workers if each.facts.files_digest for node in each.worker.followers}
    found |= {
        (*where(each.worker), "fleet.nodes-differ")
        for each in observation.followers
        if not (each.worker in compared and each.facts.process)
    }
    for observed in observation.nodes:
        here = [
            *(() if observed.facts.process else _NEED_A_PROCESS),
            *(() if observed.facts.sinks else ["env.admin-call"]),
        ]
        found |= {(observed.worker.host, observed.worker.role, each) for each in (*everywhere, *here)}
    return found


def _incomplete_comparisons(inventory: Inventory, observation: FleetObservation) -> Iterator[str]:
    """The worker that was left out, or did not answer, may be the one that differs."""
    workers = observation.workers
    compared = {
        "fleet.mixed-releases": [each for each in workers if each.facts.process],
        "fleet.mismatch": [each for each in workers if each.facts.effective and "effective" not in each.facts.unread],
        "encoding.workers-disagree": [each for each in workers if _answered_every_case(each)],
    }
    return (finding_id for finding_id, known in compared.items() if len(known) < len(inventory.workers))


def _answered_every_case(observed: WorkerObservation) -> bool:
    conformance = observed.conformance
    return conformance is not None and all(result.status != "unknown" for result in conformance.results)
