"""From a work tree's commits back to patch files and a series."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from orchestrator.errors import BadInput, Refused
from orchestrator.stack.applying.applier import Effect
from orchestrator.stack.applying.apply import apply_patch, scratch_git, split_by_base
from orchestrator.stack.applying.differ import diff_revisions
from orchestrator.stack.applying.outcome import DoesNotApply
from orchestrator.stack.bases.base import Base
from orchestrator.stack.diffs.diff import FileDiff
from orchestrator.stack.diffs.parser import CorruptDiff
from orchestrator.stack.git import Git
from orchestrator.stack.layout import installed_path
from orchestrator.stack.series.create import free_name
from orchestrator.stack.series.header import without_requirement
from orchestrator.stack.series.listfile import Series, SeriesEntry
from orchestrator.stack.series.model import SERIES, Stack, check_requirements
from orchestrator.stack.series.patchfile import Patch, parse_patch, render_patch
from orchestrator.stack.tree import Tree
from orchestrator.stack.worktree import messages
from orchestrator.stack.worktree.repository import WorkTree
from orchestrator.stack.worktree.workstate import Fate, RebaseVerdict, WorkState, fingerprint
from orchestrator.userfiles import shown


@dataclass(frozen=True)
class Rewrite:
    """Nothing of this is written yet."""

    stack: Stack
    rewritten: list[Patch]
    dropped: list[str]
    fates: dict[str, Fate]

    def files(self) -> dict[str, bytes | None]:
        entries = {entry.name: entry for entry in self.stack.series.entries}
        return {
            **{entries[patch.name].file: patch.data for patch in self.rewritten},
            SERIES: self.stack.series.render(),
        }


def refuse_if_stale(stack: Stack, state: WorkState) -> None:
    current = {patch.name: fingerprint(patch) for patch in stack.patches}
    changed = [name for name, digest in state.originals.items() if current.get(name) != digest]
    if str(stack.config.base) != state.source:
        changed.append("the base")
    if changed:
        raise BadInput(
            f"{', '.join(changed)} changed in {shown(stack.folder)} since its work tree was opened",
            "undo that, or start again with `dsv4ops patch edit --reset`, which keeps your work on a branch",
        )


def read_back(stack: Stack, base: Base, work: WorkTree, state: WorkState) -> Rewrite:
    tree, fates = Tree(base), dict(state.fates)
    patches: dict[str, Patch] = {}
    with scratch_git() as scratch:
        for (message, name), diffs in _commits(work, state.root):
            original = stack.patch(name) if name in state.originals and name not in patches and name else None
            if not original:
                name = _new_name(stack, message, patches)
            blank = original or Patch(str(name), stack.folder / f"{name}.patch")
            patch = _rewritten(blank, messages.preamble(message, original), diffs + _skipped(blank, diffs, tree, base))
            try:
                effect = apply_patch(patch, tree, base, scratch)
            except DoesNotApply as error:
                raise Refused(f"{patch.name} ({error.status}): {error.cause}", error.detail) from error
            if original:
                fate = _compare(original, diffs, effect, tree, base, scratch)
                # New line numbers are worth a rewrite only when the base changes.
                same = fate.verdict is RebaseVerdict.CLEAN or (fate.verdict is RebaseVerdict.MOVED and not state.target)
                patch = original if same and not messages.is_reworded(original, message) else patch
                fates.setdefault(patch.name, fate)
            patches[patch.name] = patch
            tree.update(effect.written)
    dropped = [name for name in state.originals if name not in patches]
    return _rewrite(stack, state, patches, dropped, fates)


def _new_name(stack: Stack, message: str, given: Iterable[str]) -> str:
    listed = (patch.name for patch in stack.patches)
    on_disk = (path.stem for path in stack.folder.glob("*.patch"))
    subject = message.partition("\n")[0]
    return free_name(subject.lower(), {*given, *listed, *on_disk})


def _commits(work: WorkTree, root: str) -> Iterator[tuple[messages.PatchDescription, tuple[FileDiff, ...]]]:
    previous = root
    if work.git.attempt("merge-base", "--is-ancestor", root, "HEAD")[0]:
        raise BadInput(f"the branch in {shown(work.folder)} no longer starts at the base's commit {root[:12]}")
    listing = work.git.text("rev-list", "--reverse", "--parents", f"{root}..HEAD")
    for commit, *parents in map(str.split, listing.splitlines()):
        if parents != [previous]:
            raise BadInput(f"the branch in {shown(work.folder)} has a merge", f"flatten it: git rebase {root[:12]}")
        try:
            diffs = diff_revisions(work.git, previous, commit)
        except CorruptDiff as error:
            raise BadInput(f"commit {commit[:12]} in {shown(work.folder)}: {error}") from error
        if diffs:
            yield work.describe(commit), diffs
        previous = commit


def _skipped(original: Patch, diffs: Sequence[FileDiff], tree: Tree, base: Base) -> tuple[FileDiff, ...]:
    """A patch's tests and docs are not in the work tree, and must survive its rewriting."""
    present = {path for diff in diffs for path in diff.paths}
    return tuple(diff for diff in split_by_base(original.diffs, tree, base)[1] if diff.path not in present)


