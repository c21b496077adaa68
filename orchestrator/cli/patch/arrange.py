"""The `patch` commands that change the series."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import Exit, command, group
from orchestrator.cli.options import InventoryName, StackName
from orchestrator.cli.patch.options import After, Before, Cascade, Name, Names, find_stack
from orchestrator.cli.patch.report import print_notes, print_outcomes, warn_of_failures
from orchestrator.errors import BadInput
from orchestrator.fleet.inventory.locate import own_inventories

app = group("")


@app.command()
@command
def enable(names: Names, cascade: Cascade = False, stack: StackName = None, inventory: InventoryName = None) -> None:
    """Turn patches on."""
    _switch(find_stack(stack, inventory), names, True, cascade)


@app.command()
@command
def disable(names: Names, cascade: Cascade = False, stack: StackName = None, inventory: InventoryName = None) -> None:
    """Turn patches off."""
    _switch(find_stack(stack, inventory), names, False, cascade)


def _switch(where: tuple[Path, str | None], names: list[str], enabled: bool, cascade: bool) -> None:
    from orchestrator.stack.applying import arrange
    from orchestrator.stack.series.transaction import editing

    with editing(*where) as opened:
        switched = arrange.switch(opened, names, enabled, cascade)
    verb = "enabled" if enabled else "disabled"
    output.say(f"{verb} {', '.join(switched.changed)}" if switched.changed else f"already {verb}")
    print_notes(switched.notes)
    warn_of_failures(switched.applied)


@app.command()
@command
def add(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Default: the file's.")] = None,
    before: Before = None,
    after: After = None,
    off: Annotated[bool, typer.Option("--off", help="Add it disabled. It need not apply.")] = False,
    stack: StackName = None,
    inventory: InventoryName = None,
) -> None:
    """Copy one patch into the stack, by default at its end."""
    from orchestrator.stack.applying import arrange
    from orchestrator.stack.series.transaction import editing

    with editing(*find_stack(stack, inventory)) as opened:
        output.say(f"added {arrange.add(opened, file, name, not off, before, after)}")


@app.command("add-shipped")
@command
def add_shipped(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", show_default=False)] = None,
    everything: Annotated[bool, typer.Option("--all", help="All that ship turned on: the encoding fixes.")] = False,
    stack: StackName = None,
    inventory: InventoryName = None,
) -> Exit:
    """Append fixes that come with dsv4ops, with those that they need. Any that does not apply is left out."""
    from orchestrator.stack.imports import shipped
    from orchestrator.stack.series.transaction import editing

    if bool(names) == everything:
        raise BadInput("name some patches, or pass --all", "dsv4ops audit names those that a fleet needs")
    with editing(*find_stack(stack, inventory)) as opened:
        addition = shipped.add_shipped(opened, names or ())
    print_outcomes(addition.failures)
    if addition.present:
        output.say(f"there already: {', '.join(addition.present)}")
    if addition.added:
        output.say(f"added to {opened.name}, from {addition.source}: {', '.join(addition.added)}")
    if addition.added and not addition.failures and (inventory or own_inventories(Path.cwd())):
        plan = ["dsv4ops", "rollout", "--canary", "--dry-run", *workspace.choosing(inventory, stack)]
        output.say(f"next: {shlex.join(plan)}")
    return Exit.NO if addition.failures else Exit.OK


@app.command()
@command
def remove(names: Names, cascade: Cascade = False, stack: StackName = None, inventory: InventoryName = None) -> None:
    """Take patches out of the series. Their files go to the stack's removed/ folder."""
    from orchestrator.stack.applying import arrange
    from orchestrator.stack.series.transaction import editing

    with editing(*find_stack(stack, inventory)) as opened:
        output.say(f"removed {', '.join(arrange.remove(opened, names, cascade))}")


@app.command()
@command
def move(
    name: Name, before: Before = None, after: After = None, stack: StackName = None, inventory: InventoryName = None
) -> None:
    """Give a patch another place in the series."""
    from orchestrator.stack.applying import arrange
    from orchestrator.stack.series.transaction import editing

    with editing(*find_stack(stack, inventory)) as opened:
        arrange.move(opened, name, before, after)
    output.say(f"moved {name} {'before' if before else 'after'} {before or after}")


@app.command("import")
@command
def import_(
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    base: Annotated[
        str | None,
        typer.Option(
            "--base", metavar="BASE", help="For a new stack: sglang==VERSION, a wheel, GIT_URL@REF or image:NAME."
        ),
    ] = None,
    order: Annotated[
        str | None,
        typer.Option(metavar="FILE|NAMES", help="Names with commas, or a file that mentions them, like a Dockerfile."),
    ] = None,
    repo: Annotated[Path | None, typer.Option(metavar="DIR", help="The repository of a commit range.")] = None,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Leave out a patch that is corrupt, and import the rest.")
    ] = False,
    stack: StackName = None,
    inventory: InventoryName = None,
) -> None:
    """Bring in patches as they are kept today.

    SOURCE is a folder of patches or of whole files, a quilt or StGit series, a mailbox or a commit range.
    A stack that is new is created.
    """
    from orchestrator.stack.imports.importing import import_patches

    folder, name = find_stack(stack, inventory)
    imported = import_patches(folder, name, source, base=base, repository=repo, order=order, keep_going=keep_going)
    print_outcomes(imported.outcomes)
    for note in imported.notes:
        output.say(note)
    summary = f"imported {len(imported.names)} into patches/{imported.stack}"
    if failures := imported.applied.failures:
        summary += f"; {len(failures)} do not apply"
    output.say(summary)
