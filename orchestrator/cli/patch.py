"""`dsv4ops patch`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import output, workspace
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import AsJson, InventoryName, StackName, With, Without

app = group("Manage a stack of patches.")

Names = Annotated[list[str], typer.Argument(metavar="NAME...")]
Cascade = Annotated[bool, typer.Option("--cascade", help="Also switch the patches that dependencies draw in.")]


@app.command("list")
@command
def list_patches(stack: StackName = None, inventory: InventoryName = None) -> None:
    """Show the series."""
    from orchestrator.stack import open_stack

    opened = open_stack(Path.cwd(), workspace.stack_name(stack, inventory))
    rows = [
        (str(n), p.name, p.header.kind, "on" if p.enabled else "off", f"+{p.count('+')} -{p.count('-')}")
        for n, p in enumerate(opened.patches, 1)
    ]
    output.table(("#", "NAME", "KIND", "STATE", "SIZE"), rows)


@app.command()
@command
def enable(names: Names, cascade: Cascade = False, stack: StackName = None, inventory: InventoryName = None) -> None:
    """Turn patches on."""
    _switch(workspace.stack_name(stack, inventory), names, True, cascade)


@app.command()
@command
def disable(names: Names, cascade: Cascade = False, stack: StackName = None, inventory: InventoryName = None) -> None:
    """Turn patches off."""
    _switch(workspace.stack_name(stack, inventory), names, False, cascade)


def _switch(stack: str | None, names: list[str], enabled: bool, cascade: bool) -> None:
    from orchestrator.stack.toggle import switch
    from orchestrator.stack.transaction import editing

    with editing(Path.cwd(), stack) as opened:
        changed = switch(opened, names, enabled, cascade)
    verb = "enabled" if enabled else "disabled"
    output.say(f"{verb} {', '.join(changed)}" if changed else f"already {verb}")


@app.command()
@command
def check(
    stack: StackName = None,
    inventory: InventoryName = None,
    with_: With = None,
    without: Without = None,
    as_json: AsJson = False,
) -> Exit:
    """Say of every patch whether it applies."""
    from orchestrator.stack import open_stack
    from orchestrator.stack.apply import apply_series
    from orchestrator.stack.base import open_base
    from orchestrator.stack.build import release_id

    opened = open_stack(Path.cwd(), workspace.stack_name(stack, inventory))
    base = open_base(opened)
    applied = apply_series(opened.patches, base, opened.selection(with_ or (), without or ()))
    release = None if applied.failures else release_id(base, applied)
    if as_json:
        patches = [{"name": o.patch.name, "status": o.status, "requires": o.requires} for o in applied.outcomes]
        output.emit_json({"release": release, "patches": patches, "files": applied.hashes()})
    else:
        for outcome in applied.outcomes:
            output.say(f"{outcome.status:<12} {outcome.patch.name}")
            for line in (*outcome.cause.splitlines(), *outcome.detail.splitlines(), *outcome.notes):
                output.say(f"    {line}")
        output.say(f"release {release}" if release else "no release")
    return Exit.NO if applied.failures else Exit.OK
