"""Where processes listen now, whatever their unit's files say."""

from __future__ import annotations

import contextlib
import ipaddress
import itertools
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.remote.process.table import open_files

_LISTEN = "0A"
_ROW = 150
"""Bytes. Asked for more, the kernel goes on through its table to find them."""


class ListeningSocket(NamedTuple):
    address: str
    port: int
    socket: str
    """As a process's open file names it."""


def listening_beside(pid: int | str) -> Iterator[ListeningSocket]:
    """In its network namespace. A table has its listeners first, and the kernel takes long to list the rest."""
    for name in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/{pid}/net/{name}", "rb", buffering=_ROW) as table:
            table.readline()
            rows = (line.decode().split() for line in table)
            for row in itertools.takewhile(lambda row: row[3] == _LISTEN, rows):
                address, _, port = row[1].partition(":")
                yield ListeningSocket(_address(address), int(port, 16), f"socket:[{row[9]}]")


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
