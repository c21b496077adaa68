"""The SGLang that a server runs, as a base and the changes on top of it, for `adopt` to make a stack of."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import zipfile
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote.releases.checkout import Repository, dumps_among, is_litter, package_files, repository_of
from orchestrator.remote.releases.code import Location, is_pips, pip_record
from orchestrator.remote.releases.staging import file_sha256

VERSION_FILE = "sglang/_version.py"
_Files = dict[str, tuple[bytes, bool]]
"""By installed path: the contents, and whether it is executable."""


@dataclass
class SentFile:
    data: str
    """In base64."""
    executable: bool

    @property
    def contents(self) -> bytes:
        return base64.b64decode(self.data)


@dataclass
class Revision:
    commit: str | None
    """None for what was edited in place."""
    message: str
    files: dict[str, SentFile | None]
    """None for one that it deletes."""


@dataclass
class SourceTree:
    """Each digest is a SHA-256, by installed path."""

    running: dict[str, str]
    base: dict[str, str]
    revisions: list[Revision]
    left_out: list[str]


def source_tree(location: Location) -> SourceTree:
    on_disk, left_out = _without_dumps(location)
    running = {name: file_sha256(path) for name, path in on_disk.items()}
    if repository := repository_of(location.package):
        base = {name: hashlib.sha256(data).hexdigest() for name, (data, _) in _checkout_base(repository).items()}
        revisions = [*commits(repository), edits(on_disk, repository.uncommitted.keys() - left_out)]
    elif location.installed and is_pips(location):
        recorded = pip_record(Path(location.installed))
        base = {name: entry["sha256"] for name, entry in recorded.items() if not is_litter(name)}
        revisions = [edits(on_disk, [name for name in {*base, *running} if base.get(name) != running.get(name)])]
    else:
        base, revisions = running, []
    return SourceTree(running, base, [revision for revision in revisions if revision.files], left_out)


def _without_dumps(location: Location) -> tuple[dict[str, Path], list[str]]:
    """With no record of what belongs there, all is taken."""
    on_disk = package_files(location.package)
    known: Container[str] = on_disk
    if repository := repository_of(location.package):
        known = repository.blobs("HEAD")
    elif location.installed and is_pips(location):
        known = pip_record(Path(location.installed))
    dumps = dumps_among(on_disk, known)
    return {name: path for name, path in on_disk.items() if name not in dumps}, dumps


def base_archive(location: Location) -> str:
    """A zip file, in base64. Where git does not have the files as they were before any edit, they are as they run."""
    repository = repository_of(location.package)
    files = _checkout_base(repository) if repository else _read(_without_dumps(location)[0])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, (data, executable) in sorted(files.items()):
            add_file(archive, name, data, executable)
    return base64.b64encode(packed.getvalue()).decode()


def add_file(archive: zipfile.ZipFile, name: str, data: bytes, executable: bool) -> None:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (0o100755 if executable else 0o100644) << 16
    archive.writestr(entry, data, zipfile.ZIP_DEFLATED)


def _read(paths: dict[str, Path]) -> _Files:
    return {name: (path.read_bytes(), bool(os.stat(path).st_mode & 0o100)) for name, path in paths.items()}


def _from_git(repository: Repository, blobs: dict[str, tuple[str, bool]]) -> _Files:
    contents = repository.read([blob for blob, _ in blobs.values()])
    return {name: (data, executable) for (name, (_, executable)), data in zip(blobs.items(), contents)}


def _checkout_base(repository: Repository) -> _Files:
    dumps = dumps_among(repository.generated, ())
    generated = _read({name: repository.on_disk[name] for name in repository.generated if name not in dumps})
    return {**generated, **_from_git(repository, repository.blobs(repository.base))}


def commits(repository: Repository) -> Iterable[Revision]:
    before = repository.blobs(repository.base)
    for commit in repository.own_commits:
        after = repository.blobs(commit)
        written = _from_git(repository, {name: blob for name, blob in after.items() if before.get(name) != blob})
        yield Revision(commit, repository.message(commit), _sent(written, before.keys() - after.keys()))
        before = after


def edits(on_disk: dict[str, Path], names: Iterable[str]) -> Revision:
    edited = set(names)
    written = _read({name: on_disk[name] for name in edited & on_disk.keys()})
    return Revision(None, "", _sent(written, edited - on_disk.keys()))


def _sent(written: _Files, deleted: Iterable[str]) -> dict[str, SentFile | None]:
    files = {
        name: SentFile(base64.b64encode(data).decode(), executable) for name, (data, executable) in written.items()
    }
    return {name: files.get(name) for name in sorted([*files, *deleted])}
