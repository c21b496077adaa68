"""Applying a series to its pristine base in one pass, going on after a failure."""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from orchestrator.stack import layout
from orchestrator.stack.applying.applier import Effect, apply_diffs
from orchestrator.stack.applying.dependencies import infer_needs
from orchestrator.stack.applying.outcome import Applied, DoesNotApply, PatchOutcome, PatchStatus
from orchestrator.stack.bases.base import Base, open_base
from orchestrator.stack.bases.platforms import Platform
from orchestrator.stack.diffs.diff import FileDiff
from orchestrator.stack.git import Git
from orchestrator.stack.series.model import Stack
from orchestrator.stack.series.patchfile import Patch
from orchestrator.stack.tree import Tree

_WAY_OUT = (
    "no wheel of SGLang holds that file: use a git base in stack.yaml (base: {git: URL, ref: REF}) with a component "
    "that builds it, or take that file out of the patch"
)


@contextmanager
def scratch_git() -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="dsv4ops-") as folder:
        yield Git(Path(folder))


def apply_in_full(stack: Stack, selection: Collection[str], platform: Platform | None = None) -> tuple[Base, Applied]:
    """Raises unless every selected patch applies. A corrupt one is refused before the base is fetched."""
    stack.refuse_corrupt(selection)
    base = open_base(stack, platform)
    applied = apply_series(stack.patches, base, selection)
    applied.require_success()
    return base, applied


def apply_series(patches: Sequence[Patch], base: Base, selection: Collection[str] | None = None) -> Applied:
    """`selection` overrides which patches are on."""
    selected = {patch.name for patch in patches if patch.enabled} if selection is None else selection
    needs = infer_needs(patches, base)
    tree, authors = Tree(base), defaultdict(list)
    statuses = {patch.name: PatchStatus.OFF for patch in patches if patch.name not in selected}
    outcomes = []
    with scratch_git() as scratch:
        for patch in patches:
            requires = needs[patch.name]
            if patch.name not in selected:
                outcomes.append(PatchOutcome(patch, PatchStatus.OFF, requires, cause=patch.fault or ""))
                continue
            try:
                _require(requires, statuses)
                effect = apply_patch(patch, tree, base, scratch)
            except DoesNotApply as error:
                outcomes.append(PatchOutcome(patch, error.status, requires, error.cause, error.detail))
            else:
                tree.update(effect.written)
                for path in effect.written:
                    authors[path].append(patch.name)
                outcomes.append(
                    PatchOutcome(
                        patch, PatchStatus.APPLIED, requires, notes=tuple(effect.notes), written=effect.written
                    )
                )
            statuses[patch.name] = outcomes[-1].status
    return Applied(tuple(outcomes), tree, tree.changes(), authors)


def apply_patch(patch: Patch, tree: Tree, base: Base, scratch: Git) -> Effect:
    if patch.fault:
        raise DoesNotApply(PatchStatus.CORRUPT, patch.fault)
    inside, outside = split_by_base(patch.diffs, tree, base)
    if foreign := [path for diff in outside for path in diff.paths if not layout.is_development_only(path)]:
        raise DoesNotApply(PatchStatus.OUTSIDE_BASE, f"it changes {', '.join(foreign)}, outside the base", _WAY_OUT)
    skipped = ", ".join(diff.path for diff in outside)
    if not inside:
        cause = f"it changes only tests, benchmarks or docs, which no release holds: {skipped}"
        raise DoesNotApply(PatchStatus.OUTSIDE_BASE, cause, "disable or remove it")
    effect = apply_diffs(tree, inside, scratch)
    if outside:
        effect.notes.append(f"skipped, as tests, benchmarks or docs outside the base: {skipped}")
    return effect


def split_by_base(diffs: Sequence[FileDiff], tree: Tree, base: Base) -> tuple[list[FileDiff], list[FileDiff]]:
    """The diffs that can reach a release, and the rest."""
    inside: list[FileDiff] = []
    outside: list[FileDiff] = []
    for diff in diffs:
        # Wheels leave out some of the tests and docs that lie within the package.
        unshipped = (
            diff.old is not None
            and layout.is_development_only(diff.old)
            and not (tree.has(diff.old) or tree.has(diff.path) or any(diff.old == other.new for other in inside))
        )
        if all(map(base.holds, diff.paths)) and not unshipped:
            inside.append(diff)
        else:
            outside.append(diff)
    return inside, outside


def _require(requires: Sequence[str], statuses: Mapping[str, PatchStatus]) -> None:
    for name in requires:
        status = statuses.get(name, PatchStatus.APPLIED)
        if status is PatchStatus.OFF:
            raise DoesNotApply(PatchStatus.BLOCKED, f"it needs {name}, which is off", "turn both on, or both off")
        if status not in (PatchStatus.APPLIED, PatchStatus.UPSTREAMED):
            raise DoesNotApply(PatchStatus.BLOCKED, f"it needs {name}, which does not apply")
