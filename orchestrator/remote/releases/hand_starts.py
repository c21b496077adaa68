"""Stopping a server that was started by hand, without losing how it was started."""

from __future__ import annotations

import shlex

from orchestrator.remote.process import by_hand
from orchestrator.remote.process.server import Server, without_unit
from orchestrator.remote.releases import set_aside
from orchestrator.remote.releases.deploy import WorkerFolder


def keep_hand_start(folder: WorkerFolder, server: Server) -> None:
    """As a script. A snapshot is pruned in time, and nothing else may say how the server was started."""
    env = [f"{name}={value}" for name, value in server.env.items()]
    command = shlex.join(["env", "-i", *env, *by_hand.launch_prefix(server.pid), *server.argv])
    script = f"# Run this as {server.user}.\ncd {shlex.quote(server.cwd)}\nexec {command}\n"
    set_aside.keep(folder.root, f"started-by-hand/{folder.unit}.sh", script.encode())


def tend_by_hand(folder: WorkerFolder, start: bool) -> bool:
    """Stop a server that was started by hand, and perhaps start it again. False if the worker has a unit."""
    if server := without_unit(folder.ref):
        launch = by_hand.describe(server)
        keep_hand_start(folder, server)
        by_hand.stop(folder.ref)
        if start:
            by_hand.start(folder.ref, launch, folder.spare_output)
    return server is not None
