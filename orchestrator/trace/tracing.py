"""A whole trace: search, judge, and save the newest match."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet.model import Worker, names
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.trace import silence
from orchestrator.trace.capture import capture
from orchestrator.trace.query import TraceQuery
from orchestrator.trace.saving import refuse_overwriting, save
from orchestrator.trace.search import LogSource, TraceResult, in_files, judged, on_workers, with_references


@dataclass(frozen=True)
class TraceReport:
    result: TraceResult
    why_nothing: list[tuple[str, str]]
    """If nothing matched: each place, with a reason."""
    saved: Path | None = None
    unsaved: CannotTell | None = None
    """Why the match could not be saved. What was found is worth showing all the same."""


def trace_files(query: TraceQuery, logs: Sequence[Path]) -> TraceReport:
    if query.save:
        refuse_overwriting(query.save, logs)
    return _report(query, in_files(logs, query.search))


def trace_workers(
    query: TraceQuery,
    sessions: Sessions,
    workers: Sequence[Worker],
    *,
    has_router: bool,
    timeout: float,
    consent: Callable[[str], None],
    tell: Callable[[str], None],
) -> TraceReport:
    """`consent` is asked before request logging is turned on, and raises unless the operator agrees."""
    if not workers:
        raise BadInput("no worker is chosen, and only workers log requests", "widen --limit")
    if query.capture:
        consent(f"Log every user's prompts and replies on {names(workers)} for up to {query.capture.as_typed}?")
        found = capture(sessions, workers, query.search, query.capture.seconds, tell)
    else:
        found = on_workers(sessions, dict.fromkeys(workers, query.search), timeout)
    return _report(query, with_references(sessions, found, has_router))


def _report(query: TraceQuery, places: list[LogSource]) -> TraceReport:
    result = judged(places, query.given, query.search.most)
    if not result.requests:
        reasons = silence.during_capture if query.capture else silence.reasons
        return TraceReport(result, [(place.name, why) for place in places for why in reasons(place)])
    if not query.save:
        return TraceReport(result, [])
    try:
        return TraceReport(result, [], saved=save(result.requests[-1], query.save))
    except CannotTell as error:
        return TraceReport(result, [], unsaved=error)
