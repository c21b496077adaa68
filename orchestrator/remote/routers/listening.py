"""Where processes listen now, whatever their unit's files say."""

from __future__ import annotations

import contextlib
import ipaddress
import struct
from collections.abc import Iterable

from orchestrator.remote.files import read_text
from orchestrator.remote.process.table import open_files

_LISTEN = "0A"


def listeners(pids: Iterable[int]) -> dict[int, str]:
    """Addresses by port."""
    sockets = {target for pid in pids for _, target in open_files(pid)}
    found = {}
    for table in ("tcp", "tcp6") if sockets else ():
        with contextlib.suppress(FileNotFoundError):
            for row in map(str.split, read_text(f"/proc/net/{table}").splitlines()[1:]):
                if row[3] == _LISTEN and f"socket:[{row[9]}]" in sockets:
                    address, _, port = row[1].partition(":")
                    found[int(port, 16)] = _address(address)
    return found


def _address(digits: str) -> str:
    """The kernel prints each four bytes as a number, in the machine's byte order."""
    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
    return str(ipaddress.ip_address(struct.pack(f"={len(words)}I", *words)))
