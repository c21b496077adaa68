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
_LOGIN_SERVICES = re.compile(r"(sshd?|(serial-)?getty|user)(@.*)?|crond?|atd|rc-local|tailscaled|.*terminal.*")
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
    if not cgroup:
        return []
    members = []
    for pid in pids():
        with contextlib.suppress(*GONE):
            if any(group.startswith(cgroup + "/") for group in _cgroups(pid)):
                members.append(pid)
    return members


def service_of(pid: int) -> str | None:
    """The unit that runs it, or words for what else does. None if someone started it by hand."""
    for group in _cgroups(pid):
        names = re.findall(r"([^/]+)\.service(?=/)", group)
        if "/slurm" in group:
            return "a Slurm job"
        if names and not _LOGIN_SERVICES.fullmatch(names[-1]):
            return f"the user's unit {names[-1]}" if names[0].startswith("user@") else str(names[-1])
    return None


def is_in_container(pid: int) -> bool:
    has_own_pids = os.readlink(f"/proc/{pid}/ns/pid") != os.readlink("/proc/self/ns/pid")
    return has_own_pids or any(map(_CONTAINER.search, _cgroups(pid)))


def share_a_container(pid: int, other: int) -> bool:
    try:
        return os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink(f"/proc/{other}/ns/mnt")
    except GONE:
        return False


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


def teed_to(pipe: str) -> str | None:
    """The file that a `tee` writes, if one reads this pipe."""
    for pid in pids():
        with contextlib.suppress(*GONE, PermissionError):
            if read_text(f"/proc/{pid}/comm") == "tee\n" and (files := dict(open_files(pid))).get("0") == pipe:
                return files.get("3")
    return None
