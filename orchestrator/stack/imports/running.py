"""A new stack that builds what a server runs: its base, and a patch for each change on top."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote.releases.export import VERSION_FILE, Revision
from orchestrator.remote.releases.staging import tree_digest
from orchestrator.stack import layout
from orchestrator.stack.applying.differ import diff_files
from orchestrator.stack.bases.base import pinned_base
from orchestrator.stack.bases.pins import pin_file
from orchestrator.stack.bases.wheelbase import WheelBase, as_wheel, wheel_name
from orchestrator.stack.config import Source, WheelSource
from orchestrator.stack.series.create import config_file, editing_or_creating, free_name
from orchestrator.stack.series.listfile import Series, SeriesEntry
from orchestrator.stack.series.model import SERIES
from orchestrator.stack.series.patchfile import render_patch
from orchestrator.stack.series.transaction import commit
from orchestrator.stack.tree import File, Tree

_LONGEST_NAME = 48


@dataclass(frozen=True)
class HostBase:
    """A base that no index has."""

    version: str
    archive: bytes
    digests: Mapping[str, str]

    @property
    def file_name(self) -> str:
        return wheel_name(self.version, tree_digest(self.digests))

    def wheel(self) -> bytes:
        return as_wheel(self.archive, self.version)


def package_digests(wheel: WheelBase) -> dict[str, str]:
    return {path: digest for path, digest in wheel.hashes().items() if path.startswith("sglang/")}


def mismatches(running: Mapping[str, str], built: Mapping[str, str]) -> list[str]:
    """The files in which they differ, but for the one that holds the version, and tests and docs that wheels omit."""
    differing = (path for path in sorted({*running, *built}) if running.get(path) != built.get(path))
    return [path for path in differing if path != VERSION_FILE and (path in built or not _is_inert(path))]


def _is_inert(path: str) -> bool:
    return layout.is_development_only(path) or "/." in path


def create_stack(
    workspace: Path, name: str, base: Source | HostBase, revisions: Sequence[Revision], edits: tuple[str, str]
) -> list[Path]:
    """`edits` is the name and the subject of the patch for what no commit holds. Returns the patches."""
    folder = workspace.absolute() / "patches" / name
    source = WheelSource(folder / base.file_name) if isinstance(base, HostBase) else base
    with editing_or_creating(workspace, name, source) as stack:
        if isinstance(base, HostBase):
            commit(folder, {base.file_name: base.wheel()})
        pinned = pinned_base(stack)
        patches = _patches(Tree(pinned), revisions, edits)
        series = Series(tuple(SeriesEntry(file) for file in patches)).render()
        commit(folder, {**config_file(stack), **pin_file(folder, *pinned.pin), **patches, SERIES: series})
    return [folder / file for file in patches]


def _patches(tree: Tree, revisions: Sequence[Revision], edits: tuple[str, str]) -> dict[str, bytes]:
    patches: dict[str, bytes] = {}
    for revision in revisions:
        files = {
            layout.repository_path(path): File(file.contents, file.executable) if file else None
            for path, file in revision.files.items()
        }
        if diffs := diff_files(tree, files):
            name, preamble = _heading(revision) if revision.commit else (edits[0], f"Subject: {edits[1]}")
            patches[free_name(name, patches)] = render_patch(preamble, diffs)
        tree.update(files)
    return {f"{name}.patch": data for name, data in patches.items()}


def _heading(revision: Revision) -> tuple[str, str]:
    """The message is quoted: a line of it could read as a field, and Check: is run on the hosts."""
    subject, *body = revision.message.strip().splitlines() or ["No message"]
    words = "".join(letter if letter.isascii() and letter.isalnum() else " " for letter in subject.lower()).split()
    name = "-".join(words)[:_LONGEST_NAME].rstrip("-") or str(revision.commit)[:9]
    lines = [f"From {revision.commit} Mon Sep 17 00:00:00 2001", f"Subject: {subject}", ""]
    return name, "\n".join([*lines, *(f"> {line}".rstrip() for line in body)])
