"""Applying one patch to a tree in memory: strictly, and wholly or not at all."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from orchestrator.stack.applying.gitapply import git_apply
from orchestrator.stack.applying.outcome import DoesNotApply, PatchStatus
from orchestrator.stack.diffs.diff import FileDiff, Hunk, encode, split_lines
from orchestrator.stack.diffs.locate import Fit, locate, nearest, occurrences
from orchestrator.stack.git import Git
from orchestrator.stack.layout import installed_path
from orchestrator.stack.tree import File, Files, Tree

_SHOWN_LINES = 24


@dataclass
class Effect:
    written: dict[str, File | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    moved: bool = False


def apply_diffs(tree: Tree, diffs: Sequence[FileDiff], scratch: Git) -> Effect:
    """What the diffs would write. `tree` is left alone."""
    draft, effect = Tree(tree), Effect(notes=[diff.repair for diff in diffs if diff.repair])
    try:
        for batch in _batches(diffs):
            sources = [_source(draft, diff, batch) for diff in batch]
            expected = [_place_hunks(diff, source, effect) for diff, source in zip(batch, sources, strict=True)]
            _store(draft, batch, git_apply(scratch, batch, sources, expected))
    except DoesNotApply as error:
        if error.status is PatchStatus.CONFLICT and all(is_present(tree, diff) for diff in diffs):
            raise _already_there() from error
        error.detail = "\n".join([*(diff.repair for diff in diffs if diff.repair), error.detail]).strip("\n")
        raise
    effect.written = draft.changes()
    if not effect.written:
        raise _already_there()
    for path, file in effect.written.items():
        obstacle = tree.obstacle(path) if file and not tree.has(path) else None
        if obstacle and draft.has(obstacle):
            raise DoesNotApply(
                PatchStatus.CONFLICT, f"{installed_path(path)}: {installed_path(obstacle)} is in its way"
            )
    return effect


def is_present(tree: Files, diff: FileDiff) -> bool:
    """Whether the tree already looks as the diff would leave it."""
    if diff.vacates and diff.old and tree.read(diff.old):
        return False
    if diff.new is None:
        return True
    file = tree.read(diff.new)
    if file is None or diff.executable not in (None, file.executable):
        return False
    if diff.binary is not None:
        blob = hashlib.sha1(b"blob %d\0" % len(file.data) + file.data, usedforsecurity=False).hexdigest()
        return blob == diff.blobs.partition("..")[2]
    if diff.old is None and not diff.hunks:
        return not file.data
    return all(locate(split_lines(file.data), [hunk.reversed() for hunk in diff.hunks]))


def _already_there() -> DoesNotApply:
    return DoesNotApply(PatchStatus.UPSTREAMED, "its changes are there already", "disable or remove it")


def _batches(diffs: Sequence[FileDiff]) -> Iterator[list[FileDiff]]:
    """All diffs of one commit start from the same tree. A path that comes again starts the next commit."""
    batch: list[FileDiff] = []
    targets: set[str] = set()
    for diff in diffs:
        if diff.path in targets or (diff.vacates and diff.old in targets):
            yield batch
            batch, targets = [], set()
        batch.append(diff)
        targets.add(diff.path)
    yield batch


def _source(tree: Tree, diff: FileDiff, batch: Sequence[FileDiff]) -> File:
    name = installed_path(diff.old or diff.path)
    if diff.binary == "" and diff.new:
        raise DoesNotApply(
            PatchStatus.CORRUPT, f"{name}: a binary change without its data", "make it with `git diff --binary`"
        )
    is_new = diff.new is not None and diff.new != diff.old
    if is_new and tree.read(diff.path) and not any(other.vacates and other.old == diff.new for other in batch):
        raise DoesNotApply(PatchStatus.CONFLICT, f"{installed_path(diff.path)}: the patch creates it, but it exists")
    if diff.old is None:
        return File(b"")
    if file := tree.read(diff.old):
        return file
    if diff.may_create:
        return File(b"")
    raise DoesNotApply(PatchStatus.CONFLICT, f"{name}: no such file in the base")


def _place_hunks(diff: FileDiff, source: File, effect: Effect) -> bytes:
    """Note where each hunk goes, and return the contents that git should arrive at."""
    name, lines, placed = installed_path(diff.path), split_lines(source.data), []
    for number, (hunk, fit) in enumerate(zip(diff.hunks, locate(lines, diff.hunks), strict=True), 1):
        if fit is None:
            cause = f"{name}: hunk {number} of {len(diff.hunks)} (line {hunk.old_start}) does not apply"
            raise DoesNotApply(PatchStatus.CONFLICT, cause, _explain(lines, hunk))
        effect.moved |= fit.offset != 0
        effect.notes += (f"{name}: hunk {number} {remark}" for remark in _remarks(lines, hunk, fit))
        placed.append((fit.at, hunk))
    for at, hunk in sorted(placed, key=lambda item: -item[0]):
        lines[at : at + len(hunk.before)] = hunk.after
    return encode("".join(lines))


def _remarks(lines: list[str], hunk: Hunk, fit: Fit) -> Iterator[str]:
    if fit.offset:
        yield f"applied at line {fit.at + 1} (offset {fit.offset:+} lines)"
    if fit.rivals:
        others = ", ".join(str(at + 1) for at in fit.rivals[:5])
        yield f"is ambiguous: it applied at line {fit.at + 1}, and also matches line {others}; give it more context"
    elif fit.offset and hunk.after:
        for at in occurrences(lines, hunk.after):
            if abs(at - fit.at) > len(hunk.lines):
                yield f"is ambiguous: line {at + 1} already has its change, so it may have hit a look-alike"
                break


def is_only_an_offset(note: str) -> bool:
    return bool(re.search(r": hunk \d+ applied at line \d+ \(offset [+-]\d+ lines\)$", note))


def _explain(lines: list[str], hunk: Hunk) -> str:
    shown = ["the hunk:", *(f"  {line}" for line in hunk.render().splitlines()[:_SHOWN_LINES])]
    if not any(line[0] == " " for line in hunk.lines):
        shown.append("it has no context lines, so it fits only a file with exactly its old text")
    at = nearest(lines, hunk)
    if at is None:
        at = max(min(hunk.old_start - 1, len(lines) - len(hunk.before)), 0)
    shown.append("the nearest text upstream (! marks lines that the hunk does not expect):")
    for number, line in enumerate(lines[at : at + min(len(hunk.before) + 1, _SHOWN_LINES)], at + 1):
        differs = line not in hunk.before and number <= at + len(hunk.before)
        shown.append(f"{'!' if differs else ' '} {number:>5} " + line.removesuffix("\n"))
    return "\n".join(shown)


def _store(tree: Tree, batch: Sequence[FileDiff], results: Sequence[File]) -> None:
    for diff, result in zip(batch, results, strict=True):
        if diff.new is None and result.data and diff.binary is None:
            raise DoesNotApply(
                PatchStatus.CONFLICT, f"{installed_path(diff.path)}: it holds more than the patch deletes"
            )
        if diff.old and diff.vacates:
            tree.written[diff.old] = None
    tree.written.update({diff.new: result for diff, result in zip(batch, results, strict=True) if diff.new})
