"""dsv4ops rollout, promote and rollback."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.cases import encoding_cases
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import (
    AllowDowntime,
    AsJson,
    CutRequests,
    DryRun,
    EveryGate,
    InventoryName,
    Limit,
    StackName,
    With,
    Without,
    Yes,
)
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.fleet.model import Inventory
    from orchestrator.fleet.store.record import Run
    from orchestrator.rollout.controller import Controller

app = group("")


@app.command()
@command
@with_heartbeat("reading the fleet, and building the release")
def rollout(
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    canary: Annotated[
        bool, typer.Option("--canary", help="First put one pair through every gate and the soak.")
    ] = False,
    hold: Annotated[bool, typer.Option("--hold", help="Stop after the canary, until promote or rollback.")] = False,
    allow_downtime: AllowDowntime = False,
    cut_requests: CutRequests = False,
    with_: With = None,
    without: Without = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="Compare with this earlier release, not the running one.")
    ] = None,
    accept: Annotated[list[str] | None, typer.Option(metavar="GATE", help="Override a gate, on the record.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why the gate is overridden.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish a rollout whose controller died.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    verbose: EveryGate = False,
    as_json: AsJson = False,
) -> Exit:
    """Bring the fleet to the declared release and settings, pair by pair."""
    from orchestrator.cli.rollout import view
    from orchestrator.fleet.store.record import RolloutOptions
    from orchestrator.rollout.options import overrides

    if resume and (limit or with_ or without or baseline or dry_run):
        hint = "it takes only --accept, --allow-downtime, --cut-requests and --hold"
        raise BadInput("--resume carries on as the rollout was started", hint)
    options = RolloutOptions(
        canary=canary,
        hold=hold,
        allow_downtime=allow_downtime,
        cut_requests=cut_requests,
        limit=limit,
        baseline=baseline,
        accept=overrides(accept or [], reason),
    )
    declared = workspace.open_inventory(inventory, limit, stack)
    if resume:
        with _controller(workspace.as_recorded(declared), with_cases=True, verbose=verbose) as controller:
            run = controller.resume(options, partial(_confirm_carrying_on, yes))
        return view.ended(run, as_json)

    source = workspace.release_source(declared, stack, with_ or (), without or (), output.progress)
    with _controller(declared, with_cases=canary, verbose=verbose) as controller:
        proposal = controller.propose(source, options)
        view.show_plan(proposal.plan, inventory, as_json)
        if dry_run or proposal.problems or not proposal.plan.pending:
            return view.not_started(proposal.plan, proposal.problems, as_json)
        run = controller.roll_out(proposal, lambda: output.consent("Roll out?", yes))
    return view.ended(run, as_json)


@app.command()
@command
@with_heartbeat("reading the fleet")
def promote(inventory: InventoryName = None, yes: Yes = False, as_json: AsJson = False) -> Exit:
    """Admit a held canary, and roll out to the other workers."""
    from orchestrator.cli.rollout import view

    declared = workspace.as_recorded(workspace.open_inventory(inventory))
    with _controller(declared, with_cases=True) as controller:
        run = controller.promote(partial(_confirm_carrying_on, yes))
    return view.ended(run, as_json)


@app.command()
@command
@with_heartbeat("reading the fleet")
def rollback(
    inventory: InventoryName = None,
    only: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="Do nothing unless this is the run that is next to undo.")
    ] = None,
    allow_downtime: AllowDowntime = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> Exit:
    """Undo the unfinished rollout, or else the latest. Again, and it undoes the one before."""
    from orchestrator.cli.rollout import view

    declared = workspace.open_inventory(inventory)

    def confirm(run: "Run") -> None:
        view.show_rollback(run, declared, as_json)
        output.consent("Roll back?", yes)

    with _controller(declared, with_cases=False) as controller:
        if dry_run:
            return view.not_rolled_back(controller.preview_undo(only), declared, as_json)
        run = controller.roll_back(confirm, allow_downtime, only)
    return view.ended(run, as_json, asked_to_undo=True)


@contextmanager
def _controller(inventory: "Inventory", with_cases: bool, verbose: bool = False) -> Iterator["Controller"]:
    from orchestrator.cli.progress import Display
    from orchestrator.gates.registry import Suite
    from orchestrator.rollout.controller import Controller

    suite = Suite(encoding_cases() if with_cases else ())
    with workspace.connect(inventory) as fleet, Display(verbose).shown() as display:
        yield Controller(fleet, display, suite)


def _confirm_carrying_on(yes: bool, run: "Run") -> None:
    output.consent(f"Carry on with rollout {run.id} of release {run.release}, by {run.owner}?", yes)
