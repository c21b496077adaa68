"""`dsv4ops patch edit` and `dsv4ops patch refresh`."""

from typing import Annotated

import typer

from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.cli.options import InventoryName, StackName
from orchestrator.cli.patch.options import OptionalName, find_stack
from orchestrator.cli.patch.report import print_notes, warn_of_failures

app = group("")


@app.command()
@command
def edit(
    name: OptionalName = None,
    reset: Annotated[bool, typer.Option("--reset", help="Start again; unsaved work is kept on a branch.")] = False,
    stack: StackName = None,
    inventory: InventoryName = None,
) -> None:
    """Open the stack as a git work tree. It has one commit for each patch, and its path is printed."""
    from orchestrator.stack.series.transaction import editing
    from orchestrator.stack.worktree.edit import open_for_editing

    with editing(*find_stack(stack, inventory)) as opened:
        work = open_for_editing(opened, name, reset)
    print_notes(work.notes)
    output.say(str(work.folder))
    advice = "change its files" if name else "commit, amend or reorder there"
    output.progress(f"{advice}, then run `dsv4ops patch refresh`")


@app.command()
@command
def refresh(name: OptionalName = None, stack: StackName = None, inventory: InventoryName = None) -> None:
    """Write the work tree back. Uncommitted changes go into NAME, or into the patch that was opened."""
    from orchestrator.stack.series.transaction import editing
    from orchestrator.stack.worktree import edit

    with editing(*find_stack(stack, inventory)) as opened:
        rewrite, applied = edit.refresh(opened, name)
    for patch in rewrite.rewritten:
        output.say(f"wrote {patch.name}")
    for dropped in rewrite.dropped:
        output.say(f"disabled {dropped}, as no commit is left of it")
    if not (rewrite.rewritten or rewrite.dropped):
        output.say("nothing changed" if rewrite.stack.series == opened.series else "reordered the series")
    warn_of_failures(applied)
