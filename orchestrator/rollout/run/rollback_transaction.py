"""A transaction for a rollback."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from orchestrator.errors import HostError
from orchestrator.fleet.model import Worker, WorkerResults
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.fleet.traffic.traffic import RouterStopped
from orchestrator.rollout.run.arrivals import RollbackArrivals
from orchestrator.rollout.run.draining import await_idle
from orchestrator.rollout.run.transaction import Transaction


class RollbackTransaction(Transaction):
    """Goes on where a rollout would stop, since stopping would leave workers on the release that is being undone."""

    def __init__(self, stopped: Transaction, allow_downtime: bool = False) -> None:
        super().__init__(stopped.fleet, stopped.lease, stopped.run, stopped.progress)
        self.monitor.missing = stopped.monitor.missing
        self.outage = stopped.outage
        goes_on_unseen = allow_downtime or self.run.options.allow_downtime
        self.arrivals = RollbackArrivals(
            self.fleet, self.progress, self.run.events, goes_on_unseen, may_cut=allow_downtime
        )

    def save(self) -> None:
        with suppress(HostError):  # the disks may be full
            super().save()

    def read_routing(self) -> Routing:
        return self.fleet.traffic.routing().without_stopped()

    def require_routed(self, results: WorkerResults) -> None:
        for error in results.values():
            if error and not isinstance(error, RouterStopped):
                raise error

    def admit(self, workers: Collection[Worker]) -> None:
        """One that a router does not take in is found at the end, and does not stop the others."""
        results = self.fleet.traffic.admit(self.lease, workers)
        self._have_admitted([worker for worker, error in results.items() if not error])

    def await_eviction(self, evicted: Sequence[Worker]) -> None:
        """To stop here would leave both generations withdrawn."""
        self.arrivals.await_end(evicted, serving=())

    def await_idle(self, workers: Sequence[Worker]) -> WorkerResults:
        return await_idle(self.fleet, self.progress, dict.fromkeys(workers, False), default="cut")

    def await_start(self, workers: Sequence[Worker]) -> WorkerResults:
        """Each is waited for, whatever becomes of the others."""
        self.progress.workers(workers, "loading")
        return self.fleet.clock.attempt(workers, lambda worker: self.watch_start(worker, crashed=[]))
