"""dsv4ops demo: the whole story on a lab, told with the commands that a user would type."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import output
from orchestrator.cli.command import command, group
from orchestrator.errors import CannotTell, Refused

app = group("")


def _type(workspace: Path, line: str, expect: int = 0) -> None:
    output.say(f"$ dsv4ops {line}", "cyan")
    # The audit's history belongs to this workspace, and goes with it.
    env = {name: value for name, value in os.environ.items() if name not in ("DSV4OPS_INVENTORY", "DSV4OPS_WEBHOOK")}
    env["XDG_STATE_HOME"] = str(workspace / ".state")
    code = subprocess.call([sys.executable, "-P", "-m", "orchestrator", *shlex.split(line)], cwd=workspace, env=env)
    if code != expect:
        raise Refused(f"the demo expected exit code {expect} from `dsv4ops {line}`, and got {code}")
    if code:
        output.say(f"(exit code {code})")


def _chapter(title: str) -> None:
    output.say(f"\n== {title}", "yellow")


@app.command()
@command
def demo(keep: Annotated[bool, typer.Option("--keep", help="Leave the lab up afterwards.")] = False) -> None:
    """Audit a hand-run lab fleet, roll the shipped patches out under load, and audit again."""
    from orchestrator.lab.system import obstacle

    started, workspace = time.monotonic(), Path(tempfile.mkdtemp(prefix="dsv4ops-demo-"))
    try:
        _chapter("A workspace, its patches, and the release that they build")
        _type(workspace, "init .")
        _type(workspace, "patch list --stack sglang-0.5.13")
        _type(workspace, "build --stack sglang-0.5.13")
        if reason := obstacle():
            if os.environ.get("CI") == "true":
                raise CannotTell(reason)
            return output.say(f"\nThe rest of the demo is skipped: {reason}.")
        _on_the_lab(workspace, keep)
    finally:
        if not (workspace / "inventories/lab").exists():
            shutil.rmtree(workspace)
    return output.say(f"\nThe demo took {time.monotonic() - started:.0f} s.")


def _on_the_lab(workspace: Path, keep: bool) -> None:
    from orchestrator.cli.lab.commands import current_lab
    from orchestrator.lab.load import Load
    from orchestrator.lab.serving import front_url

    lab = current_lab()
    if lab.folder.exists():
        raise CannotTell("a lab is already up", "take it down with: dsv4ops lab down")
    try:
        _chapter("1. Two pairs and a router, run by hand. One worker logs requests; one has a stray variable")
        _type(workspace, "lab up --with-drift")
        # On a shared machine an unchanged release can measure twice as slow, which would end the story.
        (workspace / "inventories/lab/group_vars/decode.yml").write_text("dsv4_latency_max_ratio: 4\n")
        _chapter("2. The audit finds both, and where stock SGLang builds the wrong prompt")
        _type(workspace, "audit", expect=1)
        _chapter("3. The series goes out behind a canary, while clients keep sending requests")
        with Load(front_url(lab)) as load:
            _type(workspace, "rollout --canary --yes")
        output.say(f"clients sent {load.sent} requests, and {len(load.failures)} failed")
        if load.failures:
            raise Refused("client requests failed during the rollout", "\n".join(load.failures[:5]))
        _type(workspace, "status")
        _chapter("4. The audit again")
        _type(workspace, "audit")
    finally:
        if keep and lab.folder.exists():
            _chapter("5. The lab is kept")
            output.say(f"its workspace is {workspace}\nremove it with: dsv4ops lab down")
        else:
            _chapter("5. The lab is torn down")
            _type(workspace, "lab down")
