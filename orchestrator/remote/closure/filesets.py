"""Files that belong together, such as those of one folder of packages or of one model."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.remote.problems import Problem
from orchestrator.remote.releases.checkout import is_litter

SetKind = Literal["sglang", "runtime", "hook", "library", "model", "file"]
_WRITTEN_AT_RUN_TIME = (".lock", ".pid", ".tmp", ".out", ".jsonl", ".swo")
_MOST_FILES = 500_000


@dataclass
class FileSet:
    kind: SetKind
    name: str
    """Its folder or its file, as the server names it; or words, for files that lie apart."""
    list_files: Callable[[], Iterable[str]]
    is_loaded: Callable[[str, Collection[str]], bool] = lambda path, recorded: True
    """Whether a new file counts. Programs and people add many that nothing loads."""
    compiled_as: Callable[[str], str] | None = None
    """Where Python keeps the bytecode of a source."""
    has_manifest: bool = False
    """The manifest of a release then stands for its files, and only its bytecode is left to look at."""
    sealed: dict[str, str] = field(default_factory=dict)
    """The digests of bytecode that is known to come from its source."""

    def paths(self) -> list[str]:
        found = []
        for path in self.list_files():
            found.append(path)
            if len(found) > _MOST_FILES:
                raise Problem(f"{self.name} holds more than {_MOST_FILES:,} files, which is too many to compare")
        return sorted(set(found))


def entries_of(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__pycache__"]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def is_kept(name: str) -> bool:
    """Outside __pycache__, bytecode is a module like any other."""
    return name.endswith(".pyc") or not (is_litter(name) or name.endswith(_WRITTEN_AT_RUN_TIME))


def walk(top: str, without: Collection[str] = ()) -> Iterator[str]:
    """Every file below, also through links. `without` are names in `top` itself."""
    pending, seen = [entry for entry in entries_of(top) if entry.name not in without], {os.path.realpath(top)}
    while pending:
        entry = pending.pop()
        if entry.is_dir(follow_symlinks=False):
            pending += entries_of(entry.path)
        elif not entry.is_symlink() or os.path.isfile(entry):
            if is_kept(entry.name):
                yield entry.path
        elif os.path.isdir(entry) and (target := os.path.realpath(entry)) not in seen:
            seen.add(target)
            pending += entries_of(entry.path)


def single(kind: SetKind, path: str) -> FileSet:
    return FileSet(kind, path, lambda: [path])
