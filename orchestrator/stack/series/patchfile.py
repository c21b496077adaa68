"""One patch file, parsed."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.stack.diffs.diff import FileDiff, encode
from orchestrator.stack.diffs.parser import CorruptDiff, clean_text, parse_diff
from orchestrator.stack.series.header import BadHeader, Header, parse_header
from orchestrator.userfiles import shown

MAX_PATCH_BYTES = 32 << 20


@dataclass(frozen=True)
class Patch:
    """A patch that cannot be read has a `fault` and no diffs, so that the rest of its stack can still be judged."""

    name: str
    path: Path
    enabled: bool = True
    data: bytes = b""
    preamble: str = ""
    header: Header = field(default_factory=Header)
    diffs: tuple[FileDiff, ...] = ()
    fault: str | None = None

    def count(self, sign: str) -> int:
        return sum(line[0] == sign for diff in self.diffs for hunk in diff.hunks for line in hunk.lines)

    @property
    def paths(self) -> set[str]:
        return {path for diff in self.diffs for path in diff.paths}


def read_patch(name: str, path: Path, enabled: bool = True, strip: int | None = None) -> Patch:
    try:
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, MAX_PATCH_BYTES) + 1)
    except OSError as error:
        return Patch(name, path, enabled, fault=f"{shown(path)}: {error.strerror}")
    return parse_patch(name, path, data, enabled, strip)


def parse_patch(
    name: str, path: Path, data: bytes, enabled: bool = True, strip: int | None = None, takes_links: bool = False
) -> Patch:
    patch = Patch(name, path, enabled, data)
    if len(data) > MAX_PATCH_BYTES:
        return replace(patch, fault=f"{shown(path)}: over the limit of {MAX_PATCH_BYTES >> 20} MiB for one patch")
    try:
        preamble, diffs = parse_diff(clean_text(data), strip, takes_links)
        return replace(patch, preamble=preamble, header=parse_header(preamble), diffs=diffs)
    except (CorruptDiff, BadHeader) as error:
        return replace(patch, fault=f"{shown(path)}:{error.line}: {error}")


def canonical(patch: Patch) -> bytes:
    """The patch as quilt can apply it: byte for byte, unless its line ends, its paths or a slip must be put right."""
    text = clean_text(patch.data)
    names = re.findall(r"^(?:\+\+\+|---|diff --git) [^/\s]+/([^\t\n]+?)(?: b/.*|\t.*)?$", text, re.MULTILINE)
    if {diff.old or diff.path for diff in patch.diffs} <= set(names) and not any(diff.repair for diff in patch.diffs):
        return encode(text if text.endswith("\n") else text + "\n")
    return render_patch(patch.preamble, patch.diffs)


def render_patch(preamble: str, diffs: tuple[FileDiff, ...]) -> bytes:
    above = f"{preamble.rstrip()}\n\n" if preamble.strip() else ""
    return encode(above + "".join(diff.render() for diff in diffs))
