"""Checking by the workers' own counters what a balancer does, where all else that is known is that a command exited 0.

Silence alone proves little, since clients pause. So each worker is compared with others of its role.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.errors import CannotTell, Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker, WorkerResults, as_arguments, by_role, names, of_role
from orchestrator.remote.sglang.activity import Counters
from orchestrator.rollout.run.progress import Progress

_POLL = 0.5
_SHARE = 8
"""Requests for each of the others, by when even a balancer that picks at random has all but surely sent it one."""
_SHORTEST = 2
_IDLE = 10
"""Seconds without a request on any worker, after which the fleet counts as idle."""
_IDLE_BEFORE = 3
_LONGEST = 30
_WITNESSES = 8

_Reading = tuple[str, float]
"""Which start of the worker, and how many requests it has had."""


@dataclass
class _Sample:
    seconds: float
    arrived: Mapping[Worker, float]
    """Since the watch began, of the workers that have ever answered."""
    read: Mapping[Worker, _Reading]
    """Of those that answered this time."""

    @property
    def is_idle(self) -> bool:
        return not any(self.arrived.values())

    def each_got(self, workers: Iterable[Worker], since: "_Sample | None" = None) -> float:
        earlier = since.arrived if since else {}
        counts = [self.arrived[worker] - earlier.get(worker, 0) for worker in workers if worker in self.arrived]
        return sum(counts) / len(counts) if counts else 0


@dataclass
class Arrivals:
    """A run sends a worker nothing while it watches that worker, so none of what is counted is its own."""

    fleet: Fleet
    progress: Progress
    events: list[str]
    """The run's."""
    goes_on_unseen: bool
    """Whether it is allowed to go on where the counters do not show that all is well."""
    _admitted: set[Worker] = field(default_factory=set)
    """By this run, and not yet seen to get a request."""
    _settled: dict[Worker, _Reading] = field(default_factory=dict)

    @property
    def _is_needed(self) -> bool:
        return any(router.takes_commands for router in self.fleet.inventory.routers)

    def expect(self, admitted: Iterable[Worker]) -> None:
        self._admitted.update(admitted)

    def await_cover(self, leaving: Sequence[Worker], serving: Collection[Worker]) -> WorkerResults:
        """Before a withdrawal: after an admit command that does nothing, the last one would leave clients no worker."""
        results: WorkerResults = dict.fromkeys(leaving)
        if self._is_needed and not self.goes_on_unseen:
            for workers in by_role(worker for worker in leaving if worker in serving).values():
                results |= dict.fromkeys(workers, self._lack_of_cover(workers, self._others(workers, serving)))
        return results

    def _lack_of_cover(self, leaving: Sequence[Worker], staying: Sequence[Worker]) -> Dsv4Error | None:
        if not staying:
            return None
        for sample in self._watch([*leaving, *staying]):
            starved = _starved(sample, staying, self._admitted)
            if not starved:
                self._admitted.difference_update(staying)
                break
            if sample.seconds >= _IDLE_BEFORE and sample.is_idle:
                break
            if sample.seconds >= _patience(leaving[0]):
                return _starvation(sample, starved, leaving)
        return None

    def await_end(self, withdrawn: Sequence[Worker], serving: Collection[Worker]) -> WorkerResults:
        """After a withdrawal: wait until no new request comes. Those that are under way do not count."""
        if not self._is_needed:
            return dict.fromkeys(withdrawn)
        others = self._others(withdrawn, serving)
        return self.fleet.clock.attempt(withdrawn, lambda worker: self._await_end(worker, of_role(others, worker.role)))

    def require_still_ended(self, withdrawn: Sequence[Worker], serving: Collection[Worker]) -> WorkerResults:
        """A balancer that restarts may forget a withdrawal. A counter that has moved may also show our own requests."""
        now = self._read(withdrawn) if self._is_needed else {}
        moved = [worker for worker in now if now[worker] != self._settled.get(worker)]
        return dict.fromkeys(withdrawn) | self.await_end(moved, set(serving).difference(withdrawn))

    def _await_end(self, worker: Worker, others: Sequence[Worker]) -> None:
        quiet_since = None
        for sample in self._watch([worker, *others]):
            if worker not in sample.read:
                if self.fleet.supervisor.condition(worker).health != "healthy":
                    return
                if sample.seconds >= _IDLE_BEFORE:
                    self._have_no_counters(worker)
                    return
                continue
            quiet_since = quiet_since or sample
            match _ending(worker, others, quiet_since, sample):
                case "more requests":
                    quiet_since = sample
                    self.progress.workers([worker], "withdrawn, and still getting requests")
                case "not ending":
                    got = f"{sample.arrived[worker]:.0f} in {sample.seconds:.0f} s"
                    self._have_traffic(f"{worker.name} still gets new requests after dsv4_withdraw_command: {got}")
                    return
                case "ended":
                    self._settled[worker] = sample.read[worker]
                    return
                case "only quiet":
                    self._settled[worker] = sample.read[worker]
                    quiet = f"{worker.name} got no request in {sample.seconds - quiet_since.seconds:.0f} s"
                    self._warn(f"{quiet}, but the others got too few to show that dsv4_withdraw_command works")
                    return

    def _have_no_counters(self, worker: Worker) -> None:
        message = f"{worker.name} exports no metrics, so nothing shows that its requests have stopped"
        if not self.goes_on_unseen:
            raise CannotTell(message, "it needs enable-metrics in dsv4_flags; to go on unseen, pass --allow-downtime")
        self._warn(message)

    def _have_traffic(self, message: str) -> None:
        causes = "check that command, and stop any client or health check that sends it prompts directly"
        raise CannotTell(f"{message}, so it was not stopped", causes)

    def _warn(self, text: str) -> None:
        self.progress.step(f"warning: {text}")
        if text not in self.events:
            self.events.append(text)

    def _others(self, workers: Collection[Worker], serving: Collection[Worker]) -> list[Worker]:
        """A few of each role, first those that have yet to be seen in use."""
        staying = [worker for worker in self.fleet.inventory.in_order(serving) if worker not in workers]
        staying.sort(key=lambda worker: worker not in self._admitted)
        return [worker for role in by_role(workers) for worker in of_role(staying, role)[:_WITNESSES]]

    def _read(self, workers: Sequence[Worker]) -> dict[Worker, _Reading]:
        results = self.fleet.clock.attempt(workers, self.fleet.hosts.counters)
        return {
            worker: (each.invocation, each.arrivals)
            for worker, each in results.items()
            if isinstance(each, Counters) and each.arrivals is not None
        }

    def _watch(self, workers: Sequence[Worker]) -> Iterator[_Sample]:
        clock, began = self.fleet.clock, self.fleet.clock.now()
        last: dict[Worker, _Reading] = {}
        arrived: dict[Worker, float] = {}
        while True:
            read = self._read(workers)
            for worker, (start, count) in read.items():
                earlier_start, earlier = last.get(worker, (start, count))
                arrived[worker] = arrived.get(worker, 0) + (count - earlier if start == earlier_start else count)
            last |= read
            yield _Sample(clock.now() - began, dict(arrived), read)
            clock.sleep(_POLL)


