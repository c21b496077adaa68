"""From a stack to a release."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from orchestrator.errors import BadInput
from orchestrator.remote.releases import staging
from orchestrator.stack.applying.apply import apply_in_full
from orchestrator.stack.applying.outcome import Applied
from orchestrator.stack.applying.syntax import with_syntax_judged
from orchestrator.stack.bases.base import Base
from orchestrator.stack.bases.imagebase import ImageBase
from orchestrator.stack.bases.platforms import Platform
from orchestrator.stack.bases.wheelbase import WheelBase
from orchestrator.stack.layout import installed_path
from orchestrator.stack.locks import cached
from orchestrator.stack.release import overlay
from orchestrator.stack.release.builder import Builder, LocalBuilder
from orchestrator.stack.release.built import Release, ReleasePatch, releases_dir
from orchestrator.stack.release.components import Built, Changes, ComponentBuilder
from orchestrator.stack.series.model import Stack
from orchestrator.stack.series.patchfile import Patch

_OVERLAY = "overlay.zip"


def build_release(
    stack: Stack,
    *,
    with_: Iterable[str] = (),
    without: Iterable[str] = (),
    platform: Platform | None = None,
    builder: Builder | None = None,
    gpus: Sequence[str] = (),
    announce: Callable[[str], None] = lambda message: None,
) -> Release:
    """Apply the series to the pristine base.

    `builder`, `gpus` and `announce` matter only on a git base, where a component's build may take hours.
    """
    base, applied = apply_in_full(stack, stack.selection(with_, without), platform)
    with_syntax_judged(applied).require_success()
    identity = release_id(base, applied)
    if isinstance(base, WheelBase):
        return _assemble(identity, applied, base, applied.changes, ())
    components = ComponentBuilder(base, platform or Platform.local(), builder or LocalBuilder(), announce)
    wheel = components.package(applied.changes)
    kernels = [components.kernel(component, applied.changes, gpus) for component in base.components]
    laid_over = {path: file for path, file in applied.changes.items() if base.in_package(path)}
    return _assemble(identity, applied, wheel, laid_over, kernels)


def release_id(base: Base, applied: Applied) -> str:
    """Names content alone: no platform, patch name or description has a part in it."""
    files = [[path, file and [_sha256(file.data), file.executable]] for path, file in applied.changes.items()]
    return _sha256(json.dumps([staging.FORMAT, base.identity, files]).encode())[:12]


def _assemble(identity: str, applied: Applied, wheel: WheelBase, changes: Changes, kernels: Sequence[Built]) -> Release:
    env, patched = applied.env(), applied.hashes()
    authors = {installed_path(path): applied.authors[path] for path in changes}
    overlaid = wheel.hashes() | {path: patched[path] for path in authors}
    hashes = {path: digest for path, digest in overlaid.items() if digest}
    components = [_add_component(built, applied, hashes, authors) for built in kernels]
    patches = tuple(map(_describe, applied.patches))
    tree_digest = staging.tree_digest(hashes)
    head = {
        "format": staging.FORMAT,
        "release": identity,
        "base": {"version": wheel.version, "wheel": wheel.path.name, "sha256": wheel.sha256},
        "tree_digest": tree_digest,
        "patches": [asdict(patch) for patch in patches],
        "components": components,
    }
    deltas = {
        installed_path(path): overlay.describe_change(wheel.read(path), file, applied.authors[path])
        for path, file in changes.items()
    }
    wheels = tuple(path for built in kernels for path in built.wheels)
    folder = _store(identity, overlay.recipe_text(head, deltas), staging.manifest_text(head, hashes, authors), wheels)
    return Release(
        id=identity,
        base_version=wheel.version,
        base_wheel=wheel.path,
        base_sha256=wheel.sha256,
        base_requirements=wheel.requirements(),
        overlay=folder / _OVERLAY,
        tree_digest=tree_digest,
        patches=patches,
        env=env,
        manifest=folder / staging.MANIFEST,
        component_wheels=wheels,
        notes=tuple(applied.notes),
        image=wheel.image if isinstance(wheel, ImageBase) else None,
    )


def _add_component(
    built: Built, applied: Applied, hashes: dict[str, str], authors: dict[str, list[str]]
) -> dict[str, Any]:
    """Add its files to the manifest's, and return its own entry there."""
    touching = {name for path in applied.changes if built.component.reads(path) for name in applied.authors[path]}
    patches = [patch.name for patch in applied.patches if patch.name in touching]
    wheels = [WheelBase(path) for path in built.wheels]
    for wheel in wheels:
        files = wheel.hashes()
        if shared := files.keys() & (hashes.keys() | {staging.MANIFEST}):
            raise BadInput(f"{wheel.path.name} holds {min(shared)}, and so does another part of the release")
        hashes.update(files)
        authors.update(dict.fromkeys(files, patches))
    return {
        "name": built.component.name,
        "source_sha256": built.source_sha256,
        "gpus": built.gpus,
        "patches": patches,
        "wheels": [{"name": wheel.path.name, "sha256": wheel.sha256} for wheel in wheels],
    }


def _store(identity: str, recipe: str, manifest: str, wheels: Sequence[Path]) -> Path:
    def fill(folder: Path) -> None:
        overlay.write_overlay(folder / _OVERLAY, recipe, wheels)
        (folder / staging.MANIFEST).write_text(manifest)

    def sound(folder: Path) -> bool:
        path = folder / staging.MANIFEST
        return zipfile.is_zipfile(folder / _OVERLAY) and path.is_file() and path.read_bytes() == manifest.encode()

    return cached(releases_dir() / f"{identity}-{_sha256(recipe.encode())[:16]}", fill, sound)


def _describe(patch: Patch) -> ReleasePatch:
    header = patch.header
    return ReleasePatch(patch.name, header.subject, header.kind, header.gpu, header.env, header.check, header.pinned)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
