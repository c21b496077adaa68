"""What the `patch` commands share: their arguments, and finding the stack."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from orchestrator import workspace
from orchestrator.cli import completion, output
from orchestrator.errors import Dsv4Error


def find_stack(stack: str | None, inventory: str | None, needs_base: bool = False) -> tuple[Path, str | None]:
    """The workspace and the stack's name. Within a work tree, they are that work tree's.

    A base that is an image is read from a host, once. A command that can do without it goes on if that fails.
    """
    from orchestrator.stack.worktree.location import enclosing_stack

    if enclosing := enclosing_stack(Path.cwd()):
        root, name = enclosing
        return root, stack or name
    chosen = workspace.stack_name(stack, inventory)
    with suppress(*(() if needs_base else (Dsv4Error,))):
        workspace.read_base_of(chosen, inventory, output.progress)
    return Path.cwd(), chosen


Name = Annotated[str, typer.Argument(metavar="NAME", autocompletion=completion.patches)]
OptionalName = Annotated[str | None, typer.Argument(metavar="[NAME]", autocompletion=completion.patches)]
Names = Annotated[list[str], typer.Argument(metavar="NAME...", autocompletion=completion.patches)]
Before = Annotated[
    str | None, typer.Option(metavar="NAME", help="Just before this patch.", autocompletion=completion.patches)
]
After = Annotated[
    str | None, typer.Option(metavar="NAME", help="Just after this patch.", autocompletion=completion.patches)
]
Cascade = Annotated[bool, typer.Option("--cascade", help="Do the same to the patches that dependencies draw in.")]
