"""How things now differ from the record, told so that an upgrade of 10,000 files is one line."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from orchestrator.remote.closure import loadable
from orchestrator.remote.closure.filesets import FileSet
from orchestrator.remote.files import read_text

DEFECTS = ("miscompiled", "truncated", "closed")
"""These are wrong whatever the record says, and cannot be accepted."""
_MOST_NAMED = 8


@dataclass
class ClosureDifference:
    kind: str
    """Of a file: the kind of its set, or hook, package or bytecode. Of a setting: unit, process or host."""
    subject: str
    change: str
    """added, or a `FileState`. For a whole set: new or gone. Or one of `DEFECTS`."""
    before: str | None = None
    after: str | None = None
    source: str = ""
    files: list[str] = field(default_factory=list)
    """The first few, if the subject is a folder."""
    count: int = 1


def of_settings(kind: str, recorded: Mapping[str, str], now: Mapping[str, str]) -> Iterator[ClosureDifference]:
    """A key is a subject, then a tab and the file that it stands in."""
    for key in sorted({*recorded, *now}):
        before, after = recorded.get(key), now.get(key)
        if before != after:
            subject, _, source = key.partition("\t")
            change = "added" if before is None else "removed" if after is None else "changed"
            yield ClosureDifference(kind, subject, change, before, after, source)


def of_files(files: FileSet, changes: Mapping[str, str]) -> Iterator[ClosureDifference]:
    """`changes` has the state of each file that differs."""
    changes = dict(changes)
    if files.kind == "runtime":
        for path in [path for path in changes if loadable.is_hook(path)]:
            yield ClosureDifference("hook", path, changes.pop(path))
        yield from _of_packages(files.name, changes)
    groups: dict[tuple[str, str], list[str]] = {}
    for path, change in changes.items():
        groups.setdefault((_group_of(files, path), change), []).append(path)
    for (group, change), paths in groups.items():
        if len(paths) <= 2:
            yield from (ClosureDifference(files.kind, path, change) for path in paths)
        else:
            names = [os.path.relpath(path, group) for path in paths[:_MOST_NAMED]]
            yield ClosureDifference(files.kind, group, change, files=names, count=len(paths))


def _group_of(files: FileSet, path: str) -> str:
    top, slash, _ = path.removeprefix(files.name + "/").partition("/")
    return f"{files.name}/{top}" if top and slash else os.path.dirname(path)


def _of_packages(folder: str, changes: dict[str, str]) -> Iterator[ClosureDifference]:
    """Takes the files that came and went with them out of `changes`."""
    versions: dict[str, dict[str, str]] = {}
    explained: set[str] = set()
    for path, change in changes.items():
        package = loadable.package_in(path) if path.endswith(("/METADATA", "/PKG-INFO")) else None
        metadata = os.path.dirname(path)
        if package and change in ("added", "removed") and os.path.dirname(metadata) == folder:
            versions.setdefault(package[0], {})[change] = package[1]
            explained |= {os.path.basename(metadata), package[0].replace("-", "_"), *_tops_of(metadata)}
    for path in [path for path in changes if path.removeprefix(folder + "/").partition("/")[0] in explained]:
        del changes[path]
    for name, version in sorted(versions.items()):
        change = "changed" if len(version) == 2 else next(iter(version))
        yield ClosureDifference("package", name, change, version.get("removed"), version.get("added"), folder)


def _tops_of(metadata: str) -> set[str]:
    listing = f"{metadata}/RECORD"
    lines = read_text(listing).splitlines() if os.path.isfile(listing) else []
    return {line.partition(",")[0].partition("/")[0] for line in lines}
