"""The `series` file: quilt's format, with `#off NAME` for a disabled patch. Edits keep every other line."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.userfiles import read_text, shown

MAX_PATCHES = 2000

_OFF = re.compile(r"#off\s+(?=\S+(?:\s+-\S+)*\s*(?:#|$))|#\s*off\s+(?=\S+\.patch\b)", re.IGNORECASE)


@dataclass(frozen=True)
class SeriesEntry:
    file: str
    enabled: bool = True
    strip: int | None = None
    tail: str = ""  # the options and the comment, as written

    @property
    def name(self) -> str:
        return self.file.removesuffix(".patch")

    def __str__(self) -> str:
        return f"{'' if self.enabled else '#off '}{self.file}{self.tail}"


@dataclass(frozen=True)
class Series:
    lines: tuple[SeriesEntry | str, ...] = ()

    @property
    def entries(self) -> list[SeriesEntry]:
        return [line for line in self.lines if isinstance(line, SeriesEntry)]

    def entry(self, name: str) -> SeriesEntry:
        """By name or by file name."""
        entries = {entry.name: entry for entry in self.entries}
        if found := entries.get(name.removesuffix(".patch")):
            return found
        hint = did_you_mean(name, entries) or "`dsv4ops patch list` shows the names"
        raise BadInput(f'the series has no patch "{name}"', hint)

    def switched(self, names: Iterable[str], enabled: bool) -> "Series":
        chosen = set(names)
        return Series(
            tuple(
                replace(line, enabled=enabled) if isinstance(line, SeriesEntry) and line.name in chosen else line
                for line in self.lines
            )
        )

    def replaced(self, old: SeriesEntry, *new: SeriesEntry | str) -> "Series":
        at = self.lines.index(old)
        return Series((*self.lines[:at], *new, *self.lines[at + 1 :]))

    def without(self, entry: SeriesEntry) -> "Series":
        """A comment on the entry's own line stays behind."""
        _, sign, comment = entry.tail.partition("#")
        return self.replaced(entry, *([f"# {entry.name}:{comment}"] if sign else []))

    def inserted(self, *new: SeriesEntry | str, before: str | None = None, after: str | None = None) -> "Series":
        """At the end unless told otherwise."""
        if before is not None:
            at = self._block(self.entry(before)).start
        else:
            at = len(self.lines) if after is None else self._block(self.entry(after)).stop
        return Series((*self.lines[:at], *new, *self.lines[at:]))

    def moved(self, entry: SeriesEntry, before: str | None, after: str | None) -> "Series":
        block = self._block(entry)
        rest = Series((*self.lines[: block.start], *self.lines[block.stop :]))
        return rest.inserted(*self.lines[block], before=before, after=after)

    def _block(self, entry: SeriesEntry) -> slice:
        """An entry with the comment lines right above it, unless those open the file."""
        start = at = self.lines.index(entry)
        while start and isinstance(line := self.lines[start - 1], str) and line.strip():
            start -= 1
        return slice(start or at, at + 1)

    def render(self) -> bytes:
        if len(self.entries) > MAX_PATCHES:
            raise BadInput(f"a stack may have at most {MAX_PATCHES} patches")
        return "".join(f"{line}\n" for line in self.lines).encode()


def read_series(path: Path) -> Series:
    lines: list[SeriesEntry | str] = []
    first_seen: dict[str, int] = {}
    for number, text in enumerate(read_text(path).splitlines(), 1):
        try:
            line = _parse_line(text)
        except ValueError as error:
            raise BadInput(f"{shown(path)}:{number}: {error}") from error
        if isinstance(line, SeriesEntry):
            first = first_seen.setdefault(line.name, number)
            if first != number:
                message = f'{shown(path)}:{number}: "{line.file}" is a duplicate of line {first}'
                raise BadInput(message, "remove one of them")
        lines.append(line)
    if len(first_seen) > MAX_PATCHES:
        raise BadInput(f"{shown(path)}: {len(first_seen)} patches, and a stack may have at most {MAX_PATCHES}")
    return Series(tuple(lines))


def _parse_line(text: str) -> SeriesEntry | str:
    line = text.strip().strip("\ufeff\x1a")
    off = _OFF.match(line)
    if not off and (not line or line.startswith("#")):
        return text.rstrip()
    line = line[off.end() if off else 0 :]
    file, *options = re.sub(r"\s#.*", "", line).split()
    if file.startswith("/") or ".." in file.split("/") or "\0" in file:
        raise ValueError(f'"{file}" escapes the stack\'s folder')
    strip = None
    for option in options:
        if not re.fullmatch(r"-p\d", option):
            raise ValueError(f'"{option}" after "{file}": a line takes one file name without spaces, -pN and a comment')
        strip = int(option[2:])
    return SeriesEntry(file.removeprefix("./"), not off, strip, line[len(file) :])
