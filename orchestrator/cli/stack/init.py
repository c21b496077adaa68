"""`dsv4ops init`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.errors import BadInput
from orchestrator.paths import shipped

app = group("")


@app.command()
@command
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a workspace with the shipped stacks and an example inventory."""
    sources = {Path("patches", stack.name): stack for stack in sorted(shipped("patches").iterdir()) if stack.is_dir()}
    sources |= {Path("inventories", path.name): path for path in sorted(shipped("inventories").glob("example*"))}
    if taken := [str(folder / name) for name in sources if (folder / name).exists()]:
        raise BadInput(f"already there: {', '.join(taken)}", "choose another folder; init overwrites nothing")
    try:
        for name, source in sources.items():
            # Contents only: an installed package may be read-only, and a workspace must not be.
            for file in filter(Path.is_file, source.rglob("*")):
                target = folder / name / file.relative_to(source)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(file.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot make a workspace in {folder}: {error.strerror}") from error
    for name in sources:
        output.say(f"created {folder / name}")
    output.say(
        f"next: in {folder}, copy inventories/example to a name of your own and edit it, or try `dsv4ops lab up`"
    )
