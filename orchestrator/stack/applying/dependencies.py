"""Which patches need which: by `Requires:`, and because they change or lean on each other's lines."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.stack.bases.base import Base
from orchestrator.stack.diffs.diff import FileDiff, Hunk, split_lines
from orchestrator.stack.diffs.locate import locate
from orchestrator.stack.layout import is_development_only
from orchestrator.stack.series.model import refuse_cycles
from orchestrator.stack.series.patchfile import Patch

Needs = Mapping[str, tuple[str, ...]]
_Phrase = tuple[str, ...]


def infer_needs(patches: Sequence[Patch], base: Base) -> Needs:
    """Each patch's direct needs, in series order. Patches that are off or do not apply have them too."""
    as_listed = _History(base)
    # What does not fit the patches that are on was most likely made on top of some that are off.
    all_on = None if all(patch.enabled for patch in patches) else _History(base)
    order = {patch.name: index for index, patch in enumerate(patches)}
    needs = {}
    for patch in patches:
        fits, inferred = as_listed.add(patch, patch.enabled)
        if all_on:
            fits_otherwise, otherwise = all_on.add(patch, True)
            if fits_otherwise and not fits:
                inferred = otherwise
        names = {*(inferred - {patch.name}), *patch.header.requires} & order.keys()
        needs[patch.name] = tuple(sorted(names, key=order.__getitem__))
    refuse_cycles(needs)
    return needs


def needed_by(names: Iterable[str], needs: Needs) -> list[str]:
    """All that `names` need, directly or not."""
    start = set(names)
    found, pending = set(start), list(start)
    while pending:
        new = set(needs[pending.pop()]) - found
        found |= new
        pending += new
    return [name for name in needs if name in found and name not in start]


def dependents_of(names: Iterable[str], needs: Needs) -> list[str]:
    """All that need one of `names`, directly or not."""
    users: dict[str, tuple[str, ...]] = dict.fromkeys(needs, ())
    for name, needed in needs.items():
        for other in needed:
            users[other] += (name,)
    return needed_by(names, users)


@dataclass
class _Blame:
    """A file with who wrote each line, and who cut lines out just above it. The empty name is the base."""

    lines: list[str] | None  # None: there is no such file
    origin: str = ""  # who made, moved, deleted or wholly replaced it
    authors: list[str] = field(default_factory=list)
    cuts: list[str] = field(default_factory=lambda: [""])
    opaque: bool = False  # a binary patch replaced it, so its lines are unknown and each change needs the last

    def under(self, hunk: Hunk, at: int) -> set[str]:
        end = at + len(hunk.before)
        return {*self.authors[at:end], *self.cuts[at + (not hunk.at_start) : end + hunk.at_end]}

    def patched(self, name: str, placed: Iterable[tuple[int, Hunk]]) -> "_Blame":
        lines, authors, cuts = list(self.lines or ()), list(self.authors), list(self.cuts)
        for at, hunk in sorted(placed, key=lambda item: -item[0]):
            for line in hunk.lines:
                if line[0] == "-":
                    del lines[at], authors[at], cuts[at]
                    cuts[at] = name
                    continue
                if line[0] == "+":
                    lines.insert(at, line[1:])
                    authors.insert(at, name)
                    cuts.insert(at + 1, "")
                at += 1
        return _Blame(lines, self.origin, authors, cuts)


