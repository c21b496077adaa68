"""Whether a worker's earlier unit would still start, and repairing what can be repaired before it is needed."""

from __future__ import annotations

import glob
import os
import pwd
import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.remote.containers import options, owners
from orchestrator.remote.containers.container import Container
from orchestrator.remote.containers.image import Image
from orchestrator.remote.layout import is_in_a_cache, is_in_a_release, release_folder
from orchestrator.remote.problems import Problem
from orchestrator.remote.process import by_hand, table
from orchestrator.remote.process.flags import Flag, server_arguments, split_flags
from orchestrator.remote.process.server import Server, find_server, without_unit
from orchestrator.remote.process.shellsyntax import UNKNOWN
from orchestrator.remote.process.start import SERVER, Program
from orchestrator.remote.process.unitstart import read_start
from orchestrator.remote.releases import install, snapshots
from orchestrator.remote.releases.code import RELEASE_VARIABLE, compare, read_manifest
from orchestrator.remote.releases.deploy import WorkerFolder, runtime_in_command
from orchestrator.remote.systemd import units

_IDLES = re.compile(r"(\S+ )?(\S*sh -c )?(\S*/)?((ba|z|da)?sh( -\w+)?|sleep \S+|tail -f /dev/null)")
"""The command of a container that only waits for someone to work in it. The first word may be an entry point."""


def obstacles(folder: WorkerFolder, run: str | None, edited: list[str] | None) -> list[str]:
    """What `go_back` could not get past. With no run, it is the present unit that would be gone back to.

    `edited` are files of its release that it is known to have run with, though they differ from the manifest.
    If that is not known, only a missing file counts.
    """
    unit, of_a_container = _unit(folder, run), list(_of_the_operators_container(folder, run))
    if run is None and units.is_masked(folder.unit):
        return ["its unit is masked"]
    if unit is None:
        gone = [f"{what} {path} is gone" for what, path in _paths_by_hand(folder, run) if _is_gone(path)]
        return [*of_a_container, *gone]
    if unit.path.startswith(units.TRANSIENT_FOLDER):
        return ["its unit is a transient one, which systemd forgets as soon as it is stopped"]
    found = [*of_a_container, *(f"{what} {path} is gone" for path, what in missing(folder, unit).items())]
    if (runtime := runtime_in_command(units.command(folder.unit, unit))) and not runtime.find():
        found.append(f"the image {runtime.image} is gone")
    release = _release(unit)
    if release and (why := _damage(folder, release, edited)) and not install.can_rebuild(folder.root, release):
        found.append(why)
    return found


def missing(folder: WorkerFolder, unit: units.Unit, program: Program = SERVER) -> dict[str, str]:
    """What a start of this unit needs and would not find, by path."""
    return {path: what for what, path in _paths(folder, unit, program) if _is_gone(path)}


def _of_the_operators_container(folder: WorkerFolder, run: str | None) -> Iterator[str]:
    if run:
        kept = snapshots.load(folder.snapshot(run)).container
        container = kept and kept.find()
        if kept and kept.was_up and not (container or kept.has_unit):
            yield f"the container {kept.name} is gone"
    else:
        server = find_server(folder.ref)
        container = server.container if server and server.container and not server.container.is_ours else None
        if server and container:
            yield from _of_its_start(server, container)
    if not container:
        return
    for mount in container.mounts:
        if mount["Type"] == "bind" and not os.path.exists(mount["Source"]):
            yield f"{mount['Source']}, which its container mounts, is gone"


def _of_its_start(server: Server, container: Container) -> Iterator[str]:
    is_descendant = container.pid in (server.pid, *table.ancestors(server.pid))
    if _IDLES.fullmatch(" ".join(container.command)) or not is_descendant:
        yield f"its server was started in the container {container.name} by hand, and would not start with it"
    now = Image.named(container.engine, container.reference) if server.has_unit else None
    if now and now.id != container.image_id:
        yield f"{container.reference} now names another image, which its unit would start"


def damage(folder: WorkerFolder, edited: list[str] | None) -> str | None:
    """To the release that its present unit names."""
    release = _release(_unit(folder, None))
    return _damage(folder, release, edited) if release else None


def go_back(folder: WorkerFolder, run: str, edited: list[str] | None, pause: float = 0) -> bool:
    """Repair, stop the worker, and restore its unit. Says whether there is a unit to start."""
    if unit := _unit(folder, run):
        _repair(folder, unit, edited)
    return snapshots.put_back(folder, run, pause)


