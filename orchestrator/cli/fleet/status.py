"""dsv4ops status, history and unlock."""

from typing import Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AsJson, InventoryName, Limit, Yes

app = group("")


@app.command()
@command
@with_heartbeat("reading the fleet")
def status(
    inventory: InventoryName = None,
    limit: Limit = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 unless the fleet is well, and say why not.")] = False,
    as_json: AsJson = False,
) -> Exit:
    """What each worker runs, and whether it serves."""
    from orchestrator.cli.fleet import view
    from orchestrator.observe.status import read_status

    with workspace.connect(workspace.open_inventory(inventory, limit)) as fleet:
        state = read_status(fleet)
    if as_json:
        output.emit_json(view.status_as_json(state))
    else:
        view.show_status(state)
    if check:
        for ailment in state.ailments:
            output.progress(f"not well: {ailment}", "yellow")
        return Exit.NO if state.ailments else Exit.OK
    if state.rollout_state in ("interrupted", "stuck"):
        return Exit.STUCK
    return Exit.UNKNOWN if state.problems else Exit.OK


@app.command()
@command
@with_heartbeat("reading the records")
def history(
    inventory: InventoryName = None,
    last: Annotated[int, typer.Option("-n", "--last", min=1, help="How many rollouts.")] = 10,
    gates: Annotated[bool, typer.Option("--gates", help="Also show what each gate found, and every event.")] = False,
    as_json: AsJson = False,
) -> None:
    """Who rolled what out, when, and which patches changed."""
    from orchestrator.cli.fleet import view
    from orchestrator.fleet.store.record import RECENT

    with workspace.connect(workspace.open_inventory(inventory)) as fleet:
        known = fleet.store.runs(max(last, RECENT))
    runs = known[-last:]
    if as_json:
        output.emit_json({"rollouts": [run.model_dump(mode="json") for run in runs]})
    else:
        view.show_history(runs, known, gates)


@app.command()
@command
@with_heartbeat("waiting for the hosts")
def unlock(
    inventory: InventoryName = None,
    abandon: Annotated[
        bool, typer.Option("--abandon", help="Also close an unfinished rollout, leaving each worker as it is.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Break the fleet's lock. Its owner stops at its next step."""
    from orchestrator.cli.progress import Display
    from orchestrator.fleet.store.store import describe
    from orchestrator.rollout.controller import Controller

    with workspace.connect(workspace.open_inventory(inventory)) as fleet:
        holder = fleet.store.holder()
        output.say(describe(holder) if holder else "the fleet is not locked")
        if holder or abandon:
            output.consent("Break the lock?" if holder else "Abandon the unfinished rollout?", yes)
        if holder:
            fleet.store.break_lease()
            output.say("unlocked; see what was left with: dsv4ops status")
        if abandon:
            run = Controller(fleet, Display()).abandon()
            output.say(f"abandoned rollout {run.id}; a new rollout starts from the fleet as it is")
