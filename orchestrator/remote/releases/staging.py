"""Turn a base wheel and an overlay into a release folder.

The overlay is a zip file. `overlay.json` holds the manifest less its file list, and `changes`: for each path that
differs from the base, the patches that changed it and, unless it is deleted, its pieces. A piece is a run of the base
file's lines as [first, count], or new bytes as a Latin-1 string. `wheels/` holds the components' wheels.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

FORMAT = 1
MANIFEST = "manifest.json"
RECIPE = "overlay.json"
WHEELS = "wheels/"


class StagingError(Exception):
    """The inputs are not what the overlay describes. The destination is as it was."""


def tree_digest(files: Mapping[str, str]) -> str:
    """One hash for a whole tree, from each path's SHA-256."""
    listing = "".join(f"{path}\0{files[path]}\n" for path in sorted(files))
    return hashlib.sha256(listing.encode("utf-8", "surrogateescape")).hexdigest()


def file_sha256(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return stream_sha256(file)


def stream_sha256(stream: IO[bytes]) -> str:
    digest = hashlib.sha256()
    for block in iter(lambda: stream.read(1 << 20), b""):
        digest.update(block)
    return digest.hexdigest()


def installed_files(wheel: zipfile.ZipFile) -> Iterator[tuple[str, zipfile.ZipInfo]]:
    """Each file of a wheel, under the path that it has in a release."""
    for entry in wheel.infolist():
        if not entry.is_dir():
            parts = entry.filename.split("/", 2)
            in_library = len(parts) == 3 and parts[0].endswith(".data") and parts[1] in ("purelib", "platlib")
            yield _inside(parts[2] if in_library else entry.filename), entry


def is_executable(entry: zipfile.ZipInfo) -> bool:
    return bool(entry.external_attr >> 16 & 0o100)


def manifest_text(head: Mapping[str, Any], hashes: Mapping[str, str], patches: Mapping[str, Sequence[str]]) -> str:
    files = {path: {"sha256": hashes[path], "patches": patches.get(path, [])} for path in sorted(hashes)}
    return json.dumps({**head, "files": files}) + "\n"


def join_pieces(old: bytes, pieces: Sequence[str | Sequence[int]]) -> bytes:
    lines = old.splitlines(keepends=True)
    return b"".join(
        piece.encode("latin-1") if isinstance(piece, str) else b"".join(lines[piece[0] : piece[0] + piece[1]])
        for piece in pieces
    )


def stage(base_wheel: str, overlay: str, dest: str) -> None:
    """Make `dest` a verified, world-readable, full copy of the release, whatever it held before."""
    parent, name = os.path.split(os.path.abspath(dest))
    make_folders(parent)
    fresh, old = (os.path.join(parent, f".{name}.{suffix}") for suffix in ("new", "old"))
    # With the parent locked the two names are ours alone, so a killed run's leftovers can be swept.
    lock = os.open(parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _remove(fresh)
        try:
            _assemble(base_wheel, overlay, fresh)
            _remove(old)
            if os.path.lexists(dest):
                os.rename(dest, old)
            os.rename(fresh, dest)
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise StagingError(f"{overlay} is damaged: {error}") from error
        finally:
            _remove(fresh)
        _remove(old)
    finally:
        os.close(lock)


def _assemble(base_wheel: str, overlay: str, root: str) -> None:
    with zipfile.ZipFile(overlay) as archive:
        recipe = json.loads(archive.read(RECIPE))
        head, changes = recipe["manifest"], recipe["changes"]
        if head["format"] != FORMAT:
            raise StagingError(f"{overlay} has format {head['format']}, and this version reads format {FORMAT}")
        actual = file_sha256(base_wheel)
        if actual != head["base"]["sha256"]:
            raise StagingError(f"{base_wheel} has SHA-256 {actual}, not {head['base']['sha256']}")
        hashes = _unpack(base_wheel, root)
        patches = {}
        for path, change in changes.items():
            _change(root, _inside(path), change, hashes)
            patches[path] = change["patches"]
        for component in head["components"]:
            for wheel in component["wheels"]:
                # A copy on disk: seeking within a zip member rereads it from its start.
                copy = archive.extract(WHEELS + wheel["name"], os.path.join(root, ".wheels"))
                built = _unpack(copy, root)
                hashes.update(built)
                patches.update(dict.fromkeys(built, component["patches"]))
        _remove(os.path.join(root, ".wheels"))
    if tree_digest(hashes) != head["tree_digest"]:
        raise StagingError(f"the files staged from {overlay} are not those of release {head['release']}")
    _write(root, MANIFEST, manifest_text(head, hashes, patches).encode(), executable=False)


def _unpack(wheel: str, root: str) -> dict[str, str]:
    with zipfile.ZipFile(wheel) as archive:
        return {
            path: _write(root, path, archive.read(entry), is_executable(entry))
            for path, entry in installed_files(archive)
        }


def _change(root: str, path: str, change: Mapping[str, Any], hashes: dict[str, str]) -> None:
    target = os.path.join(root, path)
    old = b""
    if path in hashes:
        with open(target, "rb") as file:
            old = file.read()
        os.unlink(target)
        del hashes[path]
    if change["pieces"] is None:
        # An emptied folder would still import, as a namespace package.
        folder = os.path.dirname(target)
        while folder != root and os.path.isdir(folder) and not os.listdir(folder):
            os.rmdir(folder)
            folder = os.path.dirname(folder)
        return
    hashes[path] = _write(root, path, join_pieces(old, change["pieces"]), change["executable"])


def _write(root: str, path: str, data: bytes, executable: bool) -> str:
    target = os.path.join(root, path)
    make_folders(os.path.dirname(target))
    with open(target, "wb") as file:
        file.write(data)
        os.fchmod(file.fileno(), 0o755 if executable else 0o644)
    return hashlib.sha256(data).hexdigest()


def make_folders(path: str) -> None:
    """Unlike os.makedirs, this leaves the umask no say."""
    if not os.path.isdir(path):
        make_folders(os.path.dirname(path))
        os.makedirs(path, exist_ok=True)
        os.chmod(path, 0o755)


def _inside(path: str) -> str:
    if any(part in ("", ".", "..") for part in path.split("/")):
        raise StagingError(f'"{path}" would lie outside the release')
    return path


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
