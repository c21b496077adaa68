"""What a unit says, and how its process is limited. A key is a subject, then a tab and the file that it stands in."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
from collections.abc import Iterable

from orchestrator.remote.files import read_text
from orchestrator.remote.masking import digest, mask, mask_directive, masked_env, masked_values
from orchestrator.remote.process import table
from orchestrator.remote.process.server import Server
from orchestrator.remote.process.start import Start
from orchestrator.remote.systemd import unitsyntax

WEIGHT_VERSION = "its weight version"
_NO_SETTING = re.compile(r"Description|Documentation|X-.*|(Unset)?Environment(File)?")
"""Environment variables are compared one by one."""
_LIMITS = ("open files", "address space", "locked memory", "data size", "stack size", "file size", "cpu time")
_OF_A_CONTAINER = (
    *("Memory", "MemorySwap", "MemoryReservation", "NanoCpus", "CpuQuota", "CpuShares", "CpusetCpus", "CpusetMems"),
    *("PidsLimit", "ShmSize", "IpcMode", "NetworkMode", "Privileged"),
)


def is_recorded(directive: str) -> bool:
    return not _NO_SETTING.fullmatch(directive)


def directives(paths: Iterable[str], salt: str, without: str = "") -> dict[str, str]:
    """Each with all its values, in order. Comments and layout do not count."""
    found: dict[str, list[str]] = {}
    for path in paths:
        for _, key, value in unitsyntax.directives(read_text(path)):
            if key != without and is_recorded(key):
                found.setdefault(f"{key}=\t{path}", []).append(_shown(key, value, salt))
    return {key: "; ".join(values) for key, values in found.items()}


def _shown(key: str, value: str, salt: str) -> str:
    """A command's program tells what it is about. Its arguments can hold a key anywhere."""
    words = unitsyntax.words(value) if key.startswith("Exec") else []
    if not words:
        return mask_directive(key, value, salt) if value else ""
    return " ".join([mask("", words[0], salt), *([digest(json.dumps(words[1:]), salt)] if words[1:] else [])])


def of_router(start: Start, salt: str) -> dict[str, str]:
    """It retitles itself, so only its files tell."""
    found = masked_env(start.env, salt)
    for flag in start.flags:
        values = " ".join(masked_values(flag.name, flag.values, salt)) or "on"
        found[flag.name] = f"{found[flag.name]}; {values}" if flag.name in found else values
    return {**found, "its Python": start.python or "", "its launch prefix": mask("", " ".join(start.prefix), salt)}


def of_process(server: Server, weight_version: str | None) -> dict[str, str]:
    """What renice, taskset, prlimit, `docker update` or a call to the server can change with no file to show for it."""
    limits = read_text(f"/proc/{server.pid}/limits")
    found = {
        **_placement(server.pid),
        "its working folder": server.cwd,
        **{f"its limit on {name}": limits.partition(f"Max {name}")[2].split()[0] for name in _LIMITS},
    }
    with contextlib.suppress(FileNotFoundError):
        shared = os.statvfs(f"/proc/{server.pid}/root/dev/shm")
        # By default it is half of the memory, which differs a little from boot to boot.
        found["the size of its /dev/shm"] = (
            f"about {2 ** round(math.log2(shared.f_blocks * shared.f_frsize or 1)) >> 20} MiB"
        )
    for pid in server.unit_pids:
        with contextlib.suppress(*table.GONE, IndexError):
            if (title := table.entries(pid, "cmdline")[0].strip()).startswith("sglang::"):
                title = re.sub(r":\d+$", "", title)  # a tokenizer worker's ends in its process id
                found.update({f"{name} in {title}": value for name, value in _placement(pid).items()})
    if weight_version is not None:
        found[WEIGHT_VERSION] = weight_version
    if container := server.container:
        config = container.host_config
        found.update({f"its container's {name}": str(config[name]) for name in _OF_A_CONTAINER if config.get(name)})
    return found


def _placement(pid: int) -> dict[str, str]:
    return {
        "its niceness": table.stat(pid)[16],
        "its scheduling policy": str(os.sched_getscheduler(pid)),
        "its list of CPUs": read_text(f"/proc/{pid}/status").partition("Cpus_allowed_list:")[2].split()[0],
    }
