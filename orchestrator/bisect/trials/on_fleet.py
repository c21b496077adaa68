"""Trials on groups that are out of the router."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.bisect.driver import Record
from orchestrator.bisect.search.space import GOOD_END, Chosen
from orchestrator.bisect.trials.judges import Judge, Judgement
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
        repeated: set[Chosen] = set()
        while pending:
            wanted = self._assign(pending)
            this_round = _Round(self.loader, self.judge, record, repeated)
            put_off += this_round.run(wanted)
            pending = [*this_round.disturbed, *(chosen for chosen in pending if chosen not in wanted.values())]
            repeated.update(this_round.disturbed)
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
    repeated: Collection[Chosen]
    """Sets under which a worker has crashed before. If that happens again, it is their doing."""
    disturbed: list[Chosen] = field(default_factory=list)
    """Sets whose trials say nothing, since a worker restarted or fell ill under them."""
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
        judgement = self._undisturbed_test(candidate, loaded.chosen)
        if judgement is None:
            transaction.progress.step(f"a worker of {loaded.group} restarted or fell ill, so the trial is repeated")
            self.disturbed.append(loaded.chosen)
            return None
        seconds = fleet.clock.now() - started

        def conclude() -> None:
            result = judgement()
            with self._recording:
                if not self._abandoned.is_set():
                    # Had the lease been broken, the group might have been running anything.
                    transaction.lease.confirm()
                    self.record(result.as_trial(loaded.chosen, loaded.release.id, seconds))

        if is_early:
            return conclude
        conclude()
        return None

    def _undisturbed_test(self, candidate: Candidate, chosen: Chosen) -> Judgement | None:
        """Raises if a host cannot be reached: a test that failed for that says nothing about the set."""
        fleet, state = candidate.fleet, self.loader.state

        def conditions() -> list[tuple[str, str]]:
            found = fleet.clock.each(candidate.group.workers, fleet.supervisor.condition).values()
            return [(condition.invocation, condition.health) for condition in found]

        before, baseline = conditions(), state.baseline

        def is_disturbed() -> bool:
            after = conditions()
            is_ill = self.judge.needs_start and any(health != "healthy" for _, health in after)
            return (is_ill or after != before) and chosen not in self.repeated

        try:
            judgement = self.judge.test(candidate, chosen)
        except Dsv4Error:
            if not is_disturbed():
                raise
        else:
            if not is_disturbed():
                return judgement
        if chosen == GOOD_END:
            state.baseline = baseline
        return None
