"""Stopping a server that was started by hand, without losing how it was started."""

from __future__ import annotations

import shlex
import time

from orchestrator.remote.containers import owners
from orchestrator.remote.containers.keeping import TIME_TO_STOP, KeptContainer, rivals
from orchestrator.remote.process import by_hand
from orchestrator.remote.process.server import Server, find_server, without_unit
from orchestrator.remote.releases import set_aside
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.systemd import units


def keep_hand_start(folder: WorkerFolder, server: Server) -> None:
    """As a script. A snapshot is pruned in time, and nothing else may say how the server was started."""
    env = [f"{name}={value}" for name, value in server.env.items()]
    command = shlex.join(["env", "-i", *env, *by_hand.launch_prefix(server.pid), *server.argv])
    script = f"# Run this as {server.user}.\ncd {shlex.quote(server.cwd)}\nexec {command}\n"
    set_aside.keep(folder.root, f"started-by-hand/{folder.unit}.sh", script.encode())


def operators_container(folder: WorkerFolder) -> KeptContainer | None:
    """The one that serves as this worker. With no server, one that is about to, or would after a reboot."""
    server = find_server(folder.ref)
    serving = server.container if server else None
    if serving and not serving.is_ours:
        return KeptContainer.of(serving, has_unit=bool(units.unit_files(folder.unit)))
    if server and not serving:
        return None
    has_unit = owners.what_it_starts(folder.unit) == "theirs"
    return next((KeptContainer.of(each, has_unit) for each in rivals(folder.unit, folder.port)), None)


def tend_by_hand(folder: WorkerFolder, start: bool, pause: float) -> bool:
    """Stop a server that was started by hand, and perhaps start it again. False if the worker has a unit."""
    server = without_unit(folder.ref)
    if not units.unit_files(folder.unit) and (kept := operators_container(folder)):
        if start and (container := kept.find()):
            if pause and not container.is_removed_at_exit:
                container.engine.run("stop", f"--time={TIME_TO_STOP}", container.id, timeout=TIME_TO_STOP + 60)
                time.sleep(pause)
            container.engine.run("restart", f"--time={TIME_TO_STOP}", container.id, timeout=TIME_TO_STOP + 60)
        else:
            kept.stop(folder.unit, by_hand.end_behind_a_shell)
        return True
    if server:
        launch = by_hand.describe(server)
        keep_hand_start(folder, server)
        by_hand.stop(folder.ref)
        if start:
            time.sleep(pause)
            by_hand.start(folder.ref, launch, folder.spare_output)
    return server is not None
