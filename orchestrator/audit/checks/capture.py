"""A `trace --capture` that is still open."""

from collections.abc import Iterator
from datetime import UTC, datetime

from orchestrator.audit.finding import CheckOutcome, Finding
from orchestrator.observe.observation import WorkerObservation


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    capture, overdue = observed.facts.capture, observed.facts.capture_overdue
    if capture is None:
        return
    deadline = f"{datetime.fromtimestamp(capture.deadline, UTC):%Y-%m-%d %H:%M:%S} UTC"
    ending = f"should have ended at {deadline}" if overdue else f"ends at {deadline}"
    yield Finding(
        "logging.capture",
        "fail" if overdue else "warn",
        "request log",
        f"a capture by {capture.owner} logs whole prompts and replies, and {ending}",
        "see why its timer failed: journalctl -u 'dsv4ops-capture-*'" if overdue else "wait; a timer ends it",
        expected="off",
        actual="level 3",
        source="dsv4ops trace --capture",
    )
