"""What the `bisect` commands share: their options, and opening the stack, the fleet and the saved state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.bisect.releases import trial_releases
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.bisect.trials.releases import TrialReleases
    from orchestrator.bisect.trials.reservation import Reservations
    from orchestrator.fleet.model import Group, Inventory


class OnBroken(StrEnum):
    SKIP = "skip"
    BAD = "bad"


Good = Annotated[
    str | None,
    typer.Option("--good", metavar="RELEASE", help="Search what changed since, settings too. Or a rollout's id."),
]
Local = Annotated[bool, typer.Option("--local", help="Use no hosts: each trial is a folder on this machine.")]
Flaky = Annotated[bool, typer.Option("--flaky", help="The test can miss the fault: repeat as the evidence requires.")]
Relaunch = Annotated[
    bool,
    typer.Option("--relaunch", help="With --flaky: restart between repeats, as only some starts have the fault."),
]
Broken = Annotated[OnBroken, typer.Option("--on-broken", help="The verdict of a set that does not build or boot.")]


def check_relaunch(relaunch: bool, flaky: bool, local: bool) -> None:
    if relaunch and local:
        raise BadInput("--relaunch restarts workers, and --local has none")
    if relaunch and not flaky:
        raise BadInput("--relaunch restarts between repeats, and only --flaky makes any", "pass both")


def open_ends(
    local: bool,
    inventory: str | None,
    stack: str | None,
    limit: str | None,
    good: str | None,
    with_settings: bool = True,
) -> "tuple[TrialReleases, Inventory | None]":
    """What is bisected, and where: there is no inventory with --local."""
    if local and limit:
        raise BadInput("--limit chooses hosts, and --local uses none")
    if local:
        return trial_releases(None, workspace.stack_name(stack, inventory), good, output.progress), None
    try:
        declared = workspace.open_inventory(inventory, limit, stack)
    except BadInput as error:
        hint = "\n".join(filter(None, [error.hint, "to bisect without hosts, pass --local"]))
        raise BadInput(error.message, hint) from error
    declared.require_workers(limit)
    return trial_releases(declared, stack, good, output.progress, with_settings), declared


@contextmanager
def reservations_on(inventory: "Inventory", allow_downtime: bool = False) -> Iterator["Reservations"]:
    from orchestrator.bisect.trials.reservation import Reservations
    from orchestrator.cli.progress import Display

    with workspace.connect(inventory) as fleet, Display().shown() as display:
        yield Reservations(fleet, display, allow_downtime)


def confirm_trials(inventory: "Inventory", yes: bool, groups: Sequence["Group"]) -> None:
    where = "out of the router until the end" if inventory.routers else "and with no router its clients get every trial"
    output.progress(f"the trials restart {' and '.join(map(str, groups))}, {where}")
    output.consent("Bisect?", yes)
