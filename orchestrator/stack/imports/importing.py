"""Bringing patches into a stack."""

from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.stack.applying.apply import apply_series
from orchestrator.stack.applying.outcome import Applied, PatchOutcome
from orchestrator.stack.applying.syntax import with_syntax_judged
from orchestrator.stack.bases.base import Base, pinned_base
from orchestrator.stack.bases.pins import pin_file
from orchestrator.stack.config import parse_source
from orchestrator.stack.diffs.diff import encode
from orchestrator.stack.diffs.parser import CorruptDiff, clean_text, parse_diff
from orchestrator.stack.imports import overlays
from orchestrator.stack.imports.links import with_links_as_copies
from orchestrator.stack.imports.ordering import in_given_order, order_that_applies
from orchestrator.stack.imports.sources import Incoming, IncomingPatches, read_source
from orchestrator.stack.layout import installed_path
from orchestrator.stack.series.create import config_file, editing_or_creating
from orchestrator.stack.series.header import BadHeader, fields, parse_header
from orchestrator.stack.series.listfile import Series, SeriesEntry
from orchestrator.stack.series.model import CONFIG, SERIES, Stack, check_requirements, stack_folder
from orchestrator.stack.series.patchfile import Patch, canonical, parse_patch
from orchestrator.stack.series.transaction import commit
from orchestrator.userfiles import shown


@dataclass(frozen=True)
class Imported:
    stack: str
    names: list[str]
    notes: list[str]
    applied: Applied  # the whole stack

    @property
    def outcomes(self) -> list[PatchOutcome]:
        return [outcome for outcome in self.applied.outcomes if outcome.patch.name in self.names]


def import_patches(
    workspace: Path,
    name: str | None,
    source: str,
    *,
    base: str | None = None,
    repository: Path | None = None,
    order: str | None = None,
    keep_going: bool = False,
) -> Imported:
    """Append to the stack, or create it on `base`. Patches that do not apply are taken too; corrupt ones are not."""
    name = name or stack_folder(workspace, None).name
    base_source = parse_source(base) if base else None
    found = read_source(source, repository)
    if not (found.patches or found.whole_files):
        raise _no_patches(found)
    with editing_or_creating(workspace, name, base_source) as stack:
        pinned = pinned_base(stack)
        if found.whole_files:
            found = overlays.as_patch(found.folder, found.whole_files, apply_series(stack.patches, pinned).tree)
        if not found.patches:
            raise _no_patches(found)
        notes = [*found.notes, *(f"left out: {item}" for item in found.left_out)]
        if order:
            found = _as_ordered(found, order, notes)
        lines, patches = _take(stack, pinned, found, notes, keep_going)
        edited = stack.edited(Series((*stack.series.lines, *lines)), patches)
        check_requirements(edited.patches)
        applied = apply_series(edited.patches, pinned)
        if applied.failures and not found.ordered:
            edited, applied = _in_best_order(stack, edited, applied, pinned, notes)
        files = {
            **config_file(stack),
            **pin_file(stack.folder, *pinned.pin),
            **{f"{patch.name}.patch": canonical(patch) for patch in patches},
            SERIES: edited.series.render(),
        }
        commit(stack.folder, files)
    return Imported(name, [patch.name for patch in patches], notes, with_syntax_judged(applied))


def _no_patches(found: IncomingPatches) -> BadInput:
    return BadInput("there are no patches there", "\n".join(f"left out: {item}" for item in found.left_out[:20]))


def _as_ordered(found: IncomingPatches, order: str, notes: list[str]) -> IncomingPatches:
    ordered = in_given_order(found.patches, order, notes)
    was_on = {patch.name for patch in found.patches if patch.enabled}
    for patch in ordered:
        if patch.name in was_on and not patch.enabled:
            notes.append(f"{patch.name}: off, as --order was not seen to apply it")
    return IncomingPatches([*ordered])


