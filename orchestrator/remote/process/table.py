"""The host's processes, as /proc lists them."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.remote.files import read_text

GONE = (FileNotFoundError, ProcessLookupError)
"""A process can end between any two looks at it."""
# What people log in or schedule through. None of these would start a process again.
_LOGIN_SERVICES = re.compile(r"(sshd?|(serial-)?getty|user)(@.*)?|crond?|atd|rc-local|tailscaled")
_CONTAINER = re.compile(r"/(docker|libpod|cri-containerd|crio|kubepods|lxc)[-/.]")


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def entries(pid: int, file: str) -> list[str]:
    """Of cmdline or environ."""
    return Path(f"/proc/{pid}/{file}").read_bytes().decode(errors="replace").split("\0")[:-1]


def stat(pid: int) -> list[str]:
    """The fields after the name, which may hold anything. The first is the state."""
    return read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()


def is_running(pid: int) -> bool:
    try:
        return stat(pid)[0] not in ("Z", "X")
    except GONE:
        return False


def _cgroups(pid: int) -> list[str]:
    return [line.split(":", 2)[2] + "/" for line in read_text(f"/proc/{pid}/cgroup").splitlines()]


def in_cgroup(cgroup: str) -> list[int]:
    members = []
    for pid in pids() if cgroup else ():
        with contextlib.suppress(*GONE):
            if any(group.startswith(cgroup + "/") for group in _cgroups(pid)):
                members.append(pid)
    return members


def service_of(pid: int) -> str | None:
    """The system unit that runs it. None if someone started it by hand."""
    names = [name for group in _cgroups(pid) for name in re.findall(r"([^/]+)\.service/", group)[:1]]
    return next((name for name in names if not _LOGIN_SERVICES.fullmatch(name)), None)


def is_in_container(pid: int) -> bool:
    return not _is_same_file(f"/proc/{pid}/ns/pid", "/proc/self/ns/pid") or any(map(_CONTAINER.search, _cgroups(pid)))


def _is_same_file(one: str, other: str) -> bool:
    return os.readlink(one) == os.readlink(other)


def ancestors(pid: int) -> Iterator[int]:
    """Nearest first, without init."""
    while (pid := int(stat(pid)[1])) > 1:
        yield pid


def family(pid: int) -> list[int]:
    """It and all that it started."""
    parents = {}
    for each in pids():
        with contextlib.suppress(*GONE):
            parents[each] = int(stat(each)[1])
    found = [pid]
    for member in found:  # grows as children are found
        found += [child for child, parent in parents.items() if parent == member]
    return found


def open_files(pid: int) -> list[tuple[str, str]]:
    """(descriptor, target)."""
    found = []
    with contextlib.suppress(FileNotFoundError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                found.append((descriptor, os.readlink(f"/proc/{pid}/fd/{descriptor}")))
    return found
