"""dsv4ops rollout, promote and rollback."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import AsJson, DryRun, InventoryName, Limit, StackName, With, Without, Yes
from orchestrator.errors import BadInput, did_you_mean

if TYPE_CHECKING:
    from orchestrator.fleet.model import Inventory
    from orchestrator.fleet.store.record import RolloutOptions, Run

app = group("")


@app.command()
@command
def rollout(
    inventory: InventoryName = None,
    stack: StackName = None,
    limit: Limit = None,
    canary: Annotated[
        bool, typer.Option("--canary", help="First put one pair through every gate and the soak.")
    ] = False,
    hold: Annotated[bool, typer.Option("--hold", help="Stop after the canary, until promote or rollback.")] = False,
    allow_downtime: Annotated[
        bool, typer.Option("--allow-downtime", help="Go ahead even if service has a gap.")
    ] = False,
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
    as_json: AsJson = False,
) -> Exit:
    """Bring the fleet to the declared release and settings, pair by pair."""
    from orchestrator.cli.progress import Display
    from orchestrator.cli.rollout import view
    from orchestrator.fleet.store.record import RolloutOptions
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.rollout.controller import Controller
    from orchestrator.rollout.plan import preflight
    from orchestrator.rollout.plan.plan import make_plan
    from orchestrator.stack import build_release, open_stack
    from orchestrator.stack.release.identity import identify

    if resume and (limit or with_ or without or baseline or dry_run):
        raise BadInput("--resume carries on as the rollout was started", "it takes only --accept and --allow-downtime")
    if (hold or baseline) and not (canary or resume):
        raise BadInput(f"{'--hold' if hold else '--baseline'} needs --canary")
    fleet = workspace.open_inventory(inventory, limit, stack)
    if not fleet.chosen:
        raise BadInput(f'--limit "{limit}" leaves no worker')
    accepted = _accepted(accept or [], reason, fleet)
    options = RolloutOptions(
        canary=canary, hold=hold, allow_downtime=allow_downtime, limit=limit, baseline=baseline, accept=accepted
    )
    if resume:
        return _carry_on(fleet, options, promote=False, yes=yes, as_json=as_json)

    opened, cases = open_stack(Path.cwd(), stack or fleet.stack), workspace.encoding_cases() if canary else []
    base = identify(opened, with_ or (), without or ()).base_version
    builder = workspace.remote_builder(fleet)
    with Sessions() as sessions, Display().shown() as display:
        controller = Controller(fleet, sessions, display)
        known = controller.history()
        plan = make_plan(
            fleet,
            sessions,
            base,
            lambda platform, gpus: build_release(
                opened,
                with_=with_ or (),
                without=without or (),
                platform=platform,
                builder=builder,
                gpus=fleet.gpus or gpus,
                announce=output.progress,
            ),
            options,
        )
        view.show_plan(plan, as_json)
        problems = preflight.problems(plan, fleet, options) if plan.pending else []
        if problems or dry_run or not plan.pending:
            return view.not_started(plan, problems, as_json)
        if plan.downtime and not allow_downtime:
            raise BadInput(f"this rollout cannot avoid a gap: {plan.downtime}", "pass --allow-downtime to go ahead")
        output.consent("Roll out?", yes)
        run = controller.roll_out(plan, opened.name, options, cases, known)
    return view.ended(run, as_json)


def _accepted(gates: list[str], reason: str | None, fleet: "Inventory") -> dict[str, str]:
    from orchestrator.gates import NAMES

    own = fleet.own_gates
    if taken := own & {*NAMES, "start", "capacity"}:
        raise BadInput(f'dsv4_gate_commands: "{min(taken)}" is the name of a built-in gate')
    for gate in gates:
        if gate not in (*NAMES, *own):
            raise BadInput(
                f'--accept: there is no gate "{gate}"', did_you_mean(gate, [*NAMES, *own]) or ", ".join(NAMES)
            )
    if bool(gates) != bool(reason and reason.strip()):
        raise BadInput("--accept and --reason go together")
    return dict.fromkeys(gates, reason or "")


def _carry_on(fleet: "Inventory", options: "RolloutOptions", promote: bool, yes: bool, as_json: bool) -> Exit:
    from orchestrator.cli.progress import Display
    from orchestrator.cli.rollout import view
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.rollout.controller import Controller

    def confirm(run: "Run") -> None:
        output.consent(f"Carry on with rollout {run.id} of release {run.release}, by {run.owner}?", yes)

    cases = workspace.encoding_cases()
    with Sessions() as sessions, Display().shown() as display:
        run = Controller(_as_recorded(fleet), sessions, display).resume(cases, promote, options, confirm)
    return view.ended(run, as_json)


def _as_recorded(fleet: "Inventory") -> "Inventory":
    """The inventory as the unfinished rollout saw it: its variables may depend on --stack."""
    from orchestrator.fleet.inventory.load import load_inventory
    from orchestrator.fleet.store import record, store
    from orchestrator.fleet.transport.ssh import Sessions

    with Sessions() as sessions:
        run = record.unfinished(store.history(fleet.routers, sessions, record.RECENT))
    return (
        load_inventory(fleet.path, run.options.limit, run.stack)
        if run and (run.stack != fleet.stack or run.options.limit)
        else fleet
    )


@app.command()
@command
def promote(inventory: InventoryName = None, yes: Yes = False, as_json: AsJson = False) -> Exit:
    """Admit a held canary, and roll out to the other workers."""
    from orchestrator.fleet.store.record import RolloutOptions

    return _carry_on(workspace.open_inventory(inventory), RolloutOptions(), promote=True, yes=yes, as_json=as_json)


@app.command()
@command
def rollback(
    inventory: InventoryName = None, dry_run: DryRun = False, yes: Yes = False, as_json: AsJson = False
) -> Exit:
    """Undo the unfinished rollout, or else the latest. Again, and it undoes the one before."""
    from orchestrator.cli.progress import Display
    from orchestrator.cli.rollout import view
    from orchestrator.fleet.transport.ssh import Sessions
    from orchestrator.rollout.controller import Controller

    def confirm(run: "Run") -> None:
        view.show_rollback(run, as_json)
        output.consent("Roll back?", yes)

    fleet = workspace.open_inventory(inventory)
    with Sessions() as sessions, Display().shown() as display:
        controller = Controller(fleet, sessions, display)
        if dry_run:
            run = controller.to_undo()
            view.show_rollback(run, as_json)
            if as_json:
                output.emit_json({"release": run.release, "outcome": "unchanged", "gates": [], "rollout": run.id})
            return Exit.OK
        run = controller.roll_back(confirm)
    return view.ended(run, as_json, asked_to_undo=True)