def _in_best_order(
    stack: Stack, edited: Stack, applied: Applied, base: Base, notes: list[str]
) -> tuple[Stack, Applied]:
    """`edited` with its new patches in another order, if fewer fail that way. Those of `stack` keep their places."""
    better = order_that_applies(edited.patches, applied, base)
    if not better:
        return edited, applied
    old_names = {patch.name for patch in stack.patches}
    entries = [edited.series.entry(patch.name) for patch in better if patch.name not in old_names]
    reordered = edited.edited(Series((*stack.series.lines, *entries)))
    again = apply_series(reordered.patches, base)
    if len(again.failures) >= len(applied.failures):
        return edited, applied
    listed = ", ".join(entry.name for entry in entries if entry.enabled)
    notes.append(f"the order of the file names does not apply; the series has this order instead: {listed}")
    return reordered, again


def _take(
    stack: Stack, base: Base, found: IncomingPatches, notes: list[str], keep_going: bool
) -> tuple[list[SeriesEntry | str], list[Patch]]:
    lines: list[SeriesEntry | str] = []
    patches = []
    present = {patch.name: patch for patch in stack.patches}
    names = present.keys() | {incoming.name for incoming in found.patches}
    in_place = all(incoming.origin.resolve().parent == stack.folder.resolve() for incoming in found.patches)
    if (stack.folder / SERIES).exists() and not (stack.folder / CONFIG).exists() and not in_place:
        raise BadInput(f"{shown(stack.folder)} has a series of its own", "import that folder, or choose another stack")
    parsed = [_parse(incoming, names, notes) for incoming in found.patches]
    without_links = {patch.name: patch for patch in with_links_as_copies(parsed, stack.patches, base)}
    for patch in parsed:
        for link in (diff.new for diff in patch.diffs if diff.is_link and diff.new):
            notes.append(
                f"{patch.name}: the symlink {installed_path(link)} is taken as copies, which no rebase updates"
            )
    for line in found.lines:
        if isinstance(line, str):
            lines.append(line)
            continue
        patch = without_links[line.name]
        target = stack.folder / f"{patch.name}.patch"
        if patch.fault and patch.enabled and not keep_going:
            hint = "nothing was imported; fix or remove it, or import the rest with --keep-going"
            raise BadInput(f"{patch.name} is corrupt: {patch.fault}", hint)
        if patch.fault:
            notes.append(f"left out: {patch.fault}")
        elif patch.name in present and present[patch.name].data == canonical(patch):
            notes.append(f"left out: {patch.name} (the stack has it already)")
        elif patch.name in present or (target.exists() and target.resolve() != line.origin.resolve()):
            hint = "rename it, or remove the stack's; nothing was imported"
            raise BadInput(f'"{patch.name}" is a duplicate: {shown(stack.folder)} has another of that name', hint)
        else:
            lines.append(SeriesEntry(target.name, patch.enabled, tail=line.comment))
            patches.append(patch)
            if patch.header.check:
                notes.append(f"{patch.name}: a rollout will run its check on the hosts: {patch.header.check}")
    return (lines if patches else []), patches


def _parse(incoming: Incoming, names: set[str], notes: list[str]) -> Patch:
    """Prose that was written with no thought of our header may look like it. Quoted, it is prose again."""
    text = clean_text(incoming.data)
    try:
        count = parse_diff(text, incoming.strip, takes_links=True)[0].count("\n")
    except CorruptDiff:
        count = 0
    lines = text.split("\n")
    while flaw := _header_flaw(lines[:count], names):
        lines[flaw.line - 1] = f"> {lines[flaw.line - 1]}"
        notes.append(f"{shown(incoming.origin)}:{flaw.line}: kept as prose: {flaw}")
        incoming = replace(incoming, data=encode("\n".join(lines)))
    return parse_patch(
        incoming.name, incoming.origin, incoming.data, incoming.enabled, incoming.strip, takes_links=True
    )


def _header_flaw(lines: list[str], names: set[str]) -> BadHeader | None:
    try:
        parse_header("\n".join(lines))
    except BadHeader as error:
        return error
    for number, key, value in fields(lines):
        words = value.replace(",", " ").replace(".patch", "").split()
        if key == "Requires" and len(words) > 1 and not names.issuperset(words):
            return BadHeader(number, f'"Requires: {value}" is not a list of patches')
    return None
