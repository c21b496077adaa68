"""dsv4ops drain, admit and restart."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AllowDowntime, CutRequests, InventoryName, WorkerNames, Yes

if TYPE_CHECKING:
    from orchestrator.rollout.maintenance import Maintenance

app = group("")


@app.command()
@command
@with_heartbeat("reading the fleet")
def drain(
    workers: WorkerNames,
    retire: Annotated[bool, typer.Option("--retire", help="Then stop it, and keep it from starting at boot.")] = False,
    allow_downtime: AllowDowntime = False,
    cut_requests: CutRequests = False,
    inventory: InventoryName = None,
    yes: Yes = False,
) -> None:
    """Take workers out of the routers, and wait for their requests to end."""
    with _tending("Retire" if retire else "Drain", workers, inventory, yes, allow_downtime, cut_requests) as tending:
        if retire:
            tending.retire()
        else:
            tending.drain()
    has_router = bool(tending.fleet.inventory.routers)
    if retire:
        then = ", then run dsv4ops provision" if has_router else ""
        output.say(f"retired; take it out of the inventory{then}. Until then a rollout would start it again")
    elif has_router:
        output.say(f"drained, and out of the routers until a rollout, or: dsv4ops admit {' '.join(workers)}")
    else:
        output.say("idle just now; with no router, nothing keeps new requests away")


@app.command()
@command
@with_heartbeat("reading the fleet")
def admit(workers: WorkerNames, inventory: InventoryName = None, yes: Yes = False) -> None:
    """Send workers a test request, and put them in the routers."""
    with _tending("Admit", workers, inventory, yes) as tending:
        tending.admit()
    output.say("admitted")


@app.command()
@command
@with_heartbeat("reading the fleet")
def restart(
    workers: WorkerNames,
    allow_downtime: AllowDowntime = False,
    cut_requests: CutRequests = False,
    inventory: InventoryName = None,
    yes: Yes = False,
) -> None:
    """Drain workers, restart them as their units are, and admit them."""
    with _tending("Restart", workers, inventory, yes, allow_downtime, cut_requests) as tending:
        tending.restart()
    output.say("restarted, and serving")


@contextmanager
def _tending(
    verb: str,
    given: list[str],
    inventory: str | None,
    yes: bool,
    allow_downtime: bool = False,
    cut_requests: bool = False,
) -> Iterator["Maintenance"]:
    from orchestrator.cli.progress import Display
    from orchestrator.fleet.model import names
    from orchestrator.fleet.store.record import RolloutOptions
    from orchestrator.rollout.maintenance import Maintenance

    declared = workspace.open_inventory(inventory)
    workers = declared.named(given)
    options = RolloutOptions(allow_downtime=allow_downtime, cut_requests=cut_requests)
    with workspace.connect(declared) as fleet, Display().shown() as display:
        yield Maintenance(fleet, display, workers, options, lambda: output.consent(f"{verb} {names(workers)}?", yes))
