"""Trials on pairs that are out of the router."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from orchestrator.bisect.driver import Record, broken
from orchestrator.bisect.journal import BisectState
from orchestrator.bisect.search.space import GOOD_END, Chosen
from orchestrator.bisect.trials.judges import Judge, Stand
from orchestrator.bisect.trials.local import DoesNotBuild, Releases
from orchestrator.bisect.trials.reservation import Reservation, plan_for
from orchestrator.errors import CannotTell, Dsv4Error, Refused
from orchestrator.fleet.model import Pair, Worker
from orchestrator.fleet.supervisors import shipping
from orchestrator.fleet.transport import parallel
from orchestrator.gates.builtin import generation
from orchestrator.rollout.plan.plan import Change
from orchestrator.rollout.run import interrupts
from orchestrator.stack import Release


@dataclass
class Loader:
    """Brings pairs to the sets that they are to be tested on."""

    state: BisectState
    releases: Releases
    loan: Reservation
    _staged: set[tuple[Worker, str]] = field(default_factory=set)

    def load(self, wanted: Mapping[Pair, Chosen], record: Record, start: bool = True) -> list[Stand]:
        """Those that are ready. The trial of a set that does not build or boot is recorded here."""
        fleet, stands, changes = self.loan.fleet, [], []
        for pair, chosen in wanted.items():
            hosts = frozenset(worker.host for worker in pair.workers)
            just_these = replace(fleet.inventory, workers=pair.workers, selected=hosts)
            try:
                plan = plan_for(just_these, fleet.sessions, self.releases, chosen)
            except DoesNotBuild as error:
                record(broken(self.state, chosen, "build", error.message))
                continue
            self._stage(plan.restarts)
            for change in plan.changes:
                step = fleet.step(change.worker)
                step.deployment, step.python = change.target.id, change.target.python
            changes += plan.restarts if start else plan.changes
            stands.append(Stand(fleet, pair, chosen, plan.release))
            self.loan.running[pair] = chosen
        if workers := [change.worker for change in changes]:
            fleet.mark(workers, "switching")
            fleet.switch(workers, start=start)
        if not start:
            return stands
        faults = parallel.each(stands, lambda stand: self._boot(stand, workers))
        # A router that started while they were down has been waiting to take them in.
        fleet.route(out=workers)
        for stand, fault in faults.items():
            if fault:
                record(broken(self.state, stand.chosen, "boot", fault))
        return [stand for stand in stands if not faults[stand]]

    def ready(self, chosen: Chosen, record: Record) -> Release | None:
        return next((stand.release for stand in self.load({self.loan.pairs[0]: chosen}, record)), None)

    def _stage(self, changes: Sequence[Change]) -> None:
        new = [each for each in changes if not (each.staged.intact and (each.worker, each.target.id) in self._staged)]
        if new:
            self.loan.fleet.progress.workers([change.worker for change in new], "staging")
            with interrupts.deferred():
                shipping.stage(new, self.loan.fleet.sessions)
            self._staged.update((change.worker, change.target.id) for change in new)

    def _boot(self, stand: Stand, restarted: Sequence[Worker]) -> str | None:
        """Why it does not serve. A host that cannot be reached says nothing about the set, and ends the bisect."""
        try:
            parallel.require(stand.fleet.await_start([each for each in stand.pair.workers if each in restarted]))
        except Refused as crash:
            return crash.message
        works = generation.judge(stand.fleet.sessions, [stand.pair])
        if works.verdict == "inconclusive":
            raise CannotTell(works.evidence)
        return works.evidence if works.blocks else None


@dataclass(frozen=True)
class FleetBench:
    loader: Loader
    judge: Judge
    _recording: threading.Lock = field(default_factory=threading.Lock)

    @property
    def width(self) -> int:
        return len(self.loader.loan.pairs)

    def try_sets(self, sets: Sequence[Chosen], record: Record) -> None:
        pending = list(sets)
        # What was measured before the good end gave a baseline, to be judged once it has.
        waiting: list[Callable[[], None]] = []
        while pending:
            wanted = self._assign(pending)
            pending = [chosen for chosen in pending if chosen not in wanted.values()]
            self._round(wanted, record, waiting.append)
        for finish in waiting:
            finish()

    def _assign(self, pending: Sequence[Chosen]) -> dict[Pair, Chosen]:
        """A set goes first, and to the pair that runs it, if one does."""
        loan = self.loader.loan
        homes = {chosen: pair for pair, chosen in loan.running.items() if chosen in pending}
        free = [pair for pair in loan.pairs if pair not in homes.values()]
        others = [chosen for chosen in pending if chosen not in homes]
        return {pair: chosen for chosen, pair in homes.items()} | dict(zip(free, others, strict=False))

    def _round(
        self, wanted: Mapping[Pair, Chosen], record: Record, put_off: Callable[[Callable[[], None]], None]
    ) -> None:
        started, stop = time.monotonic(), threading.Event()

        def test(stand: Stand) -> None:
            stand.fleet.progress.workers(stand.pair.workers, "under test")
            is_early = self.judge.lacks_baseline and stand.chosen != GOOD_END
            judgement = self.judge.observe(stand, stop)
            seconds = time.monotonic() - started

            def finish() -> None:
                result = judgement()
                if result.verdict != "good":
                    # Raises if a host cannot be reached: a test that failed for that says nothing about the set.
                    parallel.each(stand.pair.workers, stand.fleet.is_healthy)
                with self._recording:
                    if stop.is_set():
                        return
                    # Raises if the lock was broken, after which the pair may have been running anything.
                    stand.fleet.ledger.save(stand.fleet.run)
                    record(result.as_trial(stand.chosen, stand.release.id, seconds))

            return put_off(finish) if is_early else finish()

        try:
            results = parallel.attempt(self.loader.load(wanted, record, self.judge.needs_start), test)
        except BaseException:
            with self._recording:
                stop.set()
            raise
        if error := next((result for result in results.values() if isinstance(result, Dsv4Error)), None):
            raise error
