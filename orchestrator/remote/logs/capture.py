"""Request logging for a limited time. A timer on the host ends it, whatever becomes of the controller."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import json
import math
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote import files
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import Server, ServerRef, require_server
from orchestrator.remote.systemd.units import systemctl

FORMAT = 1
_FOLDER = Path("/run/dsv4ops-capture")
# The timer outlives the call that brought this package, so what it runs must stand alone.
_ENDER = """
import fcntl, json, os, shutil, sys, urllib.request
folder = sys.argv[1]
fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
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


def start(ref: ServerRef, owner: str, token: str, seconds: float) -> Capture:
    """Returns the capture that is open, which is someone else's if its token differs."""
    from orchestrator.remote.logs import state

    if os.geteuid():
        raise Problem("a capture needs root, for the timer that ends it: log in as root, or with sudo")
    unit, server, folder = ref.unit, require_server(ref), _FOLDER / ref.unit
    _require_one_tokenizer(server)
    before = state.current(unit, server)
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        if other := read(unit):
            return other
        raise Problem(f"another capture is starting; if none is, remove {folder}") from None
    capture = Capture(owner, token, time.time(), time.time() + seconds, before.on)
    with _locked(folder):
        try:
            _write_orders(folder, server, capture, {"log_requests": before.on, "log_requests_level": before.level})
            _arm(unit, token, seconds)
        except BaseException:
            shutil.rmtree(folder)
            raise
        # Only now, so that there is no moment at which logging is on and nothing would turn it off.
        _turn_on(unit, server, token)
    return capture


def _require_one_tokenizer(server: Server) -> None:
    reply = server.endpoint().get("/server_info", timeout=30)
    if not reply.ok or not isinstance(reply.body, dict):
        raise Problem(f"/server_info: {reply.problem}")
    count = reply.body.get("tokenizer_worker_num") or 1
    if count > 1:
        raise Problem(
            f"it has {count} tokenizer processes, and a call to /configure_logging reaches just one, so logging could "
            "not be turned off again: leave it out with --limit, or roll out --log-requests"
        )


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The ender waits for this lock. If it ran before a slow start had turned logging on, that would stay on."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _write_orders(folder: Path, server: Server, capture: Capture, restore: dict[str, object]) -> None:
    endpoint = server.endpoint(admin=True)
    headers = {"Content-Type": "application/json"}
    if endpoint.key:
        headers["Authorization"] = f"Bearer {endpoint.key}"
    order = {"pid": server.pid, "url": f"{endpoint.url}/configure_logging", "headers": headers, "body": restore}
    files.replace(folder / "restore.json", json.dumps(order).encode(), 0o600)
    files.replace(folder / "end.py", _ENDER.encode())
    files.replace(folder / "capture.json", json.dumps(dataclasses.asdict(capture)).encode())


def _turn_on(unit: str, server: Server, token: str) -> None:
    reply = server.endpoint(admin=True).post("/configure_logging", {"log_requests": True, "log_requests_level": 3})
    if reply.ok:
        return
    # Short of a plain refusal the call may have taken effect, or may yet, so then the timer stays.
    if 400 <= reply.status < 500:
        _disarm(unit, token)
        shutil.rmtree(_FOLDER / unit)
    raise Problem(f"/configure_logging: {reply.problem}")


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


def stop(unit: str, token: str) -> bool:
    """Put logging back as it was. False if this capture is not open: it has ended, or it has not begun."""
    capture = read(unit)
    if capture is None or capture.token != token:
        # A start that is still under way needs its timer.
        return False
    subprocess.run(_ender(unit), stdin=subprocess.DEVNULL, capture_output=True)
    if read(unit) == capture:
        raise Problem("the server did not accept the call that ends the capture")
    _disarm(unit, token)
    return True
