"""The loop: ask the search, try the sets, save each verdict."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol

from orchestrator.bisect.journal import BisectState, Journal, Trial
from orchestrator.bisect.search.space import Ask, Chosen, Conclusion, TrialVerdict
from orchestrator.errors import BadInput


@dataclass(frozen=True)
class TrialResult:
    verdict: TrialVerdict
    evidence: str

    def as_trial(self, chosen: Chosen, release: str | None, seconds: float) -> Trial:
        return Trial(chosen=chosen, verdict=self.verdict, evidence=self.evidence, release=release, seconds=seconds)


Record = Callable[[Trial], None]


class UnusableTest(BadInput):
    """The test itself is at fault, so the verdicts that it gave so far are worth nothing."""


class TrialRunner(Protocol):
    """Where trials run."""

    @property
    def width(self) -> int: ...

    def try_sets(self, sets: Sequence[Chosen], record: Record) -> None:
        """`record` may be called from any thread."""


class Watcher(Protocol):
    def asked(self, state: BisectState, ask: Ask, width: int) -> None: ...

    def judged(self, state: BisectState) -> None: ...

    @property
    def say(self) -> Callable[[str], None]: ...


def recorder(journal: Journal, watcher: Watcher) -> Record:
    recording = threading.Lock()

    def record(trial: Trial) -> None:
        with recording:
            journal.record(trial)
            watcher.judged(journal.state)

    return record


def drive(journal: Journal, runner: TrialRunner, watcher: Watcher) -> Conclusion:
    record = recorder(journal, watcher)
    try:
        while isinstance(step := journal.state.next_step(runner.width), Ask):
            watcher.asked(journal.state, step, runner.width)
            runner.try_sets(step.sets, record)
    except UnusableTest:
        journal.path.unlink(missing_ok=True)
        raise
    return step


def broken(state: BisectState, chosen: Chosen, what: str, why: str) -> Trial:
    """The trial of a set that does not build or does not boot."""
    return Trial(chosen=chosen, verdict=state.method.on_broken, evidence=f"it does not {what}: {why}")


def seconds_left(state: BisectState, ask: Ask, width: int) -> float | None:
    """N trials at once split the suspects into N + 1 parts, so they do the work of log2(N + 1) in a row."""
    taken = [trial.seconds for trial in state.trials if trial.seconds]
    return math.ceil(ask.left / math.log2(width + 1)) * fmean(taken) if taken else None
