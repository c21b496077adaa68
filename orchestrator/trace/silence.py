"""Why a search found nothing."""

from collections.abc import Iterator

from orchestrator.remote.logs.lines import Tally
from orchestrator.trace.search import LogSource
from orchestrator.trace.wording import clock


def reasons(place: LogSource) -> Iterator[str]:
    """Beside the place's gaps, which say what could not be searched at all."""
    found, tally = place.found, place.found.tally
    if found.gaps and not (tally.request_lines if tally.unread else tally.entries):
        return
    if found.logging and not found.logging.on:
        yield "request logging is off; --capture 10m turns it on for a while"
    elif found.logging and found.logging.level < 2:
        yield f"request logging is at level {found.logging.level}, too low to hold any text; --capture 10m raises it"
    elif tally.client_lines:
        yield "requests were logged with their text, and none matches (JSON at level 2 cuts long messages)"
    elif tally.request_lines:
        yield "none of its request lines has a client's messages: the log level was below 2, or none was a chat"
    elif found.logging:
        yield "request logging is on, but no request was logged in this window"
    elif not tally.outside:
        yield "it holds no request line: request logging was off, or this is not a worker's log"
    if tally.oldest and found.since and tally.oldest < found.since:
        yield f"--since leaves out older entries; the oldest is from {clock(tally.oldest)}"
    elif tally.outside:
        yield "there are request lines outside the window of --since and --until"
    elif tally.oldest:
        yield f"its oldest entry is from {clock(tally.oldest)}; anything earlier is gone"
    yield from _dropped(tally)


def during_capture(place: LogSource) -> Iterator[str]:
    tally = place.found.tally
    if not place.found.gaps:
        yield "no request that came during the capture matches" if tally.request_lines else "no request came in time"
    yield from _dropped(tally)


def _dropped(tally: Tally) -> Iterator[str]:
    if tally.suppressed:
        yield f"the journal dropped {tally.suppressed:,} lines at its rate limit; raise the unit's LogRateLimitBurst="
