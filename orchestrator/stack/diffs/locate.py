"""Where a hunk fits in a file, by git's rules: every line must match, and the nearest place wins."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.stack.diffs.diff import Hunk


class Fit(NamedTuple):
    at: int  # an index into the file's lines
    offset: int
    rivals: tuple[int, ...]  # where else it would fit


def locate(lines: list[str], hunks: Sequence[Hunk]) -> list[Fit | None]:
    fits: list[Fit | None] = []
    taken: list[range] = []
    growth = 0
    for hunk in hunks:
        size = len(hunk.before)
        expected = max(hunk.new_start - 1, 0) - growth
        growth += len(hunk.after) - size
        free = [at for at in _places(lines, hunk) if not _overlaps(range(at, at + size), taken)]
        if not free:
            fits.append(None)
            continue
        _, _, at = min((abs(at - expected), at < expected, at) for at in free)
        taken.append(range(at, at + size))
        fits.append(Fit(at, at - max(hunk.old_start - 1, 0), tuple(other for other in free if other != at)))
    return fits


def _overlaps(place: range, taken: Sequence[range]) -> bool:
    return any(place.start < other.stop and other.start < place.stop for other in taken)


def occurrences(lines: list[str], block: list[str]) -> Iterator[int]:
    # The longest line is the likeliest to be rare, and list.index finds it at C speed.
    anchor = block.index(max(block, key=len))
    at = anchor - 1
    while True:
        try:
            at = lines.index(block[anchor], at + 1)
        except ValueError:
            return
        if lines[at - anchor : at - anchor + len(block)] == block:
            yield at - anchor


def nearest(lines: list[str], hunk: Hunk) -> int | None:
    """Where the most of the hunk's lines line up, for showing a person."""
    places = defaultdict(list)
    for number, line in enumerate(lines):
        places[line.strip()].append(number)
    votes: Counter[int] = Counter()
    for index, line in enumerate(hunk.before):
        if line.strip():
            for number in places[line.strip()]:
                votes[max(number - index, 0)] += 1000 // len(places[line.strip()]) + 1
    return max(votes, key=lambda at: (votes[at], -abs(at - hunk.old_start)), default=None)


def _places(lines: list[str], hunk: Hunk) -> list[int]:
    if not any(line[0] == " " for line in hunk.lines):
        # With no context git would put an insertion at the end of any file.
        return [0] if lines == hunk.before else []
    last = len(lines) - len(hunk.before)
    return [
        at
        for at in occurrences(lines, hunk.before)
        if (at == 0 or not hunk.at_start) and (at == last or not hunk.at_end)
    ]
