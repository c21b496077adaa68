"""Sending the encoding cases in by the ways that clients take."""

from collections.abc import Sequence

from orchestrator.encoding import Case
from orchestrator.encoding.front import FrontCases, Passage
from orchestrator.errors import Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import FrontDoor, Router
from orchestrator.fleet.traffic.commands import front_of
from orchestrator.observe.observation import FleetObservation
from orchestrator.remote.sglang import front
from orchestrator.remote.web import Endpoint


def passages(
    fleet: Fleet, observation: FleetObservation, cases: Sequence[Case], deadline: float
) -> dict[Router | FrontDoor, Passage]:
    """There are none unless every worker has been asked directly, since any of them may serve a request."""
    inventory = fleet.inventory
    direct = [each.conformance.results for each in observation.workers if each.conformance and each.conformance.results]
    if len(direct) < len(inventory.workers):
        return {}
    settings = [observed.facts.effective or {} for observed in observation.workers]
    sendable = FrontCases(cases, direct, settings)
    model, requests = settings[-1]["served_model_name"], sendable.requests()

    def ask(door: Router | FrontDoor) -> Passage:
        if isinstance(door, Router):
            return sendable.judge(fleet.traffic.ask(door, model, requests, deadline))
        return sendable.judge(front.ask(Endpoint(door.url, door.key), model, requests, deadline))

    # Where the front door is declared, a balancer need not say where it listens.
    routers = [each.router for each in observation.routers if front_of(each.router) or not inventory.front_doors]
    doors: list[Router | FrontDoor] = [*routers, *inventory.front_doors]
    results = fleet.clock.attempt(doors, ask)
    return {
        door: Passage(gap=each.in_one_line) if isinstance(each, Dsv4Error) else each for door, each in results.items()
    }
