"""`dsv4ops init`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import output
from orchestrator.cli.command import command, group

app = group("")


@app.command()
@command
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a workspace with the shipped stacks and an example inventory."""
    from orchestrator.stack.scaffold import make_workspace

    for made in make_workspace(folder):
        output.say(f"created {made}")
    output.say(
        f"next: in {folder}, copy inventories/example to a name of your own and edit it, or try `dsv4ops lab up`"
    )
