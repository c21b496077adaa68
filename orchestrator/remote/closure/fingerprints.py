"""Telling whether a file is as it was, without reading all of a model's weights each night."""

from __future__ import annotations

import hashlib
import os
import stat
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

SMALL = 8 << 20
"""A file up to this size is always hashed whole."""
ALLOWANCE = 2 << 30
"""How much of the larger files of one folder is hashed whole without --deep."""
_BLOCK, _BLOCKS = 64 << 10, 32
_READ = 0o444

FileState = Literal["same", "restored", "changed", "removed", "unreadable", "rewritten", "touched", "sampled"]
"""restored: the same, though written since. rewritten: only its samples are known to be the same, and its mtime is not.
touched: the same for its ctime. sampled: a whole hash was asked for, and the record has none."""


class Fingerprint(NamedTuple):
    size: int
    mtime: int
    ctime: int
    readers: int
    digest: str
    """Of a small file, or of the samples of a large one."""
    whole: str = ""


def _digest(path: str, size: int, is_whole: bool) -> str:
    found = hashlib.sha256()
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (PermissionError, FileNotFoundError):
        return ""
    try:
        if is_whole:
            while block := os.read(descriptor, min(size + 1, 1 << 20)):
                found.update(block)
        else:
            for index in range(_BLOCKS):
                found.update(os.pread(descriptor, _BLOCK, (size - _BLOCK) * index // (_BLOCKS - 1)))
    finally:
        os.close(descriptor)
    return found.hexdigest()[:32]


def _status(path: str) -> os.stat_result | None:
    """None for anything but a plain file: reading a pipe or a device would never end."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def digest_of(path: str) -> str | None:
    status = _status(path)
    return _digest(path, status.st_size, True) if status else None


@dataclass
class Hasher:
    """For the files of one folder."""

    is_deep: bool
    allowance: int = ALLOWANCE

    def _affords(self, size: int) -> bool:
        if size > self.allowance and not self.is_deep:
            return False
        self.allowance -= size
        return True

    def take(self, path: str) -> list[Any] | None:
        """A `Fingerprint`, as it is stored."""
        status = _status(path)
        if status is None:
            return None
        size = status.st_size
        whole = _digest(path, size, True) if size > SMALL and self._affords(size) else ""
        times = (status.st_mtime_ns, status.st_ctime_ns)
        return list(Fingerprint(size, *times, status.st_mode & _READ, _digest(path, size, size <= SMALL), whole))

    def compare(self, path: str, stored: list[Any]) -> FileState:
        recorded, status = Fingerprint(*stored), _status(path)
        if status is None:
            return "removed"
        if recorded.readers & ~status.st_mode:
            return "unreadable"
        size = status.st_size
        if size != recorded.size or _digest(path, size, size <= SMALL) != recorded.digest:
            return "changed"
        # A new hard link changes the ctime too, and uv makes one for each environment that it builds.
        is_written = status.st_mtime_ns != recorded.mtime
        is_touched = status.st_ctime_ns != recorded.ctime
        if size <= SMALL:
            return "restored" if is_written or (is_touched and status.st_nlink == 1) else "same"
        if recorded.whole and (self.is_deep or is_written or is_touched) and self._affords(size):
            return "same" if _digest(path, size, True) == recorded.whole else "changed"
        if is_written or is_touched:
            return "rewritten" if is_written else "touched"
        return "sampled" if self.is_deep else "same"
