"""Mutual exclusion between processes, and cache entries that appear whole or not at all."""

import fcntl
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.errors import CannotTell

_PATIENCE = 3600
_held: set[tuple[int, Path]] = set()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Re-entrant. The folder itself is the lock: no file litters the workspace, and death releases it."""
    claim = (threading.get_ident(), folder)
    if claim in _held:
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _await_lock(descriptor, folder)
        _held.add(claim)
        yield
    finally:
        _held.discard(claim)
        os.close(descriptor)


def _await_lock(descriptor: int, folder: Path) -> None:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    raise CannotTell(f"another dsv4ops has been using {folder} for {_PATIENCE} s", "wait for it to end, or stop it")


def cached(entry: Path, fill: Callable[[Path], object], sound: Callable[[Path], bool] = Path.is_dir) -> Path:
    """A folder within `entry`, which `fill` makes unless a sound one is there. Others wait for it."""
    entry.mkdir(parents=True, exist_ok=True)
    done, partial = entry / "done", entry / "partial"
    with locked(entry):
        if not (done.is_dir() and sound(done)):
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                fill(partial)
                shutil.rmtree(done, ignore_errors=True)
                partial.rename(done)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return done