def _rewritten(patch: Patch, preamble: str, diffs: tuple[FileDiff, ...]) -> Patch:
    new = parse_patch(patch.name, patch.path, render_patch(preamble, diffs), patch.enabled)
    if new.fault:
        raise BadInput(f"the commit message of {patch.name} does not make a valid header: {new.fault}")
    return new


def _compare(original: Patch, diffs: Sequence[FileDiff], now: Effect, tree: Tree, base: Base, scratch: Git) -> Fate:
    """Whether the file as it stands still does what its commit does."""
    try:
        then = apply_patch(original, tree, base, scratch)
    except DoesNotApply:
        then = None
    if then and then.written == now.written and not split_by_base(diffs, tree, base)[1]:
        return Fate(RebaseVerdict.MOVED if then.moved else RebaseVerdict.CLEAN, detail="\n".join(then.notes))
    followed = [installed_path(diff.path) for diff in diffs if diff.path not in original.paths]
    return Fate(RebaseVerdict.MERGED, f"it now changes {', '.join(followed)}" if followed else "")


def _rewrite(
    stack: Stack, state: WorkState, patches: dict[str, Patch], dropped: list[str], fates: dict[str, Fate]
) -> Rewrite:
    series = _ordered(stack.series, list(patches), list(state.originals)).switched(dropped, False)
    edited = stack.edited(series, patches.values())
    upstreamed = [name for name in dropped if name in fates and fates[name].verdict is RebaseVerdict.UPSTREAMED]
    for name in upstreamed:
        dependents = [patch for patch in edited.patches if name in patch.header.requires]
        freed = [_rewritten(patch, without_requirement(patch.preamble, name), patch.diffs) for patch in dependents]
        edited = edited.edited(series, freed)
    before = {patch.name: patch.data for patch in stack.patches}
    rewritten = [patch for patch in edited.patches if patch.data != before.get(patch.name)]
    for patch in rewritten:
        entry = series.entry(patch.name)
        if entry.strip is not None:  # what is written here is always for -p1
            series = series.replaced(entry, replace(entry, strip=1, tail=entry.tail.replace(f"-p{entry.strip}", "-p1")))
    check_requirements(edited.patches)
    return Rewrite(edited.edited(series), rewritten, dropped, fates)


def _ordered(series: Series, names: list[str], opened: list[str]) -> Series:
    """Follow the branch's order where the user changed it, and put each new patch after its parent."""
    old = [name for name in names if name in opened]
    if old != [name for name in opened if name in old]:
        for name, following in reversed(list(pairwise(old))):
            listed = [entry.name for entry in series.entries]
            if listed.index(name) > listed.index(following):
                series = series.moved(series.entry(name), before=following, after=None)
    for index, name in enumerate(names):
        if name not in opened:
            if index:
                series = series.inserted(SeriesEntry(f"{name}.patch"), after=names[index - 1])
            else:
                series = series.inserted(SeriesEntry(f"{name}.patch"), before=next(iter(old), None))
    return series
