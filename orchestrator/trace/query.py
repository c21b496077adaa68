"""What to look for, checked before any log is read or any host is asked."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.remote.logs.join import Search
from orchestrator.remote.logs.times import duration, moment
from orchestrator.remote.problems import Problem
from orchestrator.trace.search import Given

_LONGEST_CAPTURE = 24 * 3600


@dataclass(frozen=True)
class CaptureSpan:
    """For how long request logging may be on."""

    seconds: float
    as_typed: str


@dataclass(frozen=True)
class TraceQuery:
    search: Search
    given: Given
    capture: CaptureSpan | None = None
    save: Path | None = None
    """Where to write the newest match."""


def checked_search(phrase: str | None, rid: str | None, since: str | None, until: str | None, most: int) -> Search:
    if any(text is not None and not text.strip() for text in (phrase, rid)):
        raise BadInput("the phrase or the rid is empty")
    start, end = _moment("--since", since), _moment("--until", until)
    if start is not None and end is not None and start > end:
        raise BadInput("--since is later than --until")
    return Search(phrase, rid, since, until, most)


def _moment(option: str, text: str | None) -> float | None:
    try:
        return None if text is None else moment(text)
    except Problem as problem:
        hint = 'write it as for journalctl: -2h, "30 min ago", yesterday, "2026-05-01 14:00"'
        raise BadInput(f"{option}: {problem}", hint) from problem


def checked_span(text: str, search: Search, has_files: bool) -> CaptureSpan:
    """A capture logs every user's prompts, so it needs an end, and something to wait for."""
    seconds = duration(text)
    if seconds is None or not 1 <= seconds <= _LONGEST_CAPTURE:
        raise BadInput(f'--capture: "{text}" is not a time span from 1s to 24h', "write it as 90s, 10m or 1h")
    if has_files or search.since or search.until:
        raise BadInput("--capture waits for new requests, so it goes with none of --file, --since and --until")
    if not (search.phrase or search.rid):
        raise BadInput("--capture needs a phrase or a rid to wait for")
    return CaptureSpan(seconds, text)
