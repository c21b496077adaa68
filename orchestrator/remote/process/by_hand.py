"""A server that someone started by hand: noting how, stopping it, and starting it in the same way again."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from orchestrator.remote.containers.container import Container
from orchestrator.remote.files import read_text
from orchestrator.remote.problems import Problem
from orchestrator.remote.process import table
from orchestrator.remote.process.server import Server, ServerRef, all_servers, without_unit
from orchestrator.remote.waiting import wait_until

_OUTPUTS = Path("/run/dsv4ops-by-hand")
_TIME_TO_STOP = 120
_TIME_TO_APPEAR = 20
_MEMORY_POLICIES = {"bind": "--membind", "interleave": "--interleave", "prefer": "--preferred"}
# It reads the launch from stdin, since anyone on the host can read a command line, and the environment may hold keys.
_LAUNCHER = """
import base64, json, os, resource, sys
launch = json.load(sys.stdin)
argv, env = (base64.b64decode(launch[name]).split(b"\\0")[:-1] for name in ("argv", "env"))
for kind, limit in launch["limits"].items():
    try:
        resource.setrlimit(int(kind), limit)
    except ValueError:
        pass
os.setgroups(launch["groups"]); os.setgid(launch["gid"]); os.setuid(launch["uid"])
os.chdir(launch["cwd"]); os.umask(launch["umask"]); os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
argv = [*map(os.fsencode, launch["prefix"]), *argv]
os.execvpe(argv[0], argv, dict(entry.split(b"=", 1) for entry in env if entry.find(b"=") > 0))
"""


@dataclass
class HandStart:
    """It holds secrets, and stays on the host."""

    argv: str = field(repr=False)
    env: str = field(repr=False)
    """Both as /proc has them, in base64."""
    python: str
    prefix: list[str]
    cwd: str
    uid: int
    gid: int
    groups: list[int]
    umask: int
    limits: dict[str, list[int]]
    output: str | None

    @property
    def words(self) -> list[str]:
        return os.fsdecode(base64.b64decode(self.argv)).split("\0")[:-1]


def describe(server: Server) -> HandStart:
    status = _status(server.pid)
    argv, env = (base64.b64encode(Path(f"/proc/{server.pid}/{name}").read_bytes()) for name in ("cmdline", "environ"))
    kinds = {getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")}
    return HandStart(
        argv=argv.decode(),
        env=env.decode(),
        python=server.python,
        prefix=launch_prefix(server.pid),
        cwd=server.cwd,
        uid=server.uid,
        gid=int(status["Gid"].split()[1]),
        groups=[int(group) for group in status["Groups"].split()],
        umask=int(status["Umask"], 8),
        limits={str(kind): _limit(server.pid, kind) for kind in sorted(kinds)},
        output=server.output_file,
    )


def _limit(pid: int, kind: int) -> list[int]:
    """prlimit(2) would need a capability that root may lack."""
    row = read_text(f"/proc/{pid}/limits").splitlines()[1 + kind]
    return [resource.RLIM_INFINITY if word == "unlimited" else int(word) for word in row[26:].split()[:2]]


def _status(pid: int) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+):[ \t]*(.*)$", read_text(f"/proc/{pid}/status")))


def launch_prefix(pid: int) -> list[str]:
    """Programs such as numactl replace themselves with the server, so only their effects can be seen."""
    return [word for program, *words in effects(pid) for word in (shutil.which(program) or program, *words)]


def effects(pid: int) -> Iterator[list[str]]:
    if niceness := int(table.stat(pid)[16]):
        yield ["nice", "-n", str(niceness)]
    with contextlib.suppress(FileNotFoundError, PermissionError), open(f"/proc/{pid}/numa_maps") as maps:
        policy = re.match(r"\w+ (bind|interleave|prefer)[^:\s]*:([\d,-]+)", maps.readline())
        if policy:
            yield ["numactl", f"{_MEMORY_POLICIES[policy[1]]}={policy[2]}"]
    if (cpus := _status(pid)["Cpus_allowed_list"]) != _status(1)["Cpus_allowed_list"]:
        yield ["taskset", "-c", cpus]


def stop(ref: ServerRef) -> None:
    """As our units do it: only the main process is asked, so that it lets its schedulers finish."""
    server = without_unit(ref)
    if server is None or server.container:
        return
    if owner := table.service_of(server.pid):
        raise Problem(f"the server on port {ref.port} belongs to {owner}, which may start it again")
    with contextlib.suppress(ProcessLookupError):
        os.kill(server.pid, signal.SIGTERM)
    wait_until(lambda: not table.is_running(server.pid), _TIME_TO_STOP)
    for pid in filter(table.is_running, server.unit_pids):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    if not wait_until(lambda: not any(map(table.is_running, server.unit_pids)), _TIME_TO_STOP):
        raise Problem(f"the server on port {ref.port} does not end, even when it is killed")


def end_behind_a_shell(container: Container) -> bool:
    """A shell as process 1 passes no signal on, so the engine would wait its whole time, in which nobody serves."""
    below = table.family(container.pid)[1:] if container.pid else []
    pid = next((server.pid for server in all_servers() if server.pid in below), None)
    if pid:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not table.is_running(pid), _TIME_TO_STOP)
    return pid is not None


def start(ref: ServerRef, launch: HandStart, spare_output: Path) -> None:
    """`spare_output` takes its output if that went to a terminal or a pipe, which cannot be had back."""
    had_file = launch.output and os.path.isdir(os.path.dirname(launch.output))
    output = Path(launch.output) if launch.output and had_file else spare_output
    for folder in (output.parent, _OUTPUTS):
        folder.mkdir(parents=True, exist_ok=True)
    last_output(ref).unlink(missing_ok=True)
    last_output(ref).symlink_to(output)
    # In a scope of its own, it outlives our login even where logind ends a session's processes.
    argv = ["systemd-run", "--scope", "--quiet", "--collect", sys.executable, "-I", "-S", "-c", _LAUNCHER]
    with open(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as log:
        process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd="/", start_new_session=True)
    assert process.stdin
    with process.stdin:
        process.stdin.write(json.dumps(asdict(launch)).encode())
    wait_until(lambda: process.poll() is not None or without_unit(ref), _TIME_TO_APPEAR)


def last_output(ref: ServerRef) -> Path:
    """A link to where `start` last sent it, which tells why a server has ended."""
    return _OUTPUTS / ref.unit
