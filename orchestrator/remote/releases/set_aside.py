"""Copies of what people wrote, made before dsv4ops replaces or removes the only one. They are never pruned."""

from __future__ import annotations

import contextlib
import hashlib
from pathlib import Path

from orchestrator.remote import files
from orchestrator.remote.problems import Problem
from orchestrator.remote.releases.code import compare, read_manifest
from orchestrator.remote.releases.deploy import WorkerFolder


def keep(root: str | Path, path: str | Path, data: bytes) -> None:
    """Under its own path, with a digest so that one version does not replace another. It may hold a key."""
    copy = Path(root, "set-aside", f"{str(path).lstrip('/')}.{hashlib.sha256(data).hexdigest()[:8]}")
    if not copy.exists():
        files.replace(copy, data, 0o600)


def keep_unless_ours(folder: WorkerFolder, path: str | Path, data: bytes) -> None:
    """For a unit or a drop-in."""
    if all(unit.read_bytes() != data for unit in folder.deployment("").glob("*/unit")):
        keep(folder.root, path, data)


def keep_edits(release: Path) -> None:
    """Files that were changed in a release's folder, or added to it."""
    with contextlib.suppress(Problem):  # with no manifest, nothing tells an edit from the release
        differences, _ = compare(release, read_manifest(release)["files"], release)
        for path in (release / difference.path for difference in differences):
            if path.is_file():
                keep(release.parents[1], path, path.read_bytes())
