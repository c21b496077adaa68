"""Turning files that were edited in place into a patch."""

from collections.abc import Mapping
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.stack.applying.apply import apply_series
from orchestrator.stack.applying.differ import diff_files
from orchestrator.stack.bases.base import pinned_base
from orchestrator.stack.bases.pins import pin_file
from orchestrator.stack.bases.platforms import Platform
from orchestrator.stack.config import PypiSource
from orchestrator.stack.diffs.paths import strip_prefix
from orchestrator.stack.series.create import check_name, config_file, editing_or_creating
from orchestrator.stack.series.listfile import SeriesEntry
from orchestrator.stack.series.model import CONFIG, SERIES
from orchestrator.stack.series.patchfile import render_patch
from orchestrator.stack.series.transaction import commit
from orchestrator.stack.tree import File
from orchestrator.userfiles import shown


def add_edits(
    workspace: Path,
    stack_name: str,
    base_version: str,
    platform: Platform | None,
    patch_name: str,
    subject: str,
    files: Mapping[str, bytes | None],
) -> Path:
    """Append a patch after which `files` (installed paths; None is deleted) have these contents. Returns its path."""
    entry = SeriesEntry(check_name(patch_name.removesuffix(".patch"), "patch") + ".patch")
    is_new = not (workspace / "patches" / stack_name / CONFIG).exists()
    with editing_or_creating(workspace, stack_name, PypiSource(base_version) if is_new else None) as stack:
        path = stack.folder / entry.file
        if path.exists():
            raise BadInput(f"{shown(path)} exists already", "choose another name for the patch")
        base = pinned_base(stack, platform)
        if base.version != base_version:
            message = f"{shown(stack.folder)} is based on {stack.config.base}, and the edits are to {base_version}"
            raise BadInput(message, "choose another stack")
        applied = apply_series(stack.patches, base)
        applied.require_success()
        wanted = {}
        for name, data in files.items():
            try:
                source = strip_prefix(name, 0)
            except ValueError as error:
                raise BadInput(str(error)) from error
            old = applied.tree.read(source)
            wanted[source] = None if data is None else File(data, bool(old and old.executable))
        if not (diffs := diff_files(applied.tree, wanted)):
            raise BadInput(f"{shown(stack.folder)} has these contents already")
        patch = render_patch(f"Subject: {' '.join(subject.split())}", diffs)
        series = stack.series.inserted(entry).render()
        commit(
            stack.folder, {**config_file(stack), **pin_file(stack.folder, *base.pin), entry.file: patch, SERIES: series}
        )
    return path
