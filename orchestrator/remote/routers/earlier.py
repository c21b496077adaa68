"""A router's files as they were before each `provision`, and putting them back."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.remote import files, store
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.unitstart import read_start
from orchestrator.remote.routers import sglang_router
from orchestrator.remote.routers.diffs import FileChange, file_change, secrets_of
from orchestrator.remote.routers.start import ROUTER
from orchestrator.remote.systemd import units, unitsyntax


@dataclass
class _BackedUpFile:
    data: str
    """In base64. For a link, what it led to."""
    link: str | None
    mode: int
    uid: int
    gid: int

    @property
    def text(self) -> str:
        return base64.b64decode(self.data).decode(errors="replace")


@dataclass
class _Record:
    had_unit: bool
    enabled: bool
    files: dict[str, _BackedUpFile | None]
    secrets: list[str] = field(repr=False)
    """To mask in a diff: only the script that was in use then tells that an argument is a key."""


@dataclass
class UndoPreview:
    number: int
    changes: list[FileChange]
    fingerprint: str
    removes_unit: bool
    missing: list[str]
    """Programs and scripts that the earlier unit runs, and that are gone."""


def _path(folder: str, number: int, suffix: str = "") -> Path:
    return Path(folder, "provisioned", f"{number:06}{suffix}.json")


def _numbers(folder: str, suffix: str) -> list[int]:
    names = (path.name for path in _path(folder, 0).parent.glob("*.json"))
    return [int(name[:6]) for name in names if re.fullmatch(rf"\d{{6}}{suffix}\.json", name)]


def last_number(folder: str) -> int:
    """Of any record, undone or not."""
    return max(_numbers(folder, ".*"), default=0)


def _as_it_is(name: str) -> _BackedUpFile | None:
    path = Path(name)
    if not os.path.lexists(path):
        return None
    data = base64.b64encode(path.read_bytes() if path.is_file() else b"").decode()
    status = path.lstat()
    link = os.readlink(path) if path.is_symlink() else None
    return _BackedUpFile(data, link, status.st_mode & 0o7777, status.st_uid, status.st_gid)


def fingerprint(paths: Iterable[str]) -> str:
    return hashlib.sha256(repr([(path, _as_it_is(path)) for path in sorted(paths)]).encode()).hexdigest()


def _secrets(name: str) -> list[str]:
    unit = sglang_router.own_unit(name)
    return sorted(secrets_of(read_start(ROUTER, name, unit))) if unit else []


def _save(path: Path, unit: str, paths: Iterable[str]) -> None:
    kept = {each: _as_it_is(each) for each in paths}
    record = _Record(units.read_unit(unit) is not None, units.state(unit).enabled, kept, _secrets(unit))
    files.replace(path, json.dumps({"format": 1, **dataclasses.asdict(record)}).encode(), 0o600)


def _load(path: Path) -> _Record:
    try:
        written = json.loads(files.read_text(path))
        if written["format"] != 1:
            raise Problem(f"{path} has format {written['format']}: upgrade dsv4ops")
        kept = {name: _BackedUpFile(**each) if each else None for name, each in written["files"].items()}
        return _Record(written["had_unit"], written["enabled"], kept, written["secrets"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Problem(f"{path} is damaged, so the files that it kept cannot be put back") from None


def _require_as_shown(fence: store.Fence, paths: Iterable[str], shown: str) -> None:
    if not fence.holds():
        raise Problem("the fleet's lock was broken or lost, so nothing was changed")
    if fingerprint(paths) != shown:
        raise Problem("the router's files changed after the diff was made, so they were left alone: run it again")


def keep(fence: store.Fence, unit: str, number: int | None, paths: list[str], shown: str) -> None:
    """`shown` is the fingerprint of the files that were diffed. There is no number if none of them is to change."""
    _require_as_shown(fence, paths, shown)
    if number is not None:
        _save(_path(fence.folder, number), unit, paths)


def preview_undo(folder: str, unit: str) -> UndoPreview | None:
    """None if there is nothing to undo."""
    number = max(_numbers(folder, ""), default=None)
    if number is None:
        return None
    record = _load(_path(folder, number))
    secrets = [*record.secrets, *_secrets(unit)]
    changes = []
    for path, kept in record.files.items():
        now = _as_it_is(path)
        if now != kept:
            changes.append(file_change(path, now.text if now else None, kept.text if kept else None, secrets))
    return UndoPreview(number, changes, fingerprint(record.files), not record.had_unit, _missing(record))


def _missing(record: _Record) -> list[str]:
    kept = list(filter(None, record.files.values()))
    commands = [value for each in kept for _, key, value in unitsyntax.directives(each.text) if key == "ExecStart"]
    programs = unitsyntax.words("".join(commands[-1:]).lstrip("@-:+!"))[:2]
    needed = [word for word in (*programs, *(each.link or "" for each in kept)) if re.fullmatch(r"/[\w/.+-]+", word)]
    return [path for path in needed if not os.path.exists(path)]


def put_back(fence: store.Fence, unit: str, number: int, shown: str) -> None:
    path = _path(fence.folder, number)
    record = _load(path)
    _require_as_shown(fence, record.files, shown)
    # They may have been edited since. A second try must not overwrite them with its own half-done work.
    replaced = _path(fence.folder, number, ".replaced")
    if not replaced.exists():
        _save(replaced, unit, record.files)

    if not record.enabled and units.state(unit).enabled:
        units.systemctl("disable", f"{unit}.service")
    for name, kept in record.files.items():
        _restore(Path(name), kept)
    sglang_router.keep_holding(unit)
    units.systemctl("daemon-reload")
    path.rename(_path(fence.folder, number, ".undone"))


def _restore(path: Path, kept: _BackedUpFile | None) -> None:
    if kept is None:
        path.unlink(missing_ok=True)
        return
    if kept.link:
        path.unlink(missing_ok=True)
        path.parent.mkdir(exist_ok=True)
        path.symlink_to(kept.link)
    else:
        files.replace(path, base64.b64decode(kept.data), kept.mode)
    os.lchown(path, kept.uid, kept.gid)
