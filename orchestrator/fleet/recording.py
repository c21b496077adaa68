"""Having hosts record what their workers and routers run with, for the audit to compare with."""

from collections.abc import Iterator, Mapping

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Place, Router, Worker
from orchestrator.remote.closure.closure import Occasion

Recorded = Mapping[Place, int | Dsv4Error | None]
"""How many files each record has; None for a router with no unit."""


def record(fleet: Fleet, occasions: Mapping[Place, Occasion], is_deep: bool = False) -> Recorded:
    """A balancer that the operator's commands drive is left out: nothing says which files are its own."""
    places = [place for place in occasions if not (isinstance(place, Router) and place.takes_commands)]
    return fleet.clock.attempt(places, lambda place: fleet.hosts.record(place, occasions[place], is_deep))


def name_of(place: Place) -> str:
    return place.name if isinstance(place, Worker) else place.host


def failures(recorded: Recorded) -> Iterator[str]:
    for place, result in recorded.items():
        if isinstance(result, Dsv4Error):
            yield f"{name_of(place)} was not recorded: {result.in_one_line}"
