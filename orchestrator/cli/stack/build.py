"""`dsv4ops build`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator import workspace
from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.cli.heartbeat import with_heartbeat
from orchestrator.cli.options import AsJson, InventoryName, StackName, With, Without
from orchestrator.cli.patch.options import find_stack
from orchestrator.cli.patch.report import print_notes

if TYPE_CHECKING:
    from orchestrator.stack import Release

app = group("")


@app.command()
@command
@with_heartbeat("building")
def build(
    stack: StackName = None,
    inventory: InventoryName = None,
    with_: With = None,
    without: Without = None,
    wheel: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write wheels that pip installs.")] = None,
    image: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a build context: the base image and one layer.")
    ] = None,
    platform: Annotated[
        str | None, typer.Option(metavar="PYTHON-CPU", help="As in 3.12-aarch64. Default: this machine.")
    ] = None,
    gpu: Annotated[
        list[str] | None, typer.Option(metavar="SM", help="Compile components for this GPU. Default: the fleet's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Build a release: the base with the series applied."""
    from orchestrator.stack import Platform, build_release, open_stack
    from orchestrator.stack.release.imagecontext import write_context
    from orchestrator.stack.release.wheelwriter import write_wheels

    opened = open_stack(*find_stack(stack, inventory, needs_base=True))
    # Loading an inventory takes longer than a whole build on a wheel, which has nothing to compile.
    fleet = workspace.optional_inventory(inventory, opened.name) if opened.config.compiles else None
    if fleet and not gpu:
        gpu = list(fleet.gpus)
    release = build_release(
        opened,
        with_=with_ or (),
        without=without or (),
        platform=Platform.parse(platform) if platform else None,
        builder=workspace.remote_builder(fleet) if fleet else None,
        gpus=gpu or (),
        announce=output.progress,
    )
    print_notes(release.notes)
    written = write_wheels(release, wheel.absolute()) if wheel else []
    dockerfile = write_context(release, image.absolute()) if image else None
    if as_json:
        output.emit_json(_as_json(release, written) | ({"dockerfile": str(dockerfile)} if dockerfile else {}))
        return
    count = f"{len(release.patches)} of {len(opened.patches)} patches"
    output.say(f"release {release.id}: sglang {release.base_version} with {count}")
    for path in written:
        output.say(str(path))
    if dockerfile:
        output.say(f"{dockerfile}; next: docker build -t NAME:{release.id} {shlex.quote(str(dockerfile.parent))}")


def _as_json(release: "Release", written: list[Path]) -> dict[str, Any]:
    wheels: dict[str, Any] = {}
    if written:
        own, *components = map(str, written)
        wheels = {"wheel": own, "component_wheels": components}
    return {
        "release": release.id,
        **wheels,
        "base": release.base_version,
        "patches": [patch.name for patch in release.patches],
        "env": release.env,
        "manifest": str(release.manifest),
    }
