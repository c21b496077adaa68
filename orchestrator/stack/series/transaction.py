"""Changing a stack's files wholly or not at all."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from orchestrator.stack.locks import locked
from orchestrator.stack.series.model import SERIES, Stack, load_stack, stack_folder
from orchestrator.userfiles import write_atomic


@contextmanager
def editing(workspace: Path, name: str | None) -> Iterator[Stack]:
    """The stack, which no other edit can change until the block ends."""
    folder = stack_folder(workspace, name)
    with locked(folder):
        yield load_stack(folder)


def commit(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """Write files, or delete those given as None. An error undoes it all, and a signal waits for the end."""
    # Even if the power fails, the series never names a file that is not there.
    order = sorted(files, key=lambda name: (files[name] is None, name == SERIES))
    before: list[tuple[Path, bytes | None]] = []
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        for name in order:
            path = folder / name
            old = path.read_bytes() if path.exists() else None
            if old != files[name]:
                _put(path, files[name])
                before.append((path, old))
    except BaseException:
        for path, old in reversed(before):
            _put(path, old)
        raise
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _put(path: Path, data: bytes | None) -> None:
    if data is None:
        path.unlink()
    else:
        write_atomic(path.resolve(), data)