@dataclass
class RollbackArrivals(Arrivals):
    """A way back must exist even while the withdraw command is broken."""

    may_cut: bool = False

    def _have_traffic(self, message: str) -> None:
        if not self.may_cut:
            raise CannotTell(f"{message}; correct that command, or roll back with --allow-downtime")
        self._warn(message)


def _patience(worker: Worker) -> float:
    """How long a command may take to have its effect."""
    return max(_IDLE_BEFORE, min(_LONGEST, worker.settings.drain_timeout))


def _starved(sample: _Sample, staying: Sequence[Worker], admitted: Collection[Worker]) -> list[Worker]:
    """An unused worker that has long been in the balancer may be its reserve, unless all are unused."""
    unused = [worker for worker in staying if sample.arrived.get(worker) == 0]
    return unused if len(unused) == len(staying) else [worker for worker in unused if worker in admitted]


def _starvation(sample: _Sample, starved: Sequence[Worker], leaving: Sequence[Worker]) -> Dsv4Error | None:
    """None if there were too few requests to tell."""
    if sample.each_got(leaving) < _SHARE:
        return None
    return CannotTell(
        f"the balancer sent {names(starved)} no request in {sample.seconds:.0f} s, and "
        f"{names(leaving)} {sample.each_got(leaving):.0f}, so {names(leaving)} was left in it",
        f"check dsv4_admit_command, then: dsv4ops admit {as_arguments(starved)}; "
        "if the balancer keeps workers in reserve, pass --allow-downtime",
    )


def _ending(
    worker: Worker, others: Sequence[Worker], quiet_since: _Sample, now: _Sample
) -> Literal["too early", "more requests", "not ending", "ended", "only quiet"]:
    """What the counters say of a withdrawn worker's requests."""
    patience, quiet = _patience(worker), now.seconds - quiet_since.seconds
    if now.arrived[worker] > quiet_since.arrived[worker]:
        return "not ending" if now.seconds >= patience else "more requests"
    if quiet >= _SHORTEST and now.each_got(others, quiet_since) >= _SHARE:
        return "ended"
    long_enough = min(_IDLE, patience) if now.is_idle else patience
    return "only quiet" if quiet >= long_enough else "too early"
