"""Trials on groups that are out of the router."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.bisect.driver import Record
from orchestrator.bisect.search.space import GOOD_END, Chosen
from orchestrator.bisect.trials.judges import Judge
from orchestrator.bisect.trials.loading import LoadedGroup, Loader
from orchestrator.errors import Dsv4Error
from orchestrator.fleet.model import Group
from orchestrator.gates.builtin.check import checks_of
from orchestrator.gates.candidate import Candidate


@dataclass(frozen=True)
class FleetTrials:
    loader: Loader
    judge: Judge

    @property
    def width(self) -> int:
        return len(self.loader.reservation.groups)

    def try_sets(self, sets: Sequence[Chosen], record: Record) -> None:
        pending = list(sets)
        put_off: list[Callable[[], None]] = []
        while pending:
            wanted = self._assign(pending)
            pending = [chosen for chosen in pending if chosen not in wanted.values()]
            put_off += _Round(self.loader, self.judge, record).run(wanted)
        for conclude in put_off:
            conclude()

    def _assign(self, pending: Sequence[Chosen]) -> dict[Group, Chosen]:
        """A set that a group runs already goes first, and to that group, which saves a restart."""
        reservation = self.loader.reservation
        homes = {chosen: group for group, chosen in reservation.running.items() if chosen in pending}
        free = [group for group in reservation.groups if group not in homes.values()]
        others = [chosen for chosen in pending if chosen not in homes]
        return {group: chosen for chosen, group in homes.items()} | dict(zip(free, others, strict=False))


@dataclass
class _Round:
    """One trial on each group, all at once."""

    loader: Loader
    judge: Judge
    record: Record
    _abandoned: threading.Event = field(default_factory=threading.Event)
    _recording: threading.Lock = field(default_factory=threading.Lock)

    def run(self, wanted: Mapping[Group, Chosen]) -> list[Callable[[], None]]:
        """Returns the trials that cannot be concluded until the good end has given a baseline."""
        clock = self.loader.reservation.transaction.fleet.clock
        load = self.loader.start if self.judge.needs_start else self.loader.stop
        started = clock.now()
        try:
            results = clock.attempt(load(wanted, self.record), lambda loaded: self._test(loaded, started))
        except BaseException:
            # The groups are about to be restored, so a test that is still running must not record what it sees.
            with self._recording:
                self._abandoned.set()
            raise
        put_off = []
        for result in results.values():
            if isinstance(result, Dsv4Error):
                raise result
            if result:
                put_off.append(result)
        return put_off

    def _test(self, loaded: LoadedGroup, started: float) -> Callable[[], None] | None:
        transaction = self.loader.reservation.transaction
        fleet = transaction.fleet
        transaction.progress.workers(loaded.group.workers, "under test")
        is_early = self.judge.lacks_baseline and loaded.chosen != GOOD_END
        candidate = Candidate(
            fleet, loaded.group, loaded.release.id, transaction.steps, checks_of(loaded.release), stop=self._abandoned
        )
        judgement = self.judge.test(candidate, loaded.chosen)
        seconds = fleet.clock.now() - started

        def conclude() -> None:
            result = judgement()
            if result.verdict != "good":
                # Raises if a host cannot be reached: a test that failed for that says nothing about the set.
                fleet.clock.each(loaded.group.workers, fleet.hosts.is_healthy)
            with self._recording:
                if not self._abandoned.is_set():
                    # Had the lease been broken, the group might have been running anything.
                    transaction.confirm_lease()
                    self.record(result.as_trial(loaded.chosen, loaded.release.id, seconds))

        if is_early:
            return conclude
        conclude()
        return None
