"""Removing what neither a unit, nor a live process, nor a rollback needs."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from orchestrator.remote.files import read_text
from orchestrator.remote.layout import cache_folder
from orchestrator.remote.problems import Problem
from orchestrator.remote.releases import install, set_aside, snapshots
from orchestrator.remote.releases.code import read_manifest
from orchestrator.remote.releases.deploy import WorkerFolder

SHARED_CACHE = "kernels-"
"""How the name of a cache begins that is not one release's own."""


def prune(folders: list[WorkerFolder], finished_runs: list[str], cache_budget: int) -> None:
    """Only the snapshots of these runs go. One of a run that the records lack may be all that is left of it."""
    for folder in folders:
        _prune_snapshots(folder, finished_runs)
        _prune_deployments(folder)
    for root in {folder.root for folder in folders}:
        in_use = _in_use(Path(root))
        _prune_releases(Path(root), in_use)
        _prune_caches(root, in_use, cache_budget)


def _prune_snapshots(folder: WorkerFolder, finished_runs: list[str]) -> None:
    for path in filter(Path.exists, map(folder.snapshot, finished_runs)):
        with contextlib.suppress(Problem):  # a damaged one holds nothing that could be kept
            for original, kept in snapshots.load(path).files.items():
                if kept and kept.data and not (original.is_file() and original.read_bytes() == kept.data):
                    set_aside.keep_unless_ours(folder, original, kept.data)
        path.unlink()


def _prune_deployments(folder: WorkerFolder) -> None:
    units = [read_text(folder.unit_file)] if folder.unit_file.exists() else []
    for path in folder.snapshot("").parent.glob("*.json"):
        units += [kept.data.decode(errors="replace") for kept in snapshots.load(path).files.values() if kept]
    for deployment in folder.deployment("").glob("*"):
        if not any(f"{deployment}/" in unit for unit in units):
            shutil.rmtree(deployment)


def _in_use(root: Path) -> bytes:
    """Text that has the path of each release and cache that a deployment or a process needs."""
    kept = (path for name in ("env", "unit") for path in root.glob(f"workers/*/deployments/*/{name}"))
    texts = []
    for path in [*kept, *Path("/proc").glob("[0-9]*/environ")]:
        with contextlib.suppress(OSError):
            texts.append(path.read_bytes())
    return b"".join(texts)


def cache_sizes(root: str) -> dict[str, int]:
    """In bytes, by name, the one that was wanted longest ago first."""
    sizes = {}
    for cache in sorted(Path(root).glob("cache/*"), key=lambda path: path.lstat().st_mtime):
        sizes[cache.name] = 0
        for path in (os.path.join(folder, name) for folder, _, names in os.walk(cache) for name in names):
            with contextlib.suppress(FileNotFoundError):  # a compiler's own files come and go
                sizes[cache.name] += os.lstat(path).st_size
    return sizes


def _prune_caches(root: str, in_use: bytes, budget: int) -> None:
    """One that nothing uses is kept while there is room, since a patch that is toggled back would want it."""
    sizes = cache_sizes(root)
    for name in list(sizes):
        is_idle = name.startswith(SHARED_CACHE) and f"cache/{name}".encode() not in in_use
        if is_idle and (sum(sizes.values()) > budget or not sizes[name]):
            shutil.rmtree(Path(cache_folder(root, name)), ignore_errors=True)
            del sizes[name]


def _prune_releases(root: Path, in_use: bytes) -> None:
    for release in root.glob("releases/[!.]*"):
        if f"releases/{release.name}".encode() not in in_use:
            set_aside.keep_edits(release)
            shutil.rmtree(release)
            shutil.rmtree(root / "cache" / release.name, ignore_errors=True)
            install.overlay_of(str(root), release.name).unlink(missing_ok=True)
    with contextlib.suppress(Problem):  # with a damaged manifest we cannot tell, and keep them all
        bases = {read_manifest(release)["base"]["sha256"] for release in root.glob("releases/[!.]*")}
        for wheel in root.glob("bases/*.whl"):
            if wheel.stem not in bases:
                wheel.unlink()
