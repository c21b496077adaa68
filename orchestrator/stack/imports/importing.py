"""Bringing patches into a stack."""

from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.stack.applying.apply import apply_series
from orchestrator.stack.applying.outcome import Applied
from orchestrator.stack.bases.base import pinned_base
from orchestrator.stack.bases.pins import pin_file
from orchestrator.stack.config import Source
from orchestrator.stack.diffs.diff import encode
from orchestrator.stack.diffs.parser import CorruptDiff, clean_text, parse_diff
from orchestrator.stack.imports.ordering import in_given_order, order_that_applies
from orchestrator.stack.imports.sources import Incoming, IncomingPatches
from orchestrator.stack.series.create import config_file, editing_or_creating
from orchestrator.stack.series.header import BadHeader, fields, parse_header
from orchestrator.stack.series.listfile import Series, SeriesEntry
from orchestrator.stack.series.model import CONFIG, SERIES, Stack, check_requirements
from orchestrator.stack.series.patchfile import Patch, canonical, parse_patch
from orchestrator.stack.series.transaction import commit
from orchestrator.userfiles import shown


@dataclass(frozen=True)
class Imported:
    names: list[str]
    notes: list[str]
    applied: Applied


def import_patches(
    workspace: Path, name: str, source: Source | None, found: IncomingPatches, order: str | None
) -> Imported:
    """Append to the stack, or create it. Patches that do not apply are taken too; corrupt ones are not."""
    if not found.patches:
        raise BadInput("there are no patches there", "\n".join(f"left out: {item}" for item in found.left_out[:20]))
    notes = [f"left out: {item}" for item in found.left_out]
    if order:
        ordered = in_given_order(found.patches, order)
        was_on = {patch.name for patch in found.patches if patch.enabled}
        notes += [f"{p.name}: off, as --order does not name it" for p in ordered if p.name in was_on and not p.enabled]
        found = IncomingPatches([*ordered])
    with editing_or_creating(workspace, name, source) as stack:
        lines, patches = _take(stack, found, notes)
        edited = stack.edited(Series((*stack.series.lines, *lines)), patches)
        check_requirements(edited.patches)
        base = pinned_base(stack)
        applied = apply_series(edited.patches, base)
        if applied.failures and not found.ordered and (better := order_that_applies(edited.patches, applied, base)):
            entries = {line.name: line for line in lines if isinstance(line, SeriesEntry)}
            lines = [entries[patch.name] for patch in better if patch.name in entries]
            reordered = edited.edited(Series((*stack.series.lines, *lines)))
            if len((again := apply_series(reordered.patches, base)).failures) < len(applied.failures):
                listed = ", ".join(patch.name for patch in better if patch.name in entries and patch.enabled)
                notes.append(f"the order of the file names does not apply; the series has this order instead: {listed}")
                edited, applied = reordered, again
        files = {f"{patch.name}.patch": canonical(patch) for patch in patches}
        pin = pin_file(stack.folder, *base.pin)
        commit(stack.folder, {**config_file(stack), **pin, **files, SERIES: edited.series.render()})
    return Imported([patch.name for patch in patches], notes, applied)


def _take(stack: Stack, found: IncomingPatches, notes: list[str]) -> tuple[list[SeriesEntry | str], list[Patch]]:
    lines: list[SeriesEntry | str] = []
    patches = []
    present = {patch.name: patch for patch in stack.patches}
    names = present.keys() | {incoming.name for incoming in found.patches}
    in_place = all(incoming.origin.resolve().parent == stack.folder.resolve() for incoming in found.patches)
    if (stack.folder / SERIES).exists() and not (stack.folder / CONFIG).exists() and not in_place:
        raise BadInput(f"{shown(stack.folder)} has a series of its own", "import that folder, or choose another stack")
    for line in found.lines:
        if isinstance(line, str):
            lines.append(line)
            continue
        patch = _parse(line, names, notes)
        target = stack.folder / f"{patch.name}.patch"
        if patch.fault and patch.enabled:
            raise BadInput(f"{patch.name} is corrupt: {patch.fault}", "mend or remove it; nothing was imported")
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
        count = parse_diff(text, incoming.strip)[0].count("\n")
    except CorruptDiff:
        count = 0
    lines = text.split("\n")
    while flaw := _header_flaw(lines[:count], names):
        lines[flaw.line - 1] = f"> {lines[flaw.line - 1]}"
        notes.append(f"{shown(incoming.origin)}:{flaw.line}: kept as prose: {flaw}")
        incoming = replace(incoming, data=encode("\n".join(lines)))
    return parse_patch(incoming.name, incoming.origin, incoming.data, incoming.enabled, incoming.strip)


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