def _repair(folder: WorkerFolder, unit: units.Unit, edited: list[str] | None) -> None:
    release = _release(unit)
    if release and _damage(folder, release, edited) and install.can_rebuild(folder.root, release):
        command = units.command(folder.unit, unit)
        runtime = runtime_in_command(command)
        python = command[command.index("sglang.launch_server") - 2] if runtime else None
        install.rebuild(folder.root, release, python or read_start(SERVER, folder.unit, unit).python or "", runtime)
    cache = _directive(unit, "WorkingDirectory").lstrip("-")
    if _is_our_cache(folder, cache) and not os.path.isdir(cache):
        account = pwd.getpwnam(_directive(unit, "User") or "root")
        os.makedirs(cache, exist_ok=True)  # the other worker of this box may be making it too
        os.chown(cache, account.pw_uid, account.pw_gid)


def _unit(folder: WorkerFolder, run: str | None) -> units.Unit | None:
    """As it would be with the snapshot of this run put back."""
    if run is None:
        return units.read_unit(folder.unit)
    ours = folder.unit_file
    kept = snapshots.load(folder.snapshot(run)).files.get(ours)
    if kept and not kept.link:
        return units.parse_unit(folder.unit, str(ours), kept.data)
    if kept and kept.link:
        path = ours.parent / kept.link
        if not path.exists():
            raise Problem(f"its earlier unit {path} is gone")
        return units.parse_unit(folder.unit, str(ours), path.read_bytes())
    hidden = [path for path in units.unit_files(folder.unit) if path != str(ours)]
    return units.parse_unit(folder.unit, hidden[0], Path(hidden[0]).read_bytes()) if hidden else None


def _directive(unit: units.Unit, key: str) -> str:
    return unit.service[key].value if key in unit.service else ""


def _release(unit: units.Unit | None) -> str | None:
    return unit.env[RELEASE_VARIABLE].value if unit and RELEASE_VARIABLE in unit.env else None


def _paths(folder: WorkerFolder, unit: units.Unit, program: Program) -> Iterator[tuple[str, str]]:
    """What a start needs. Of two names for one path, the later is the better."""
    if not _is_our_cache(folder, working_folder := _directive(unit, "WorkingDirectory")):
        yield "the working folder", working_folder
    for path in unit.missing_env_files:
        yield "the environment file", path
    if owners.starts_a_container(folder.unit, unit):  # the paths in its command are the container's
        runtime = runtime_in_command(units.command(folder.unit, unit))
        sources = [mount[0] for mount in map(options.mount_of, runtime.options if runtime else ()) if mount]
        for source in sources:
            if not (is_in_a_release(folder.root, source) or is_in_a_cache(folder.root, source)):
                yield "the mounted", source
        return
    start = read_start(program, folder.unit, unit)
    for script in start.scripts:
        yield "the script", script
    yield "the runtime", start.python or ""
    for executable in units.command(folder.unit, unit)[:1]:
        yield "the program", executable
    yield from _named_files(start.flags)


def _paths_by_hand(folder: WorkerFolder, run: str | None) -> Iterator[tuple[str, str]]:
    if run:
        launch = snapshots.load(folder.snapshot(run)).hand_start
    else:
        server = without_unit(folder.ref)
        launch = by_hand.describe(server) if server and not server.container else None
    if launch:
        yield "the working folder", launch.cwd
        yield "the runtime", launch.python
        yield from _named_files(split_flags(server_arguments(launch.words) or []))


def _named_files(flags: list[Flag]) -> Iterator[tuple[str, str]]:
    for flag in flags:
        if flag.name in ("--model-path", "--model", "--config") and flag.values:
            yield f"the {flag.name}", flag.values[0]


def _is_gone(path: str) -> bool:
    """Only a plain absolute path can be judged. One that starts with a dash is optional."""
    is_plain = path.startswith("/") and not set(path) & {*"$%`", UNKNOWN}
    return is_plain and not glob.glob(path) and not os.path.exists(path)


def _is_our_cache(folder: WorkerFolder, path: str) -> bool:
    return is_in_a_cache(folder.root, path)


def _damage(folder: WorkerFolder, release: str, edited: list[str] | None) -> str | None:
    """Without its release a worker still starts, on whatever SGLang its runtime has."""
    top = Path(release_folder(folder.root, release))
    try:
        differences, _ = compare(top, read_manifest(top)["files"], top)
    except Problem as problem:
        return str(problem)
    for difference in differences:
        if difference.kind == "missing" or (edited is not None and difference.path not in edited):
            return f"{top / difference.path} is {difference.kind}"
    return None
