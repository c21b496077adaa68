"""`dsv4ops build`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import output, workspace
from orchestrator.cli.command import command, group
from orchestrator.cli.options import AsJson, InventoryName, StackName, With, Without

app = group("")


@app.command()
@command
def build(
    stack: StackName = None,
    inventory: InventoryName = None,
    with_: With = None,
    without: Without = None,
    wheel: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write wheels that pip installs.")] = None,
    platform: Annotated[
        str | None, typer.Option(metavar="PYTHON-CPU", help="As in 3.12-aarch64. Default: this machine.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Build a release: the base with the series applied."""
    from orchestrator.stack import Platform, build_release, open_stack
    from orchestrator.stack.wheelwriter import write_wheels

    opened = open_stack(Path.cwd(), workspace.stack_name(stack, inventory))
    target = Platform.parse(platform) if platform else None
    release = build_release(opened, with_=with_ or (), without=without or (), platform=target)
    for note in release.notes:
        output.progress(f"note: {note}", "yellow")
    written = write_wheels(release, wheel.absolute()) if wheel else None
    if as_json:
        output.emit_json(
            {
                "release": release.id,
                **({"wheel": str(written)} if written else {}),
                "base": release.base_version,
                "patches": [patch.name for patch in release.patches],
                "env": release.env,
                "manifest": str(release.manifest),
            }
        )
        return
    count = f"{len(release.patches)} of {len(opened.patches)} patches"
    output.say(f"release {release.id}: sglang {release.base_version} with {count}")
    if written:
        output.say(str(written))
