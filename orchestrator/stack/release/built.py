"""A built release."""

import json
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.paths import cache_dir
from orchestrator.remote.releases import staging
from orchestrator.stack.bases.imagebase import BaseImage
from orchestrator.stack.locks import locked

_TREE = "tree"
_KEPT_TREES = 8
_IDLE_SECONDS = 3600


@dataclass(frozen=True)
class ReleasePatch:
    name: str
    subject: str
    kind: str
    gpu: tuple[str, ...]
    env: Mapping[str, str]
    check: str | None
    pinned: bool


@dataclass(frozen=True)
class Release:
    """`id` is the same on every platform. `tree_digest` and the manifest are those of one platform's files."""

    id: str
    base_version: str
    base_wheel: Path
    base_sha256: str
    base_requirements: tuple[str, ...]
    overlay: Path
    tree_digest: str
    patches: tuple[ReleasePatch, ...]
    env: Mapping[str, str]
    manifest: Path
    component_wheels: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()  # what the operator should be told: offsets, look-alikes, skipped files
    image: BaseImage | None = None

    @property
    def components(self) -> list[str]:
        """The names of the packages that were compiled for it."""
        return [wheel.name.partition("-")[0] for wheel in self.component_wheels]

    def files(self) -> dict[str, dict[str, Any]]:
        """By path: its `sha256`, and the `patches` that changed it."""
        return dict(json.loads(self.manifest.read_bytes())["files"])

    def tree(self) -> Path:
        """A cached local folder that holds `sglang/`. One that was edited since is made again."""
        folder = self.overlay.parent / _TREE
        with locked(self.overlay.parent.parent):
            if not self._is_staged(folder):
                staging.stage(str(self.base_wheel), str(self.overlay), str(folder))
            folder.touch()
        _drop_idle_trees()
        return folder

    def _is_staged(self, folder: Path) -> bool:
        found = {}
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for name in names:
                found[os.path.relpath(f"{parent}/{name}", folder)] = staging.file_sha256(f"{parent}/{name}")
        expected = {path: file["sha256"] for path, file in self.files().items() if "__pycache__/" not in path}
        return found == {**expected, staging.MANIFEST: staging.file_sha256(self.manifest)}


def releases_dir() -> Path:
    return cache_dir() / "releases"


def cached_manifest(release: str) -> str | None:
    """Of the latest build of that release on this machine."""
    found = releases_dir().glob(f"{release}-*/done/{staging.MANIFEST}")
    latest = max(found, key=lambda path: path.stat().st_mtime, default=None)
    return latest.read_text() if latest else None


def _drop_idle_trees() -> None:
    """A tree is as large as SGLang, and a bisection makes one for each trial."""
    with locked(releases_dir()):
        used = {}
        for tree in releases_dir().glob(f"*/done/{_TREE}"):
            with suppress(FileNotFoundError):
                used[tree] = tree.stat().st_mtime
        for tree in sorted(used, key=used.__getitem__)[:-_KEPT_TREES]:
            if time.time() - used[tree] > _IDLE_SECONDS:
                with locked(tree.parent.parent):
                    shutil.rmtree(tree, ignore_errors=True)
