"""`dsv4ops patch rebase`."""

import json
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import AsJson, DryRun, InventoryName, StackName, With
from orchestrator.cli.patch.options import find_stack
from orchestrator.cli.patch.report import print_notes, print_row, warn_of_failures
from orchestrator.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.stack.worktree.rebase import RebaseLedger

app = group("")


@app.command()
@command
def rebase(
    base: Annotated[
        str | None, typer.Argument(metavar="[BASE]", help="sglang==VERSION, a wheel, GIT_URL@REF or image:NAME.")
    ] = None,
    dry_run: DryRun = False,
    go_on: Annotated[bool, typer.Option("--continue", help="Go on after resolving a conflict.")] = False,
    skip: Annotated[bool, typer.Option("--skip", help="Disable the patch in conflict, and go on.")] = False,
    abort: Annotated[bool, typer.Option("--abort", help="Give up. The stack stays as it was.")] = False,
    with_: With = None,
    stack: StackName = None,
    inventory: InventoryName = None,
    as_json: AsJson = False,
) -> Exit:
    """Move the stack to another base. With --dry-run, only print the ledger."""
    from orchestrator.stack.config import parse_source
    from orchestrator.stack.series.transaction import editing
    from orchestrator.stack.worktree import rebase

    actions = [base is not None, go_on, skip, abort]
    lacks_base = base is None and (dry_run or with_)
    if actions.count(True) != 1 or lacks_base:
        raise BadInput("give a new base, or just one of --continue, --skip and --abort")
    with editing(*find_stack(stack, inventory)) as opened:
        if abort:
            branch = rebase.abort(opened)
            output.progress(f"aborted; the work tree keeps what you resolved on its branch {branch}")
            if as_json:
                output.emit_json({"aborted": True})
            return Exit.OK
        if base is None:
            ledger = rebase.resume(opened, skip)
        else:
            declared = rebase.Declared(*workspace.declared_settings(inventory))
            target = parse_source(base)
            workspace.read_base(target, {}, inventory, output.progress)
            ledger = rebase.rebase(opened, target, declared, with_ or (), dry_run)
    print_notes(ledger.notes)
    if ledger.kept_on:
        output.progress(f"skipped; the work tree keeps what you resolved on its branch {ledger.kept_on}")
    if as_json:
        _emit(ledger)
    else:
        _print(ledger, dry_run)
    if ledger.stopped_in:
        output.progress(f"stopped: resolve it in {ledger.stopped_in}")
        output.progress("  then run `dsv4ops patch rebase` with --continue, or with --skip or --abort")
    elif not dry_run:
        warn_of_failures(ledger.applied)
    return Exit.OK if ledger.release else Exit.NO


def _emit(ledger: "RebaseLedger") -> None:
    patches = [
        {
            "name": row.name,
            "status": row.status,
            "requires": row.requires,
            "verdict": row.fate.verdict,
            "cause": row.fate.cause,
            "detail": row.fate.detail,
        }
        for row in ledger.rows
    ]
    output.emit_json(
        {
            "release": ledger.release,
            "base": ledger.target,
            "patches": patches,
            "files": ledger.applied.hashes(),
            "settings": [vars(setting) for setting in ledger.settings],
            "work_tree": ledger.stopped_in and str(ledger.stopped_in),
        }
    )


def _print(ledger: "RebaseLedger", dry_run: bool) -> None:
    for row in ledger.rows:
        print_row(row.fate.verdict, row.status, row.name, row.fate.cause, row.fate.detail)
    for setting in ledger.settings:
        line = f"{setting.change:<12}  {setting.name}"
        if setting.change == "new-default":
            line += f": {json.dumps(setting.old)} is now {json.dumps(setting.new)}"
        elif setting.advice:
            line += f": {setting.advice}"
        output.say(line, "yellow")
    verdicts = Counter(row.fate.verdict for row in ledger.rows)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    lead = "on" if dry_run or ledger.stopped_in else "rebased onto"
    summary = f"{lead} {ledger.target}: {counts or 'no patches'}"
    if ledger.release:
        summary += f"; release {ledger.release}"
    output.say(summary)