class _History:
    """Replays the patches that are on and fit. Of the others it remembers what they would have brought."""

    def __init__(self, base: Base) -> None:
        self.base = base
        self.files: dict[str, _Blame] = {}
        self.absent_origins: dict[str, str] = {}
        self.absent_phrases: dict[str, dict[_Phrase, str]] = defaultdict(dict)
        self.blob_makers: dict[str, str] = {}
        self.mode_setters: dict[str, str] = {}

    def add(self, patch: Patch, enabled: bool) -> tuple[bool, set[str]]:
        """Whether it fits, and what it needs."""
        needs: set[str] = set()
        written: dict[str, _Blame] = {}
        fits = True
        held = [diff for diff in patch.diffs if all(map(self.base.holds, diff.paths))]
        for diff in held:
            needs |= self._whole_file_needs(patch.name, diff)
            fits &= self._replay(patch.name, diff, written, needs)
        if fits and enabled:
            self.files.update(written)
        else:
            self._remember(patch.name, held)
        return fits, needs

    def _whole_file_needs(self, name: str, diff: FileDiff) -> set[str]:
        """Binary contents and modes have no lines to blame, so they go by who last set them, on or off."""
        old_blob, _, new_blob = (blob[:7] for blob in diff.blobs.partition(".."))
        unreadable = diff.old and (diff.binary or self._file(diff.old).opaque)
        needs = {self.blob_makers.get(old_blob, "")} if unreadable else set()
        if diff.new and new_blob:
            self.blob_makers[new_blob] = name
        if diff.old and diff.new:
            setter = self.mode_setters.get(diff.old, "")
            if diff.executable is not None and not diff.hunks:
                needs.add(setter)
            self.mode_setters[diff.new] = setter if diff.executable is None else name
            if diff.old != diff.new:
                self.absent_phrases[diff.new] = dict(self.absent_phrases[diff.old])
        return needs

    def _file(self, path: str) -> _Blame:
        if path not in self.files:
            file = self.base.read(path)
            lines = split_lines(file.data) if file else None
            count = len(lines or ())
            self.files[path] = _Blame(lines, authors=[""] * count, cuts=[""] * (count + 1))
        return self.files[path]

    def _replay(self, name: str, diff: FileDiff, written: dict[str, _Blame], needs: set[str]) -> bool:
        path = diff.old or diff.path
        source = (None if diff.copy else written.get(path)) or self._file(path)
        target = written.get(diff.path) or self._file(diff.path)
        needs |= {source.origin, target.origin}
        creates = source.lines is None and diff.may_create
        if source.lines is None and not creates:
            needs |= {self.absent_origins.get(path, ""), *self._suppliers(path, source, diff.hunks)}
            # A test or doc that the wheel leaves out is skipped, and does not keep the patch from applying.
            return path not in self.absent_origins and is_development_only(path)
        if diff.new and diff.new != diff.old and target.lines is not None:
            needs.add(self.absent_origins.get(diff.new, ""))
            return False
        hunks = () if source.opaque else diff.hunks
        fits = locate(source.lines or [], hunks)
        placed = [(fit.at, hunk) for fit, hunk in zip(fits, hunks, strict=True) if fit]
        needs.update(*(source.under(hunk, at) for at, hunk in placed))
        if misfits := [hunk for fit, hunk in zip(fits, hunks, strict=True) if not fit]:
            needs |= self._suppliers(path, source, misfits)
            return False
        if diff.binary:
            needs.update(source.authors, source.cuts)
        result = source.patched(name, placed)
        result.opaque = source.opaque or diff.binary is not None
        if creates or diff.old != diff.new or result.opaque:
            result.origin = name
        if diff.vacates:
            written[path] = _Blame(None, name)
        if diff.new:
            written[diff.new] = result
        return True

    def _suppliers(self, path: str, file: _Blame, hunks: Sequence[Hunk]) -> set[str]:
        """Who brings what these hunks expect. They fit nowhere, so it goes by their text and not by their place."""
        lines, offered = file.lines or [], self.absent_phrases[path]
        wanted = set().union(*(_phrases(hunk.before) for hunk in hunks))
        missing = (wanted & offered.keys()) - _phrases(lines) if offered else set()
        unique = (phrase[0] for phrase in wanted if len(phrase) == 1 and lines.count(phrase[0]) == 1)
        return {offered[phrase] for phrase in missing} | {file.authors[lines.index(line)] for line in unique}

    def _remember(self, name: str, diffs: Sequence[FileDiff]) -> None:
        for diff in diffs:
            if diff.old != diff.new or diff.may_create:
                self.absent_origins.update(dict.fromkeys(diff.paths if diff.vacates else [diff.path], name))
            for hunk in diff.hunks:
                self.absent_phrases[diff.path].update(dict.fromkeys(_phrases(hunk.after) - _phrases(hunk.before), name))


def _phrases(lines: list[str]) -> set[_Phrase]:
    """Runs of up to three lines. A deletion shows as two lines that have become neighbours."""
    return {tuple(lines[at : at + size]) for size in (1, 2, 3) for at in range(len(lines) - size + 1)}
