"""From a stack to a release."""

import hashlib
import json
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.paths import cache_dir
from orchestrator.remote import staging
from orchestrator.stack import overlay
from orchestrator.stack.apply import apply_series
from orchestrator.stack.base import Base, open_base
from orchestrator.stack.layout import installed_path
from orchestrator.stack.locks import cached
from orchestrator.stack.model import Stack
from orchestrator.stack.outcome import Applied
from orchestrator.stack.patchfile import Patch
from orchestrator.stack.platforms import Platform
from orchestrator.stack.release import Release, ReleasePatch
from orchestrator.stack.wheelbase import WheelBase

_OVERLAY = "overlay.zip"


def build_release(
    stack: Stack,
    *,
    with_: Iterable[str] = (),
    without: Iterable[str] = (),
    platform: Platform | None = None,
    builder: object = None,
    gpus: Sequence[str] = (),
) -> Release:
    """Apply the series to the pristine base. `builder` and `gpus` matter only to a git base's components."""
    selection = stack.selection(with_, without)
    for patch in stack.patches:
        if patch.fault and patch.name in selection:
            raise BadInput(f"{patch.name} is corrupt: {patch.fault}")
    base = open_base(stack, platform)
    applied = apply_series(stack.patches, base, selection)
    applied.require_success()
    return _assemble(release_id(base, applied), applied, base)


def release_id(base: Base, applied: Applied) -> str:
    """Names content alone: no platform, patch name or description has a part in it."""
    files = [[path, file and [_sha256(file.data), file.executable]] for path, file in applied.changes.items()]
    return _sha256(json.dumps([staging.FORMAT, base.identity, files]).encode())[:12]


def _assemble(identity: str, applied: Applied, wheel: WheelBase) -> Release:
    env = applied.env()
    hashes = {path: sha256 for path, sha256 in (wheel.hashes() | applied.hashes()).items() if sha256}
    authors = {installed_path(path): applied.authors[path] for path in applied.changes}
    patches = tuple(map(_describe, applied.patches))
    digest = staging.tree_digest(hashes)
    head = {
        "format": staging.FORMAT,
        "release": identity,
        "base": {"version": wheel.version, "wheel": wheel.path.name, "sha256": wheel.sha256},
        "tree_digest": digest,
        "patches": [asdict(patch) for patch in patches],
        "components": [],
    }
    changes = {
        installed_path(path): overlay.describe_change(wheel.read(path), file, applied.authors[path])
        for path, file in applied.changes.items()
    }
    recipe, manifest = overlay.recipe_text(head, changes), staging.manifest_text(head, hashes, authors)
    folder = _store(identity, recipe, manifest, ())
    return Release(
        id=identity,
        base_version=wheel.version,
        base_wheel=wheel.path,
        base_sha256=wheel.sha256,
        base_requirements=wheel.requirements(),
        overlay=folder / _OVERLAY,
        tree_digest=digest,
        patches=patches,
        env=env,
        manifest=folder / staging.MANIFEST,
        notes=tuple(applied.notes),
    )


def _store(identity: str, recipe: str, manifest: str, wheels: Sequence[Path]) -> Path:
    def fill(folder: Path) -> None:
        overlay.write_overlay(folder / _OVERLAY, recipe, wheels)
        (folder / staging.MANIFEST).write_text(manifest)

    def sound(folder: Path) -> bool:
        path = folder / staging.MANIFEST
        return zipfile.is_zipfile(folder / _OVERLAY) and path.is_file() and path.read_bytes() == manifest.encode()

    return cached(cache_dir() / "releases" / f"{identity}-{_sha256(recipe.encode())[:16]}", fill, sound)


def _describe(patch: Patch) -> ReleasePatch:
    header = patch.header
    return ReleasePatch(patch.name, header.subject, header.kind, header.gpu, header.env, header.check, header.pinned)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
