"""Running the operator's withdraw and admit commands, and remembering what they did: the balancer cannot be asked."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import socket
import subprocess
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from orchestrator.remote import files
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.start import SYSTEM_PATH
from orchestrator.remote.routers.facts import ChangeReceipt, Member, RouterFacts
from orchestrator.remote.store import Fence
from orchestrator.remote.waiting import wait_until

RECORD, OUTPUT = "balancer.json", "failed-command.out"
COMMAND_SECONDS = 120
RESTART_SECONDS = 30

Verb = Literal["withdraw", "admit"]


@dataclass
class Entry:
    """What a command is told of a worker, kept for one that leaves the inventory, and where the worker stands."""

    host: str
    role: str
    bootstrap_port: int | None = None
    state: Literal["in", "out", "unknown"] = "in"
    admitted_by: str = ""


@dataclass
class Order:
    verb: Verb
    command: str = field(repr=False)
    url: str
    router: str
    """Its name in the inventory."""
    front: str | None
    """Where the balancer listens, if that is declared."""


def _read(folder: str) -> dict[str, Entry]:
    path = Path(folder, RECORD)
    try:
        return {url: Entry(**entry) for url, entry in json.loads(files.read_text(path))["workers"].items()}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Problem(f"{path} is damaged; remove it, and run dsv4ops admit for each worker") from None


def _write(folder: str, entries: dict[str, Entry]) -> None:
    record = {"format": 1, "workers": {url: asdict(entry) for url, entry in entries.items()}}
    files.replace(Path(folder, RECORD), json.dumps(record, indent=1).encode())


def _is_down(front: str | None) -> bool:
    if front is None:
        return False
    parts = urlsplit(front)
    try:
        socket.create_connection((parts.hostname, parts.port or 80), timeout=5).close()
    except OSError:
        return True
    return False


def describe(folder: str, front: str | None, workers: list[Member]) -> RouterFacts:
    """One whose command did not end well is listed as unhealthy: it may get requests, and cannot be counted on."""
    states = {url: entry.state for url, entry in _read(folder).items()}
    members = [
        Member(each.url, each.role, each.bootstrap_port, healthy=states.get(each.url) != "unknown")
        for each in workers
        if states.get(each.url) != "out"
    ]
    is_down = _is_down(front)
    return RouterFacts(
        active="inactive" if is_down else "active",
        members=None if is_down else members,
        problem=f"nothing listens at {front}" if is_down else None,
        starts_with=[each.url for each in workers],
        held=sorted(url for url, state in states.items() if state != "in"),
        flags={},
        python=None,
        key_in_unit=False,
    )


def carry_out(fence: Fence, order: Order, declared: dict[str, Entry]) -> ChangeReceipt:
    with _turn(fence.folder):
        if not fence.holds():
            return ChangeReceipt(has_lease=False)
        entries = _read(fence.folder)
        for url, each in declared.items():
            known = entries.get(url, each)
            entries[url] = Entry(each.host, each.role, each.bootstrap_port, known.state, known.admitted_by)
        entry = entries.get(order.url)
        if entry is None:
            why = f"{order.url} is not in the inventory, so no command can be told its name; put it back there"
            return ChangeReceipt(failures={order.url: why})
        # Each wave admits all the earlier ones again, and a command may well reload the balancer.
        author = f"{fence.token} {order.router}"
        if order.verb == "admit" and entry.admitted_by == author:
            return ChangeReceipt(is_running=not _is_down(order.front))

        # Withdrawing one that is out cannot put it in.
        if (order.verb, entry.state) != ("withdraw", "out"):
            entry.state, entry.admitted_by = "unknown", ""
            _write(fence.folder, entries)
        was_down = _is_down(order.front)
        if failure := _run(order, entry, Path(fence.folder, OUTPUT)):
            return ChangeReceipt(failures={order.url: failure})
        entry.state, entry.admitted_by = ("in", author) if order.verb == "admit" else ("out", "")
        _write(fence.folder, entries)
        return ChangeReceipt(is_running=_listens_within(order.front, 0 if was_down else RESTART_SECONDS))


@contextlib.contextmanager
def _turn(folder: str) -> Iterator[None]:
    """Commands edit one configuration, and that of a controller that has lost the lease may still be running."""
    os.makedirs(folder, exist_ok=True)
    with open(Path(folder, "balancer.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _listens_within(front: str | None, seconds: float) -> bool:
    """A command may have restarted it."""
    return wait_until(lambda: not _is_down(front), seconds, step=0.2)


def _run(order: Order, entry: Entry, output: Path) -> str | None:
    """Why it failed. The command and what it prints may hold secrets, so neither is quoted, nor shown by `ps`."""
    parts = urlsplit(order.url)
    told = {
        "URL": order.url,
        "ADDRESS": parts.hostname,
        "PORT": parts.port,
        "HOST": entry.host,
        "ROLE": entry.role,
        "BOOTSTRAP_PORT": entry.bootstrap_port,
    }
    env = {**os.environ, **{f"DSV4OPS_WORKER_{name}": str(value or "") for name, value in told.items()}}
    # A login without a terminal often lacks the sbin folders, where nginx and haproxy are.
    env["PATH"] = ":".join(filter(None, [env.get("PATH"), SYSTEM_PATH]))
    running = output.with_name(f".{output.name}")
    running.unlink(missing_ok=True)
    with open(os.open(running, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        process = subprocess.Popen(
            ["/bin/sh", "-ec", 'eval "$(cat)"'],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            env=env,
            cwd="/",
            start_new_session=True,
        )
    try:
        process.communicate(order.command.encode(), COMMAND_SECONDS)
        ending = f"exited with {process.returncode}"
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        ending = f"was killed after {COMMAND_SECONDS} s"
    if process.returncode == 0:
        running.unlink()
        return None
    running.replace(output)
    return f"dsv4_{order.verb}_command {ending} for {entry.host}; its output is in {output} there"
