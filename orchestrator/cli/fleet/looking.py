"""dsv4ops logs and diff."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AsJson, InventoryName, Limit, StackName, WorkerNames

if TYPE_CHECKING:
    from orchestrator.fleet.model import Worker
    from orchestrator.remote.logs.tail import Bookmark
    from orchestrator.rollout.difference import Departure

app = group("")
_POLL = 1
_END = "running, workspace, or a release's id."


@app.command()
@command
def logs(
    workers: WorkerNames,
    lines: Annotated[int, typer.Option("-n", "--lines", min=0, max=100_000, help="How many earlier lines.")] = 50,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Go on with new lines, until Ctrl-C.")] = False,
    inventory: InventoryName = None,
) -> None:
    """Show workers' logs, less the lines that may hold a prompt or a key."""
    declared = workspace.open_inventory(inventory)
    bookmarks: dict[Worker, Bookmark | None] = dict.fromkeys(declared.named_nodes(workers))
    with workspace.connect(declared) as fleet:
        while True:
            pages = fleet.clock.each(bookmarks, lambda each: fleet.supervisor.log(each, lines, bookmarks[each]))
            for worker, page in pages.items():
                bookmarks[worker] = page.end
                for line in page.lines:
                    output.say(f"{worker.name}  {line}" if len(pages) > 1 else line)
            if not follow:
                return
            fleet.clock.sleep(_POLL)


@app.command()
@command
@with_heartbeat("reading the fleet, and building the release")
def diff(
    before: Annotated[str, typer.Argument(metavar="[A]", help=_END)] = "running",
    after: Annotated[str, typer.Argument(metavar="[B]", help=_END)] = "workspace",
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Show how two of what runs, the workspace and a release differ."""
    from orchestrator.fleet.model import names
    from orchestrator.rollout.difference import WORKSPACE, differences

    declared = workspace.open_inventory(inventory, limit, stack)
    declared.require_workers(limit)
    ends = (before, after)
    source = workspace.release_source(declared, stack, (), (), output.progress) if WORKSPACE in ends else None
    with workspace.connect(declared) as fleet:
        found = differences(fleet, source, ends)

    sharing: dict[Departure, list[Worker]] = {}
    for worker, departures in found.items():
        for departure in departures:
            sharing.setdefault(departure, []).extend([worker] if worker else [])
    if as_json:
        rows = [{**asdict(each), "workers": [one.name for one in workers]} for each, workers in sharing.items()]
        output.emit_json({"from": before, "to": after, "differences": rows})
        return
    sections: dict[str, list[str]] = {}
    for departure, workers in sharing.items():
        sections.setdefault(names(workers), []).append(_told(departure))
    output.say(f"from {before} to {after}" + ("" if sections else ": no difference"))
    for workers_named, told in sections.items():
        output.say("\n  ".join([f"{workers_named}:", *told]) if workers_named else "\n".join(told))


def _told(departure: "Departure") -> str:
    if departure.kind == "patch":
        return f"patch   {'+' if departure.after else '-'} {departure.name}"
    absent = "as in the base" if departure.kind == "file" else "unset"
    before, after = (absent if value is None else value for value in (departure.before, departure.after))
    return f"{departure.kind:<7} {departure.name}: {before} -> {after}"
