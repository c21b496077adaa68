"""Reading sets of files, to compare them with the record or to make one."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from orchestrator.remote.closure import differences
from orchestrator.remote.closure.differences import ClosureDifference
from orchestrator.remote.closure.filesets import FileSet
from orchestrator.remote.closure.fingerprints import Hasher, digest_of
from orchestrator.remote.closure.loadable import InstalledPackages
from orchestrator.remote.process.server import Server
from orchestrator.remote.releases import bytecode

Entries = dict[str, Any]
"""What the record has of one set: `files` by path, the digests of trusted `bytecode`, and the `time`."""


@dataclass
class ScanOrder:
    recorded: dict[str, Entries]
    """By key."""
    compares: bool
    takes: str
    """Which sets get new entries: none, missing or all."""
    is_deep: bool = False
    origins: dict[str, str] = field(default_factory=dict)
    """In a container: for "/" its image, and for each mount its source. One path holds other files with others."""

    def key_of(self, files: FileSet) -> str:
        path = PurePosixPath(files.name if os.path.isabs(files.name) else "/")
        holders = [place for place in self.origins if path.is_relative_to(place)]
        is_fetched = files.kind == "model" and not os.path.isabs(files.name)
        origin = self.origins[max(holders, key=len)] if holders and not is_fetched else ""
        return "\t".join((files.kind, files.name, origin))


@dataclass
class ScanResult:
    keys: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)
    """Those of the keys that are not in the record, and have no file."""
    taken: dict[str, Entries] = field(default_factory=dict)
    differences: list[ClosureDifference] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    """Files that are as recorded, and may have been otherwise when the server started."""
    unapplied: list[str] = field(default_factory=list)
    """Files that differ from the record, and have done so only since the server started."""
    only_sampled: int = 0
    unread: list[str] = field(default_factory=list)
    """Models whose files were not found, or are closed to root, as on NFS with root_squash."""
    packages: InstalledPackages | None = None


def scan(server: Server, sets: Iterable[FileSet], order: ScanOrder, result: ScanResult) -> None:
    for files in sets:
        key = order.key_of(files)
        if key in result.keys:
            continue
        result.keys.append(key)
        recorded = order.recorded.get(key)
        is_taken = order.takes == "all" or (order.takes == "missing" and recorded is None)
        if not (is_taken or order.compares):
            continue
        paths = files.paths()
        if recorded is None and not any(map(os.path.exists, paths)):
            result.empty.append(key)
        trusted = _trusted_bytecode(server, files, paths, recorded, result) if is_taken or recorded else {}
        paths = [] if files.has_manifest else paths
        if order.compares and recorded:
            _compare(server, files, paths, recorded, Hasher(order.is_deep and not is_taken), result)
        if is_taken:
            result.taken[key] = {"files": _take(paths, recorded, order.is_deep), "bytecode": trusted}


def _take(paths: list[str], earlier: Entries | None, is_deep: bool) -> dict[str, list[Any]]:
    """A whole hash took minutes, so it is kept for as long as nothing shows that its file was written."""
    hasher, known = Hasher(is_deep), earlier["files"] if earlier else {}
    taken = {}
    for path in paths:
        stored = known.get(path)
        if not (stored and stored[-1] and not is_deep and Hasher(False, 0).compare(path, stored) == "same"):
            stored = hasher.take(path)
        if stored:
            taken[path] = stored
    return taken


def _compare(
    server: Server, files: FileSet, paths: list[str], recorded: Entries, hasher: Hasher, result: ScanResult
) -> None:
    known = recorded["files"]
    states: dict[str, str] = {path: hasher.compare(path, stored) for path, stored in known.items()}
    added = (path for path in paths if path not in known and files.is_loaded(path, known))
    states.update(dict.fromkeys(filter(os.path.isfile, added), "added"))
    changes = {path: state for path, state in states.items() if state not in ("same", "restored", "sampled")}
    result.differences += differences.of_files(files, changes)
    result.only_sampled += sum(state == "sampled" for state in states.values())
    if files.kind != "library":
        result.unapplied += [path for path in changes if _changed_after(path, server.started)]
    if recorded["time"] < server.started:
        restored = (path for path, state in states.items() if state == "restored")
        result.stale += [path for path in restored if _changed_after(path, server.started)]


def _changed_after(path: str, moment: float) -> bool:
    """For a file that is gone, its folder tells."""
    present = next(each for each in (path, *map(str, PurePosixPath(path).parents)) if os.path.exists(each))
    return os.stat(present).st_ctime > moment + 1


def _trusted_bytecode(
    server: Server, files: FileSet, paths: list[str], recorded: Entries | None, result: ScanResult
) -> dict[str, str]:
    """Python writes bytecode as it runs, so a new file is no change unless its source would not give it.

    Compiling a whole runtime takes minutes. So only SGLang's own is compiled when a set is first recorded.
    """
    if files.compiled_as is None:
        return {}
    sources = {files.compiled_as(path): path for path in paths if path.endswith(".py")}
    digests = {compiled: digest for compiled in sources if (digest := digest_of(compiled))}
    if recorded is None and files.kind != "sglang":
        return digests
    known = recorded["bytecode"] if recorded else {}
    doubtful = [path for path, digest in digests.items() if digest not in (known.get(path), files.sealed.get(path))]
    for path in bytecode.not_from_source(server, [(path, sources[path]) for path in doubtful]):
        del digests[path]
        kind = "bytecode" if files.kind == "sglang" else "runtime"
        result.differences.append(ClosureDifference(kind, path, "miscompiled", source=sources[path]))
    return {path: digest for path, digest in digests.items() if files.sealed.get(path) != digest}
