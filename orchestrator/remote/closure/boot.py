"""Whether a worker or a router would start again after a reboot."""

from __future__ import annotations

import contextlib
import os
import pwd
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.remote.files import read_text
from orchestrator.remote.process.server import Server
from orchestrator.remote.process.start import Program
from orchestrator.remote.releases import wayback
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.systemd import units, unitsyntax

_MUST_SUCCEED = ("ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost")
_LEAST_FREE = 8 << 20
_MUST_EXIST = ("Requires", "Requisite", "BindsTo")


@dataclass
class Boot:
    is_enabled: bool
    """Whether anything starts it at a boot."""
    is_masked: bool = False
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why a start would fail, by the path or the name that each is about."""


def describe(folder: WorkerFolder, program: Program, unit: units.Unit | None, server: Server | None) -> Boot:
    name = folder.unit
    if units.is_masked(name):
        return Boot(is_enabled=False, is_masked=True)
    if unit:
        is_lasting = not unit.path.startswith("/run/") or "/generator" in unit.path
        obstacles = [*_obstacles(folder, program, unit), *(_full_disks(folder, server) if server else ())]
        return Boot(is_lasting and _is_wanted(name), obstacles=dict(obstacles))
    if server and server.has_unit:
        return Boot(is_enabled=True, obstacles={name: f"the file of the unit {name} is gone"})
    container = server.container if server else None
    return Boot(container is not None and container.restart_policy in ("always", "unless-stopped"))


def _is_wanted(name: str) -> bool:
    """What wants it must itself come up at a boot."""
    wanting = units.wanted_by(name)
    if {"multi-user.target", "default.target"} & set(wanting):
        return True
    wanting += units.systemctl("show", "--value", "-p", "WantedBy,RequiredBy", f"{name}.service").split()
    others = [each for each in wanting if each not in ("multi-user.target", "default.target")]
    return bool(others) and "active" in units.systemctl("show", "--value", "-p", "ActiveState", "--", *others).split()


def _obstacles(folder: WorkerFolder, program: Program, unit: units.Unit) -> Iterator[tuple[str, str]]:
    for path, what in wayback.missing(folder, unit, program).items():
        yield path, f"{what} {path} is gone"
    given = _directives(unit)
    for path in given.get("WorkingDirectory", [])[-1:]:
        if _is_plain(path) and not os.path.isdir(path):
            yield path, f"the working folder {path} is gone"
    if "DynamicUser" not in given:
        for user in given.get("User", [])[-1:]:
            if not (user.isdigit() or "%" in user or _exists(user)):
                yield user, f"there is no user {user}"
    if not {"RootDirectory", "RootImage"} & given.keys():
        for key in _MUST_SUCCEED:
            for path in (word for line in given.get(key, []) for word in unitsyntax.words(line.lstrip("@:+!"))[:1]):
                if _is_plain(path) and not os.access(path, os.X_OK):
                    yield path, f"the program {path} " + ("is not executable" if os.path.exists(path) else "is gone")
                elif os.path.basename(path) == "false" and not path.startswith("-"):
                    yield path, f"its {key}= always fails"
    for needed in (word for key in _MUST_EXIST for line in given.get(key, []) for word in line.split()):
        if "%" not in needed and (state := _load_state(needed)) != "loaded":
            yield needed, f"it needs the unit {needed}, which is {state}"
    conditions = [f"{key}={value}" for key in given if key.startswith(("Condition", "Assert")) for value in given[key]]
    if conditions and not _are_met(conditions):
        yield "conditions", f"its conditions are not met: {', '.join(conditions)}"


def _full_disks(folder: WorkerFolder, server: Server) -> Iterator[tuple[str, str]]:
    """A start that cannot get shared memory dies of a bus error, and says nothing of why."""
    own = {path: f"/proc/{server.pid}/root{path}" for path in ("/dev/shm", server.env.get("TMPDIR", "/tmp"))}
    for name, path in {**own, f"{folder.root}/cache": f"{folder.root}/cache"}.items():
        with contextlib.suppress(FileNotFoundError, PermissionError):
            usage = shutil.disk_usage(path)
            if usage.total and usage.free < _LEAST_FREE:
                yield name, f"{name} has only {usage.free >> 20} MiB free"


def _directives(unit: units.Unit) -> dict[str, list[str]]:
    given: dict[str, list[str]] = {}
    for path in (unit.path, *(drop_in.path for drop_in in unit.drop_ins)):
        for _, key, value in unitsyntax.directives(read_text(path)):
            given[key] = [*given.get(key, []), value] if value else []
    return given


def _is_plain(path: str) -> bool:
    return path.startswith("/") and not set(path) & set("%$")


def _exists(user: str) -> bool:
    try:
        return bool(pwd.getpwnam(user))
    except KeyError:
        return False


def _load_state(name: str) -> str:
    return units.systemctl("show", "--value", "-p", "LoadState", "--", name).strip()


def _are_met(conditions: list[str]) -> bool:
    if any("%" in condition for condition in conditions):  # only the unit itself can fill those in
        return True
    asked = subprocess.run(["systemd-analyze", "condition", *conditions], capture_output=True, text=True)
    return not (asked.returncode and " failed" in asked.stdout + asked.stderr)
