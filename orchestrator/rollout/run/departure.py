"""How a worker leaves its clients: through the routers, or where there is none, at a quiet moment."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from orchestrator.errors import CannotTell
from orchestrator.fleet.model import Worker, WorkerResults, names
from orchestrator.fleet.transport import parallel
from orchestrator.rollout.run.arrivals import Arrivals
from orchestrator.rollout.run.monitor import FleetMonitor
from orchestrator.rollout.run.outage import Outage
from orchestrator.rollout.run.progress import Progress

_WITHDRAWALS = 3


class _Transaction(Protocol):
    progress: Progress
    monitor: FleetMonitor
    arrivals: Arrivals
    outage: Outage

    def are_leaving(self, workers: Collection[Worker]) -> None: ...

    def withdraw(self, workers: Collection[Worker]) -> None: ...

    def await_idle(self, workers: Sequence[Worker]) -> WorkerResults: ...


@dataclass
class RoutedDeparture:
    """A worker is drained when it is taken out, and serves again when it is admitted."""

    transaction: _Transaction

    def on_taking_out(self, workers: Sequence[Worker]) -> None:
        parallel.require(self.drain(workers))

    def before_stop(self, workers: Sequence[Worker]) -> None:
        pass

    def on_start(self, worker: Worker) -> None:
        pass

    def drain(self, workers: Sequence[Worker]) -> WorkerResults:
        """Withdraw them, and wait until each has finished its requests."""
        arrivals, serving = self.transaction.arrivals, self.transaction.monitor.last_seen.capacity
        results = arrivals.await_cover(workers, serving)
        results |= self._withdraw_until_idle(_without_error(results), serving)
        return results | arrivals.require_still_ended(_without_error(results), serving.difference(workers))

    def _withdraw_until_idle(self, workers: Sequence[Worker], serving: Collection[Worker]) -> WorkerResults:
        transaction = self.transaction
        transaction.are_leaving(workers)
        for _ in range(_WITHDRAWALS):
            transaction.withdraw(workers)
            transaction.progress.workers(workers, "draining")
            results = transaction.arrivals.await_end(workers, serving)
            results |= transaction.await_idle(_without_error(results))
            # A router that was restarting just then may have taken them in from its old command line.
            if not transaction.monitor.routing().lists_any(workers):
                return results
        raise CannotTell(f"a router keeps taking {names(workers)} back in", "is something else adding workers to it?")


@dataclass
class DirectDeparture:
    """Clients reach a worker for as long as it is up, so a drain is of use only just before a stop."""

    transaction: _Transaction

    def on_taking_out(self, workers: Sequence[Worker]) -> None:
        pass

    def before_stop(self, workers: Sequence[Worker]) -> None:
        parallel.require(self.drain(workers))

    def on_start(self, worker: Worker) -> None:
        self.transaction.outage.back([worker])

    def drain(self, workers: Sequence[Worker]) -> WorkerResults:
        self.transaction.progress.workers(workers, "waiting for a moment with no request")
        results = self.transaction.await_idle(workers)
        self.transaction.are_leaving(_without_error(results))
        return results


def _without_error(results: WorkerResults) -> list[Worker]:
    return [worker for worker, error in results.items() if not error]
