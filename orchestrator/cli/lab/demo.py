"""dsv4ops demo."""

import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.errors import CannotTell

app = group("")


@app.command()
@command
def demo(
    forgetting: Annotated[
        bool, typer.Option("--forgetting", help="The longer story: trace, verify and bisect a forgotten conversation.")
    ] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Leave the lab up afterwards.")] = False,
) -> None:
    """Audit a hand-run lab fleet, roll the shipped patches out under load, and audit again."""
    from orchestrator.cli.lab import stories
    from orchestrator.cli.lab.commands import current_lab
    from orchestrator.lab.system import obstacle

    reason = obstacle()
    if reason and os.environ.get("CI") == "true":
        raise CannotTell(reason)
    if not reason and current_lab().folder.exists():
        raise CannotTell("a lab is already up", "take it down with: dsv4ops lab down")

    started, teller = time.monotonic(), stories.Teller(Path(tempfile.mkdtemp(prefix="dsv4ops-demo-")))
    try:
        if reason:
            stories.build_a_release(teller)
            output.say(f"\nThe rest of the demo is skipped: {reason}.")
            return
        story = stories.find_what_forgets if forgetting else stories.take_a_fleet_over
        with teller.on(current_lab(), keep):
            story(teller, current_lab())
    finally:
        if not (teller.workspace / "inventories/lab").exists():
            shutil.rmtree(teller.workspace)
    output.say(f"\nThe demo took {time.monotonic() - started:.0f} s.")
