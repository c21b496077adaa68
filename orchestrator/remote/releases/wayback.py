"""Whether a worker's earlier unit would still start, and repairing what can be repaired before it is needed."""

from __future__ import annotations

import glob
import os
import pwd
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.remote.files import read_text
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.flags import server_arguments, split_flags
from orchestrator.remote.releases import install, snapshots
from orchestrator.remote.releases.code import RELEASE_VARIABLE, compare, read_manifest
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.systemd import units, unitsyntax


@dataclass
class _Needs:
    """What a unit's text says that its start needs."""

    command: list[str] = field(default_factory=list)
    working_folder: str = ""
    user: str = "root"
    env_files: list[str] = field(default_factory=list)

    @property
    def release(self) -> str | None:
        texts = [read_text(path) for path in self.env_files if os.path.isfile(path)]
        return unitsyntax.env_file("\n".join(texts)).get(RELEASE_VARIABLE)


def obstacles(folder: WorkerFolder, run: str | None, edited: list[str] | None) -> list[str]:
    """What `go_back` could not get past. With no run, it is the present unit that would be gone back to.

    `edited` are files of its release that it is known to have run with, though they differ from the manifest.
    If that is not known, only a missing file counts.
    """
    needs = _read(folder, run)
    found = [f"{what} {path} is gone" for what, path in _paths(folder, needs) if _is_gone(path)]
    release = needs.release
    if release and (why := _damage(folder, release, edited)) and not install.can_rebuild(folder.root, release):
        found.append(why)
    return found


def damage(folder: WorkerFolder, edited: list[str] | None) -> str | None:
    """To the release that its present unit names."""
    release = _read(folder, None).release
    return _damage(folder, release, edited) if release else None


def go_back(folder: WorkerFolder, run: str, edited: list[str] | None) -> bool:
    """Repair, stop the worker, and restore its unit. Says whether there is a unit to start."""
    needs = _read(folder, run)
    release = needs.release
    if release and _damage(folder, release, edited) and install.can_rebuild(folder.root, release):
        install.rebuild(folder.root, release, needs.command[0])
    cache = needs.working_folder.lstrip("-")
    if _is_our_cache(folder, cache) and not os.path.isdir(cache):
        account = pwd.getpwnam(needs.user)
        os.makedirs(cache, exist_ok=True)  # the other worker of this box may be making it too
        os.chown(cache, account.pw_uid, account.pw_gid)
    return snapshots.put_back(folder, run)


def _read(folder: WorkerFolder, run: str | None) -> _Needs:
    needs = _Needs()
    for section, key, value in unitsyntax.directives(_unit_text(folder, run)):
        if section != "Service":
            continue
        if key == "ExecStart":
            needs.command = unitsyntax.words(value.lstrip("@-:+!"))
        elif key == "WorkingDirectory":
            needs.working_folder = value
        elif key == "User":
            needs.user = value
        elif key == "EnvironmentFile":
            needs.env_files = [*needs.env_files, value] if value else []
    return needs


def _unit_text(folder: WorkerFolder, run: str | None) -> str:
    """Empty if there was no unit in the folder where ours goes."""
    path = folder.unit_file
    if run is not None:
        kept = snapshots.load(folder.snapshot(run)).files.get(path)
        if kept is None or not kept.link:
            return kept.data.decode(errors="replace") if kept else ""
        path = path.parent / kept.link
        if not path.exists():
            raise Problem(f"its earlier unit {path} is gone")
    return read_text(path) if path.exists() else ""


def _paths(folder: WorkerFolder, needs: _Needs) -> Iterator[tuple[str, str]]:
    if not _is_our_cache(folder, needs.working_folder):
        yield "the working folder", needs.working_folder
    for path in needs.env_files:
        yield "the environment file", path
    if needs.command:
        yield "the program", needs.command[0]
    if len(needs.command) > 1 and os.path.basename(needs.command[0]) in ("sh", "bash"):
        yield "the script", needs.command[1]
    for words in units.shell_commands(needs.command):
        arguments = server_arguments(words)
        if arguments is None:
            continue
        if "-m" in words[2:] or (words is not needs.command and "-m" in words[1:]):
            yield "the runtime", words[words.index("-m") - 1]
        for flag in split_flags(arguments):
            if flag.name in ("--model-path", "--config") and flag.values:
                yield f"the {flag.name}", flag.values[0]


def _is_gone(path: str) -> bool:
    """Only a plain absolute path can be judged. One that starts with a dash is optional."""
    return path.startswith("/") and not set(path) & set("$%`") and not glob.glob(path) and not os.path.exists(path)


def _is_our_cache(folder: WorkerFolder, path: str) -> bool:
    return path.startswith(f"{folder.root}/cache/")


def _damage(folder: WorkerFolder, release: str, edited: list[str] | None) -> str | None:
    """Without its release a worker still starts, on whatever SGLang its runtime has."""
    top = Path(folder.root, "releases", release)
    try:
        differences, _ = compare(top, read_manifest(top)["files"], top)
    except Problem as problem:
        return str(problem)
    for difference in differences:
        if difference.kind == "missing" or (edited is not None and difference.path not in edited):
            return f"{top / difference.path} is {difference.kind}"
    return None
