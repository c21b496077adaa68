"""Removing what neither a unit, nor a live process, nor a rollback needs."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

from orchestrator.remote.files import read_text
from orchestrator.remote.problems import Problem
from orchestrator.remote.releases import install, set_aside, snapshots
from orchestrator.remote.releases.code import read_manifest
from orchestrator.remote.releases.deploy import WorkerFolder


def prune(folders: list[WorkerFolder], finished_runs: list[str]) -> None:
    """Only the snapshots of these runs go. One of a run that the records lack may be all that is left of it."""
    for folder in folders:
        _prune_snapshots(folder, finished_runs)
        _prune_deployments(folder)
    for root in {folder.root for folder in folders}:
        _prune_releases(Path(root))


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


def _prune_releases(root: Path) -> None:
    in_use = b""
    for path in [*root.glob("workers/*/deployments/*/env"), *Path("/proc").glob("[0-9]*/environ")]:
        with contextlib.suppress(OSError):
            in_use += path.read_bytes()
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
