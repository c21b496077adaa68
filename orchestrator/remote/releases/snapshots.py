"""A worker's unit, or how it was started by hand, as it was before a run."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from orchestrator.remote import files
from orchestrator.remote.containers.keeping import KeptContainer
from orchestrator.remote.files import read_text
from orchestrator.remote.problems import Problem
from orchestrator.remote.process import by_hand
from orchestrator.remote.process.by_hand import HandStart
from orchestrator.remote.process.server import without_unit
from orchestrator.remote.releases import set_aside
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.releases.hand_starts import keep_hand_start, operators_container
from orchestrator.remote.systemd import units

FORMAT = 1


@dataclass
class KeptFile:
    data: bytes = b""
    mode: int = 0o644
    link: str | None = None


@dataclass
class Snapshot:
    enabled: bool
    files: dict[Path, KeptFile | None]
    """None for one that did not exist."""
    hand_start: HandStart | None = None
    container: KeptContainer | None = None
    """The operator's own."""


def remember(folder: WorkerFolder, run: str, drop_ins: list[str]) -> list[str]:
    """Keep the worker's set-up as it is before this run, and say what there is to stop: "unit", "by hand"."""
    server = without_unit(folder.ref)
    has_unit = units.read_unit(folder.unit) is not None or units.state(folder.unit).active == "active"
    # A resumed run must not overwrite the snapshot with its own work.
    if not folder.snapshot(run).exists():
        kept = {str(path): _stored_form(path) for path in (folder.unit_file, *map(Path, drop_ins))}
        snapshot = {"format": FORMAT, "enabled": units.state(folder.unit).enabled, "files": kept}
        if container := operators_container(folder):
            snapshot["container"] = asdict(container)
        elif server:
            snapshot["hand_start"] = asdict(by_hand.describe(server))
            keep_hand_start(folder, server)
        files.replace(folder.snapshot(run), json.dumps(snapshot).encode(), 0o600)
    is_also_by_hand = server or load(folder.snapshot(run)).container
    return [*(["unit"] if has_unit else []), *(["by hand"] if is_also_by_hand else [])]


def stop_by_hand(folder: WorkerFolder, run: str) -> None:
    """What stopping the unit, if there is one, has left."""
    if container := load(folder.snapshot(run)).container:
        container.stop(folder.unit, by_hand.end_behind_a_shell)
    by_hand.stop(folder.ref)


def _stored_form(path: Path) -> dict[str, object] | None:
    if path.is_symlink():
        return {"link": os.readlink(path)}
    if path.exists():
        return {"data": base64.b64encode(path.read_bytes()).decode(), "mode": path.stat().st_mode & 0o777}
    return None


def has_snapshot(folder: WorkerFolder, run: str) -> bool:
    return folder.snapshot(run).exists()


def load(path: Path) -> Snapshot:
    try:
        stored = json.loads(read_text(path))
        if stored["format"] != FORMAT:
            raise Problem(f"{path} has format {stored['format']}: upgrade dsv4ops")
        kept: dict[Path, KeptFile | None] = {}
        for name, file in stored["files"].items():
            if file and "link" in file:
                kept[Path(name)] = KeptFile(link=file["link"])
            else:
                kept[Path(name)] = file and KeptFile(base64.b64decode(file["data"]), file["mode"])
        hand_start = HandStart(**stored["hand_start"]) if "hand_start" in stored else None
        container = KeptContainer(**stored["container"]) if "container" in stored else None
        return Snapshot(stored["enabled"], kept, hand_start, container)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Problem(f"{path} is damaged, so what it ran before is not known") from None


def put_back(folder: WorkerFolder, run: str, pause: float = 0) -> bool:
    """Stop the worker, restore its unit's files, and say whether there is a unit to start.

    A server or a container that was started by hand is started here, once it has been down for `pause` seconds.
    """
    snapshot, service = load(folder.snapshot(run)), f"{folder.unit}.service"
    for path, kept in snapshot.files.items():
        if path.is_file() and not path.is_symlink() and not _is_as_kept(path, kept):
            set_aside.keep_unless_ours(folder, path, path.read_bytes())
    if units.state(folder.unit).active != "inactive":
        units.systemctl("stop", service)
    # A unit stopped between two crashes keeps its count of restarts, so its next start would look like a crash.
    with contextlib.suppress(Problem):
        units.systemctl("reset-failed", service)
    if not snapshot.enabled and units.state(folder.unit).enabled:
        units.systemctl("disable", service)
    for path, kept in snapshot.files.items():
        _restore(path, kept)
    units.systemctl("daemon-reload")
    time.sleep(pause)
    # It still runs if the run never got to stop it, or if an earlier try at this rollback started it.
    if snapshot.hand_start and not without_unit(folder.ref):
        by_hand.start(folder.ref, snapshot.hand_start, folder.spare_output)
    if snapshot.container:
        by_hand.last_output(folder.ref).unlink(missing_ok=True)
        snapshot.container.start()
    return units.read_unit(folder.unit) is not None


def _is_as_kept(path: Path, kept: KeptFile | None) -> bool:
    return kept is not None and path.exists() and path.read_bytes() == kept.data


def _restore(path: Path, kept: KeptFile | None) -> None:
    if kept is None:
        path.unlink(missing_ok=True)
    elif kept.link:
        path.unlink(missing_ok=True)
        path.symlink_to(kept.link)
    elif not _is_as_kept(path, kept):  # not written needlessly, since the disk may be full
        files.replace(path, kept.data, kept.mode)
