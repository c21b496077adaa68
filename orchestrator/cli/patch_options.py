"""What the `patch` commands share: their arguments, and finding the stack."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import workspace
from orchestrator.errors import Dsv4Error


def complete_patch(context: typer.Context, incomplete: str) -> list[str]:
    """Of every stack unless --stack came first: reading the inventory is too slow for a key press."""
    from orchestrator.stack.series import read_series

    try:
        files = Path.cwd().glob(f"patches/{context.params.get('stack') or '*'}/series")
        names = {entry.name for file in files for entry in read_series(file).entries}
    except Dsv4Error:
        return []
    return sorted(name for name in names if name.startswith(incomplete))


def find_stack(stack: str | None, inventory: str | None) -> tuple[Path, str | None]:
    """The workspace and the stack's name. Within a work tree, they are that work tree's."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / ".git" / "dsv4ops.json").is_file():
            return folder.parent.parent, stack or folder.name
    return here, workspace.stack_name(stack, inventory)


Name = Annotated[str, typer.Argument(metavar="NAME", autocompletion=complete_patch)]
OptionalName = Annotated[str | None, typer.Argument(metavar="[NAME]", autocompletion=complete_patch)]
Names = Annotated[list[str], typer.Argument(metavar="NAME...", autocompletion=complete_patch)]
Before = Annotated[
    str | None, typer.Option(metavar="NAME", help="Just before this patch.", autocompletion=complete_patch)
]
After = Annotated[
    str | None, typer.Option(metavar="NAME", help="Just after this patch.", autocompletion=complete_patch)
]
Cascade = Annotated[bool, typer.Option("--cascade", help="Do the same to the patches that dependencies draw in.")]
