"""Where processes listen now, whatever their unit's files say."""

from __future__ import annotations

import contextlib
import ipaddress
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.remote.files import read_text
from orchestrator.remote.process.table import open_files

_LISTEN = "0A"


class Listener(NamedTuple):
    address: str
    port: int
    socket: str
    """As a process's open file names it."""


def listening_beside(pid: int | str) -> Iterator[Listener]:
    """In its network namespace. The kernel takes long to list a table, so IPv6's is read only when it is reached."""
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError):
            for row in map(str.split, read_text(f"/proc/{pid}/net/{table}").splitlines()[1:]):
                if row[3] == _LISTEN:
                    address, _, port = row[1].partition(":")
                    yield Listener(_address(address), int(port, 16), f"socket:[{row[9]}]")


def listeners(pids: Iterable[int]) -> dict[int, str]:
    """Addresses by port."""
    theirs = {target for pid in pids for _, target in open_files(pid)}
    if not theirs:
        return {}
    return {each.port: each.address for each in listening_beside("self") if each.socket in theirs}


def _address(digits: str) -> str:
    """The kernel prints each four bytes as a number, in the machine's byte order."""
    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
    return str(ipaddress.ip_address(struct.pack(f"={len(words)}I", *words)))
