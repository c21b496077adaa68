"""The fleet's lock and the records of its rollouts. They live on the router hosts, where every operator sees them."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import json
import os
import shutil
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote import files
from orchestrator.remote.files import read_text

_SHARED = Path("/run/dsv4ops")


@dataclass
class LeaseHolder:
    owner: str
    purpose: str
    token: str
    since: float = 0
    pid: int = 0


@dataclass
class Fence:
    """Goes with each change, so that a controller that has lost the lease changes nothing more."""

    folder: str
    token: str

    def holds(self) -> bool:
        lease = holder(self.folder)
        return lease is not None and lease.token == self.token


def _lock_files(folder: str) -> list[Path]:
    """The second is the same under any dsv4_root, so two inventories of one router exclude each other too."""
    return [Path(folder, "lock"), _SHARED / f"{Path(folder).name}.lock"]


def holder(folder: str) -> LeaseHolder | None:
    """The lock is a flock, held by a process that lives as long as its owner's connection: it cannot go stale."""
    return next(filter(None, map(_holder_of, _lock_files(folder))), None)


def _holder_of(path: Path) -> LeaseHolder | None:
    try:
        with open(path) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return None
    except BlockingIOError:
        with contextlib.suppress(ValueError):
            written = json.loads(read_text(path))
            return LeaseHolder(**{field.name: written[field.name] for field in dataclasses.fields(LeaseHolder)})
        return LeaseHolder("someone", "a change that is just starting", "", time.time())
    return None


def acquire(folder: str, lock: LeaseHolder) -> LeaseHolder | None:
    """None if this process now holds the lock; else who does."""
    mine = dataclasses.replace(lock, since=time.time(), pid=os.getpid())
    for path in _lock_files(folder):
        if other := _take(path, mine):
            return other
    return None


def _take(path: Path, mine: LeaseHolder) -> LeaseHolder | None:
    os.makedirs(path.parent, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.5)  # a reader holds it for an instant, and an owner that just left for a little longer
            if other := _holder_of(path):
                return other
        else:
            # Padded and written in place, so that it can be taken again on a full disk.
            os.pwrite(descriptor, json.dumps({"format": 1, **dataclasses.asdict(mine)}).ljust(2048).encode(), 0)
            return None


def break_lock(folder: str) -> None:
    lock = holder(folder)
    if lock and lock.pid:
        os.kill(lock.pid, signal.SIGKILL)


def read(folder: str, pattern: str, newest: int) -> dict[str, str]:
    """By name."""
    paths = sorted(path for path in Path(folder).glob(pattern) if not path.name.startswith("."))
    return {str(path.relative_to(folder)): read_text(path) for path in paths[-newest:]}


def write_copy(folder: str, name: str, text: str) -> None:
    """On a host that has no lease to check."""
    files.replace(Path(folder, name), text.encode())
    if name.startswith("runs/"):
        shutil.rmtree(Path(folder, "increments", Path(name).stem), ignore_errors=True)


def write(fence: Fence, name: str, text: str) -> bool:
    """False if the lease was lost."""
    if not fence.holds():
        return False
    write_copy(fence.folder, name, text)
    return True
