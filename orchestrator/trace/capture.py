"""Turning request logging on, waiting for a match, and turning it off again."""

import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from orchestrator.errors import CannotTell, Dsv4Error, HostError, Unreachable
from orchestrator.fleet.model import Worker
from orchestrator.fleet.store.store import operator
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.logs import capture as remote
from orchestrator.remote.logs.capture import Capture
from orchestrator.remote.logs.join import Search
from orchestrator.remote.logs.search import Found
from orchestrator.trace.search import on_workers
from orchestrator.trace.wording import clock

_PAUSE = 1.0
_OVERLAP = 10
_GRACE = 8
"""Seconds to wait for a match's Finish lines. A long reply takes longer, but its prefill, with the prompt, does not."""


def capture(
    sessions: Sessions, workers: Sequence[Worker], search: Search, seconds: float, tell: Callable[[str], None]
) -> dict[Worker, Found]:
    began = time.monotonic()
    end = began + seconds
    with _logging_on(sessions, workers, seconds, tell) as (captures, still_on):
        tell(f"request logging is on until {clock(time.time() + seconds)} at the latest; send the request now")

        def look(after: float) -> dict[Worker, Found]:
            # Each host's own clock, so that none needs to agree with ours.
            windows = {each: replace(search, since=f"@{captures[each].started + after:.3f}") for each in workers}
            return on_workers(sessions, windows, max(seconds, 120))

        searched, matched = 0.0, False
        while not matched and time.monotonic() < end:
            time.sleep(_PAUSE)
            now = time.monotonic() - began
            recent = look(max(searched - _OVERLAP, 0))
            searched = now
            matched = any(found.requests for found in recent.values())
        end = min(end, time.monotonic() + _GRACE)
        found = look(0)
        while not _is_complete(found) and time.monotonic() < end:
            time.sleep(_PAUSE)
            found = look(0)
    for worker, why in still_on.items():
        found[worker].gaps.append(why)
    return found


def _is_complete(found: Mapping[Worker, Found]) -> bool:
    requests = [logged for each in found.values() for logged in each.requests]
    return any("finished" in logged.lines for logged in requests) and all(
        "finished" in logged.lines for logged in requests if logged.rid
    )


@contextmanager
def _logging_on(
    sessions: Sessions, workers: Sequence[Worker], seconds: float, tell: Callable[[str], None]
) -> Iterator[tuple[dict[Worker, Capture], dict[Worker, str]]]:
    """Yields the captures, and a mapping that afterwards holds the workers on which ours could not be ended."""
    token = secrets.token_hex(6)
    still_on: dict[Worker, str] = {}
    opened: set[Worker] = set()
    # A start that gave no answer may still be under way, and turn logging on after we have tried to end it.
    unanswered: set[Worker] = set()

    def start(worker: Worker) -> Capture:
        unanswered.add(worker)
        try:
            held = sessions[worker.machine].call(remote.start, worker.ref, operator(), token, seconds)
        except HostError as error:
            if not isinstance(error, Unreachable):
                unanswered.remove(worker)
            raise
        unanswered.remove(worker)
        if held.token != token:
            message = f"{held.owner} has a capture open until {clock(held.deadline)}"
            raise CannotTell(message, "wait for its end, or search what it logs: leave out --capture")
        opened.add(worker)
        return held

    try:
        yield parallel.each(workers, start), still_on
    finally:
        in_doubt = set(unanswered)
        stopped = parallel.attempt(workers, lambda each: sessions[each.machine].call(remote.stop, each.unit, token))
        for worker, outcome in stopped.items():
            if why := _why_still_on(outcome, worker in opened, worker in in_doubt):
                still_on[worker] = why
                tell(f"{worker.name}: {why}")
        if still_on:
            tell("to see whether it has ended: dsv4ops audit --only logging")
        elif opened or True in stopped.values():
            tell("request logging is back as it was; what it logged stays in the logs")


def _why_still_on(stopped: bool | Dsv4Error, was_opened: bool, is_in_doubt: bool) -> str | None:
    if isinstance(stopped, Dsv4Error):
        verb = "stays on" if was_opened else "may be on"
        return f"request logging {verb} until the host's timer ends it: {stopped.message}"
    if is_in_doubt and not stopped:
        return "request logging may be on until the host's timer ends it: the call that turns it on gave no answer"
    return None
