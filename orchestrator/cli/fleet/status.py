"""dsv4ops status, history and unlock."""

from typing import Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import AsJson, InventoryName, Limit, Yes
from orchestrator.errors import BadInput

app = group("")


@app.command()
@command
def status(inventory: InventoryName = None, limit: Limit = None, as_json: AsJson = False) -> Exit:
    """What each worker runs, and whether it serves."""
    from dataclasses import asdict

    from orchestrator.fleet.store import record
    from orchestrator.fleet.store import store as lock
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.observe.gather import gather
    from orchestrator.observe.status import summarise

    fleet = workspace.open_inventory(inventory, limit)
    with Sessions() as sessions:
        state = summarise(fleet, gather(sessions, fleet.chosen, ["health"], fleet.routers, deadline=90))
    run = state.rollout
    if as_json:
        holder = state.lock and {"owner": state.lock.owner, "purpose": state.lock.purpose, "since": state.lock.since}
        rollout = run and {**run.model_dump(include={"id", "kind", "release", "owner"}), "state": state.rollout_state}
        output.emit_json(
            {
                "workers": list(map(asdict, state.workers)),
                "lock": holder,
                "rollout": rollout,
                "problems": state.problems,
            }
        )
    else:
        words = {True: "yes", False: "no", None: "?"}
        rows = [
            [
                each.host,
                each.role,
                each.release or ("unmanaged" if each.running else "-"),
                words[each.healthy],
                words[each.in_router],
                each.note,
            ]
            for each in state.workers
        ]
        output.table(["HOST", "ROLE", "RELEASE", "HEALTHY", "IN ROUTER", ""], rows)
        for problem in state.problems:
            output.say(problem, "yellow")
        if state.lock:
            output.say(lock.describe(state.lock))
        if run:
            ways = {"held": "; next: dsv4ops promote, or rollback", "running": "", "undoing": ""}
            way = ways.get(state.rollout_state or "", "; next: dsv4ops rollout --resume, or rollback")
            if way and run.kind == "bisect":
                way = f"; {record.AFTER_BISECT}"
            output.say(f"{run.kind} {run.id} of release {run.release}, by {run.owner}: {state.rollout_state}{way}")
    return (
        Exit.STUCK if state.rollout_state in ("interrupted", "stuck") else Exit.UNKNOWN if state.problems else Exit.OK
    )


@app.command()
@command
def history(
    inventory: InventoryName = None,
    last: Annotated[int, typer.Option("-n", "--last", min=1, help="How many rollouts.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Who rolled what out, when, and what each gate found."""
    from orchestrator.cli.progress import gate_lines
    from orchestrator.fleet.store import store as lock
    from orchestrator.fleet.transport.ssh import Sessions

    fleet = workspace.open_inventory(inventory)
    with Sessions() as sessions:
        runs = lock.history(fleet.routers, sessions, last)
    if as_json:
        return output.emit_json({"rollouts": [run.model_dump(mode="json") for run in runs]})
    for run in runs:
        what = "bisect" if run.kind == "bisect" else f"release {run.release}"
        output.say(f"{run.id}  {run.started:%Y-%m-%d %H:%M} UTC  {run.owner}  {what}  {run.outcome}", "cyan")
        previous = dict.fromkeys(step.previous or "unmanaged" for step in run.steps)
        output.say(f"  {run.stack}, {len(run.patches)} patches, {len(run.steps)} workers, from {', '.join(previous)}")
        for line in [*([f"undone: {run.cause}"] if run.cause else []), *run.stuck, *run.events]:
            output.say(f"  {line}")
        for gate in run.gates:
            output.say("\n".join(gate_lines(gate)))
    return None if runs else output.say("no rollouts yet")


@app.command()
@command
def unlock(
    inventory: InventoryName = None,
    abandon: Annotated[
        bool, typer.Option("--abandon", help="Also close an unfinished rollout, leaving each worker as it is.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Break the fleet's lock. Its owner stops at its next step."""
    from orchestrator.cli.progress import Display
    from orchestrator.fleet.store import store as lock
    from orchestrator.fleet.transport import parallel
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.remote import store
    from orchestrator.rollout.controller import Controller

    fleet = workspace.open_inventory(inventory)
    with Sessions() as sessions:
        holders = parallel.each(
            fleet.routers, lambda router: sessions[router.machine].call(store.holder, router.ledger)
        )
        holder = next(filter(None, holders.values()), None)
        output.say(lock.describe(holder) if holder else "the fleet is not locked")
        if holder or abandon:
            output.consent("Break the lock?" if holder else "Abandon the unfinished rollout?", yes)
        if holder:
            parallel.each(fleet.routers, lambda router: sessions[router.machine].call(store.break_lock, router.ledger))
            output.say("unlocked; see what was left with: dsv4ops status")
        if abandon:
            run = Controller(fleet, sessions, Display()).abandon()
            if run is None:
                raise BadInput("no rollout is unfinished")
            output.say(f"abandoned rollout {run.id}; a new rollout starts from the fleet as it is")
