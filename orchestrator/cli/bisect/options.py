"""What the `bisect` commands share: their options, and opening the stack, the fleet and the saved state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.bisect.journal import Journal
    from orchestrator.bisect.trials.local import Releases
    from orchestrator.bisect.trials.reservation import Reservation
    from orchestrator.fleet.model import Inventory, Pair


class OnBroken(StrEnum):
    SKIP = "skip"
    BAD = "bad"


Good = Annotated[
    str | None,
    typer.Option("--good", metavar="RELEASE", help="Search what changed since. Default: the pinned patches alone."),
]
Local = Annotated[bool, typer.Option("--local", help="Use no hosts: each trial is a folder on this machine.")]
Flaky = Annotated[bool, typer.Option("--flaky", help="The test can miss the fault: repeat as the evidence requires.")]
Broken = Annotated[OnBroken, typer.Option("--on-broken", help="The verdict of a set that does not build or boot.")]


@dataclass(frozen=True)
class BisectSetup:
    releases: "Releases"
    inventory: "Inventory | None"
    """None with --local."""

    @property
    def inventory_path(self) -> str | None:
        return str(self.inventory.path.absolute()) if self.inventory else None

    @contextmanager
    def borrowed(self, journal: "Journal", count: int, yes: bool) -> Iterator["Reservation"]:
        from orchestrator.bisect.trials.reservation import Lender
        from orchestrator.cli.progress import Display
        from orchestrator.fleet.transport.ssh import Sessions

        def confirm(pairs: Sequence["Pair"]) -> None:
            output.progress(f"the trials restart {' and '.join(map(str, pairs))}, out of the router until the end")
            output.consent("Bisect?", yes)

        assert self.inventory
        with (
            Sessions() as sessions,
            Display().shown() as display,
            Lender(self.inventory, sessions, display).lent(journal, self.releases, count, confirm) as loan,
        ):
            yield loan


def open_setting(
    local: bool, inventory: str | None, stack: str | None, limit: str | None, good: str | None
) -> BisectSetup:
    from orchestrator.bisect.scope import make_scope
    from orchestrator.bisect.trials.local import Releases
    from orchestrator.stack import open_stack

    if local:
        if limit:
            raise BadInput("--limit chooses hosts, and --local uses none")
        opened = open_stack(Path.cwd(), workspace.stack_name(stack, inventory))
        return BisectSetup(Releases(opened, make_scope(opened, good), output.progress), None)
    try:
        fleet = workspace.open_inventory(inventory, limit, stack)
    except BadInput as error:
        hint = "\n".join(filter(None, [error.hint, "to bisect without hosts, pass --local"]))
        raise BadInput(error.message, hint) from error
    if not fleet.chosen:
        raise BadInput(f'--limit "{limit}" leaves no worker')
    opened = open_stack(Path.cwd(), stack or fleet.stack)
    scope = make_scope(opened, good, lambda release: _manifests_on_hosts(fleet, release))
    return BisectSetup(Releases(opened, scope, output.progress, workspace.remote_builder(fleet), fleet.gpus), fleet)


def _manifests_on_hosts(inventory: "Inventory", release: str) -> list[str]:
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.remote import store
    from orchestrator.remote.releases import staging

    with Sessions() as sessions:
        for worker in inventory.chosen:
            folder = f"{worker.settings.root}/releases/{release}"
            if texts := sessions[worker.machine].call(store.read, folder, staging.MANIFEST, 1):
                return texts
    return []
