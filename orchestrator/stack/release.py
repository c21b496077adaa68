"""A built release."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote import staging
from orchestrator.stack.locks import locked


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

    def tree(self) -> Path:
        """A cached local folder that holds `sglang/`. One that was edited since is made again."""
        folder = self.overlay.parent / "tree"
        with locked(self.overlay.parent.parent):
            if not self._is_staged(folder):
                staging.stage(str(self.base_wheel), str(self.overlay), str(folder))
        return folder

    def _is_staged(self, folder: Path) -> bool:
        found = {}
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for name in names:
                found[os.path.relpath(f"{parent}/{name}", folder)] = staging.file_sha256(f"{parent}/{name}")
        listed = json.loads(self.manifest.read_bytes())["files"]
        expected = {path: file["sha256"] for path, file in listed.items() if "__pycache__/" not in path}
        return found == {**expected, staging.MANIFEST: staging.file_sha256(self.manifest)}
