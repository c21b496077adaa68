"""Changes to the series. Each is judged in memory, and written only if it leaves the stack no worse."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.stack.applying.apply import apply_series
from orchestrator.stack.applying.dependencies import dependents_of, infer_needs, needed_by
from orchestrator.stack.applying.outcome import Applied
from orchestrator.stack.bases.base import open_base
from orchestrator.stack.series.create import check_name, free_name
from orchestrator.stack.series.listfile import SeriesEntry
from orchestrator.stack.series.model import SERIES, Stack, check_requirements
from orchestrator.stack.series.patchfile import canonical, read_patch
from orchestrator.stack.series.transaction import commit
from orchestrator.userfiles import shown

REMOVED = "removed"


@dataclass(frozen=True)
class Switched:
    changed: list[str]
    notes: list[str]
    applied: Applied  # how the stack applies now


def switch(stack: Stack, names: Sequence[str], enabled: bool, cascade: bool) -> Switched:
    asked = {stack.series.entry(name).name for name in names}
    base = open_base(stack)
    needs = infer_needs(stack.patches, base)
    related = needed_by(asked, needs) if enabled else dependents_of(asked, needs)
    unswitched = [patch.name for patch in stack.patches if patch.enabled != enabled]
    drawn_in = [name for name in related if name in unswitched]
    if drawn_in and not cascade:
        these, those = ", ".join(sorted(asked)), ", ".join(drawn_in)
        if enabled:
            raise BadInput(f"{these} needs what is off: {those}", "pass --cascade to enable those too")
        raise BadInput(f"{these} is needed by {those}", "pass --cascade to disable those too")
    changed = [name for name in unswitched if name in asked or name in drawn_in]
    stack.refuse_corrupt(changed if enabled else ())
    after = stack.edited(stack.series.switched(changed, enabled))
    applied = apply_series(after.patches, base)
    if changed:
        commit(stack.folder, {SERIES: after.series.render()})
    pinned_off = [name for name in changed if not enabled and stack.patch(name).header.pinned]
    notes = [f"{name} is pinned: the workers may not start without it" for name in pinned_off]
    return Switched(changed, notes, applied)


def add(stack: Stack, file: Path, name: str | None, enabled: bool, before: str | None, after: str | None) -> str:
    if name:
        stem = check_name(name.removesuffix(".patch"), "patch")
    else:
        stem = free_name(file.name.removesuffix(".patch").removesuffix(".diff"))
    entry = SeriesEntry(f"{stem}.patch", enabled)
    target = stack.folder / entry.file
    if any(patch.name == stem for patch in stack.patches):
        raise BadInput(f'"{stem}" would be a duplicate: the series has it already', "choose another with --name")
    if target.exists() and not (file.exists() and target.samefile(file)):
        raise BadInput(f"{shown(target)} exists, though the series does not list it", "choose another with --name")
    patch = read_patch(stem, file.absolute(), enabled)
    if patch.fault:
        raise BadInput(patch.fault)
    edited = stack.edited(stack.series.inserted(entry, before=before, after=after), [patch])
    check_requirements(edited.patches)
    if enabled:
        _refuse_new_failures(stack, edited, "pass --off to add it all the same")
    commit(stack.folder, {entry.file: canonical(patch), SERIES: edited.series.render()})
    return stem


def remove(stack: Stack, names: Sequence[str], cascade: bool) -> list[str]:
    """The files are kept in a subfolder: they may be the only copies."""
    asked = {stack.series.entry(name).name for name in names}
    dependents = dependents_of(asked, infer_needs(stack.patches, open_base(stack)))
    if dependents and not cascade:
        message = f"{', '.join(sorted(asked))} is needed by {', '.join(dependents)}"
        raise BadInput(message, "pass --cascade to remove those too")
    gone = [entry for entry in stack.series.entries if entry.name in asked or entry.name in dependents]
    series = stack.series
    files: dict[str, bytes | None] = {}
    kept = {path.stem for path in (stack.folder / REMOVED).glob("*.patch")}
    for entry in gone:
        series = series.without(entry)
        path = stack.folder / entry.file
        if path.is_file():
            name = free_name(entry.name, kept)
            kept.add(name)
            files[f"{REMOVED}/{name}.patch"] = path.read_bytes()
            files[entry.file] = None
    commit(stack.folder, {**files, SERIES: series.render()})
    return [entry.name for entry in gone]


def move(stack: Stack, name: str, before: str | None, after: str | None) -> None:
    entry = stack.series.entry(name)
    if (before is None) == (after is None) or stack.series.entry(before or after or "") == entry:
        raise BadInput(f"where to? Name another patch than {entry.name} with --before or with --after")
    edited = stack.edited(stack.series.moved(entry, before, after))
    needs = infer_needs(stack.patches, open_base(stack))
    old, new = _positions(stack), _positions(edited)
    for user, needed in needs.items():
        for other in needed:
            if old[other] < old[user] and new[other] > new[user]:
                raise BadInput(f"{user} needs {other}, and must stay after it")
    _refuse_new_failures(stack, edited, "the series was left as it was")
    commit(stack.folder, {SERIES: edited.series.render()})


def _positions(stack: Stack) -> dict[str, int]:
    return {patch.name: position for position, patch in enumerate(stack.patches)}


def _refuse_new_failures(stack: Stack, edited: Stack, hint: str) -> None:
    base = open_base(stack)
    applied = apply_series(edited.patches, base)
    failing: Collection[str] = ()
    if applied.failures:
        failing = {outcome.patch.name for outcome in apply_series(stack.patches, base).failures}
    fresh = (outcome for outcome in applied.failures if outcome.patch.name not in failing)
    replace(applied, outcomes=tuple(fresh)).require_success(hint)
    applied.env()
