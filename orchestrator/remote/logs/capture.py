"""Request logging for a limited time. A timer on the host ends it, whatever becomes of the controller."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote import files
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import require_server
from orchestrator.remote.systemd.units import systemctl

FORMAT = 1
_FOLDER = Path("/run/dsv4ops-capture")
# The timer outlives the call that brought this package, so what it runs must stand alone.
_ENDER = """
import json, os, shutil, sys, urllib.request
folder = sys.argv[1]
with open(folder + "/restore.json") as file:
    order = json.load(file)
# A server that has restarted since is back at its launch values.
if os.path.exists("/proc/%d" % order["pid"]):
    request = urllib.request.Request(order["url"], json.dumps(order["body"]).encode(), order["headers"])
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).close()
shutil.rmtree(folder)
"""


@dataclass
class Capture:
    owner: str
    token: str
    started: float
    deadline: float
    was_on: bool
    format: int = FORMAT

    def is_overdue(self) -> bool:
        """By this host's clock, and with time for the timer to do its work."""
        return time.time() > self.deadline + 30


def _timer(unit: str, token: str) -> str:
    return f"dsv4ops-capture-{re.sub(r'[^A-Za-z0-9-]', '_', unit)}-{token}"


def _ender(unit: str) -> list[str]:
    return [sys.executable, "-I", str(_FOLDER / unit / "end.py"), str(_FOLDER / unit)]


def read(unit: str) -> Capture | None:
    path = _FOLDER / unit / "capture.json"
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise Problem(f"{path} was written by a newer dsv4ops")
        return Capture(**record)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise Problem(f"{path} is damaged") from None


def start(unit: str, owner: str, token: str, seconds: float) -> Capture:
    """Returns the capture that is open, which is someone else's if its token differs."""
    from orchestrator.remote.logs import state

    if os.geteuid():
        raise Problem("a capture needs root, for the timer that ends it: log in as root, or with sudo")
    server, folder = require_server(unit), _FOLDER / unit
    before, endpoint = state.current(unit, server), server.endpoint(admin=True)
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        if other := read(unit):
            return other
        raise Problem(f"another capture is starting; if none is, remove {folder}") from None
    capture = Capture(owner, token, time.time(), time.time() + seconds, before.on)
    order = {
        "pid": server.pid,
        "url": f"{endpoint.url}/configure_logging",
        "headers": {"Content-Type": "application/json"}
        | ({"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}),
        "body": {"log_requests": before.on, "log_requests_level": before.level},
    }
    try:
        files.replace(folder / "restore.json", json.dumps(order).encode(), 0o600)
        files.replace(folder / "end.py", _ENDER.encode())
        files.replace(folder / "capture.json", json.dumps(dataclasses.asdict(capture)).encode())
        _arm(unit, token, seconds)
    except BaseException:
        shutil.rmtree(folder)
        raise
    # Only now, so that there is no moment at which logging is on and nothing would turn it off.
    reply = endpoint.post("/configure_logging", {"log_requests": True, "log_requests_level": 3})
    if not reply.ok:
        # With no answer at all the call may yet take effect, so then the timer stays.
        if reply.status:
            _disarm(unit, token)
            shutil.rmtree(folder)
        raise Problem(f"/configure_logging: {reply.problem}")
    return capture


def _arm(unit: str, token: str, seconds: float) -> None:
    argv = ["systemd-run", "--quiet", "--collect", f"--unit={_timer(unit, token)}", f"--on-active={math.ceil(seconds)}"]
    argv += ["--timer-property=AccuracySec=100ms", "--property=Restart=on-failure", "--property=RestartSec=5"]
    argv += [f"--property=ConditionPathExists={_FOLDER / unit}/restore.json", *_ender(unit)]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Problem(f"systemd-run: {done.stderr.strip()[:200]}")


def _disarm(unit: str, token: str) -> None:
    for kind in ("timer", "service"):
        with contextlib.suppress(Problem):  # it has run, or never will
            systemctl("stop", f"{_timer(unit, token)}.{kind}")


def stop(unit: str, token: str) -> None:
    """Put logging back as it was, unless the timer already has."""
    capture = read(unit)
    if capture and capture.token == token:
        subprocess.run(_ender(unit), stdin=subprocess.DEVNULL, capture_output=True)
        if read(unit) == capture:
            raise Problem("the server did not accept the call that ends the capture")
    _disarm(unit, token)
