"""A run under the lease: its record, and each thing that it can do to workers and routers.

A step is recorded before it is taken, so the record never claims less than was done, and any checkout can finish or
undo the run from it. A rollout and a bisect are both written in these terms.
"""

from collections.abc import Collection, Iterable, Sequence

from orchestrator.errors import BadInput, CannotTell, Refused
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker, WorkerResults
from orchestrator.fleet.store.record import Run, Stage, WorkerStep
from orchestrator.fleet.store.store import Lease
from orchestrator.fleet.supervisors.supervisor import Deployment, Switch
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.rollout.run import interrupts
from orchestrator.rollout.run.progress import Progress

_DRAIN_POLL = 10
_START_POLL = 5
_ROUTER_START = 30


class Transaction:
    def __init__(self, fleet: Fleet, lease: Lease, run: Run, progress: Progress) -> None:
        self.fleet = fleet
        self.lease = lease
        self.run = run
        self.progress = progress
        self.steps = _steps_by_worker(run, fleet.inventory.workers)
        """In the inventory's order."""
        self.missing: set[Worker] = set()
        """Workers that should be in the routers and were waited for in vain, so that nothing waits for them again."""

    # The record

    def at(self, *stages: Stage) -> list[Worker]:
        return [worker for worker, step in self.steps.items() if step.stage in stages]

    def restarting(self, workers: Iterable[Worker]) -> list[Worker]:
        """Those of them that this run restarts."""
        return [worker for worker in workers if self.steps[worker].restart]

    def mark(self, workers: Iterable[Worker], stage: Stage) -> None:
        for worker in workers:
            self.steps[worker].stage = stage
        self.save()

    def save(self) -> None:
        with interrupts.deferred():
            self.lease.save(self.run)

    def retarget(self, worker: Worker, deployment: Deployment) -> None:
        """For a run that tries one deployment after another."""
        step = self.steps[worker]
        step.deployment, step.python = deployment.id, deployment.python

    def confirm_lease(self) -> None:
        """Raises LeaseLost unless it is still ours. Unlike `save`, this may be called from any thread."""
        self.lease.save(self.run)

    # Traffic

    def serving(self) -> set[Worker]:
        """As the routers have it now."""
        dead = [worker for worker in self.at("pending") if not self.steps[worker].was_healthy]
        return self._settled_routing().serving(self.fleet.inventory.workers, dead)

    def _settled_routing(self) -> Routing:
        """A router that is restarting lists nobody, and taking that at its word would put every worker in one wave."""
        clock = self.fleet.clock
        deadline = clock.now() + _ROUTER_START
        expected = [worker for worker in self.at("pending", "done", "restored") if self.steps[worker].was_serving]
        while True:
            routing = self.routing()
            missing = set(filter(routing.overlooks, expected))
            is_settled = not routing.problem and missing <= self.missing
            if is_settled or clock.now() > deadline:
                break
            clock.sleep(0.5)
        if routing.problem:
            raise CannotTell(routing.problem)
        self.missing = missing
        return routing

    def routing(self) -> Routing:
        routing = self.fleet.traffic.routing()
        if any(facts.is_stopped for facts in routing.routers.values()):
            raise CannotTell("a router is stopped")
        return routing

    def withdraw(self, workers: Collection[Worker]) -> None:
        with interrupts.deferred():
            self.require_routed(self.fleet.traffic.withdraw(self.lease, workers))

    def admit(self, workers: Collection[Worker]) -> None:
        with interrupts.deferred():
            self.require_routed(self.fleet.traffic.admit(self.lease, workers))
        self.progress.workers(workers, "serving")

    def require_routed(self, results: WorkerResults) -> None:
        for error in results.values():
            if error:
                raise error

    def hand_over(self, ready: Sequence[Worker], rivals: Sequence[Worker]) -> None:
        """Admit workers of one generation. If the other is incompatible it leaves first, once these can replace it."""
        serving = self.serving()
        if not self.run.incompatible:
            self.admit(ready)
            return
        evicted = [worker for worker in rivals if worker in serving]
        if not {worker.role for worker in evicted} <= {worker.role for worker in ready}:
            return
        with interrupts.deferred():
            # All of them, since a rival that is dead now would be readmitted by a restarted router.
            self.withdraw(rivals)
            self.admit(ready)
        self.progress.workers(evicted, "out of the router")

    def drain(self, workers: Sequence[Worker]) -> WorkerResults:
        """Withdraw them, and wait until each has finished its requests."""
        while True:
            self.withdraw(workers)
            self.progress.workers(workers, "draining")
            results = self.fleet.clock.attempt(workers, self.await_idle)
            # A router that was restarting just then may have taken them in from its old command line.
            if self.serving().isdisjoint(workers):
                return results

    def await_idle(self, worker: Worker) -> None:
        # A hung worker never becomes idle, and has no request that could still finish.
        busy = self.in_flight_at_deadline(worker, must_answer=self.steps[worker].was_healthy)
        if busy:
            message = f"{busy} requests are still in flight after {worker.settings.drain_timeout:.0f} s"
            raise CannotTell(message, "raise dsv4_drain_timeout, or stop clients that bypass the router")

    def in_flight_at_deadline(self, worker: Worker, must_answer: bool) -> int:
        """0 as soon as it is idle."""
        clock, timeout = self.fleet.clock, worker.settings.drain_timeout
        deadline = clock.now() + timeout
        while busy := self.fleet.hosts.await_idle(worker, min(_DRAIN_POLL, timeout), must_answer):
            self.progress.workers([worker], f"draining: {busy} in flight")
            if clock.now() > deadline:
                break
        return busy

    # Processes. Each of these is for drained workers.

    def stop(self, workers: Sequence[Worker]) -> None:
        self.mark(workers, "switching")
        self.progress.workers(workers, "stopping")
        with interrupts.deferred():
            self.fleet.supervisor.stop(self.run.id, self._switches(workers))

    def start(self, workers: Sequence[Worker]) -> None:
        """After `stop`."""
        self.progress.workers(workers, "starting")
        with interrupts.deferred():
            self.fleet.supervisor.activate(self.run.id, self._switches(workers))

    def restart(self, workers: Sequence[Worker]) -> None:
        self.mark(workers, "switching")
        self.progress.workers(workers, "restarting")
        with interrupts.deferred():
            self.fleet.supervisor.restart(self.run.id, self._switches(workers))

    def _switches(self, workers: Sequence[Worker]) -> list[Switch]:
        return [Switch(worker, self.steps[worker].deployment, self.steps[worker].set_aside) for worker in workers]

    def await_start(self, workers: Sequence[Worker]) -> WorkerResults:
        """One crash ends the wait for all of them, since the wave cannot succeed. A crash is a `Refused`."""
        self.progress.workers(workers, "loading")
        crashed: list[Worker] = []
        return self.fleet.clock.attempt(workers, lambda worker: self.watch_start(worker, crashed))

    def watch_start(self, worker: Worker, crashed: list[Worker]) -> None:
        """Gives up once anything is in `crashed`, to which it adds the worker if that does not come up."""
        clock, timeout = self.fleet.clock, worker.settings.start_timeout
        started = clock.now()
        while not crashed:
            state = self.fleet.supervisor.await_start(worker, _START_POLL)
            waited = clock.now() - started
            if state.ready:
                self.progress.workers([worker], f"up after {waited:.0f} s")
                return
            if state.crash:
                crashed.append(worker)
                raise Refused(f"{worker.unit} crashed at start:\n{state.crash}")
            if waited > timeout:
                crashed.append(worker)
                raise Refused(f"{worker.unit} is not healthy after {timeout:.0f} s (dsv4_start_timeout)")


def _steps_by_worker(run: Run, workers: Sequence[Worker]) -> dict[Worker, WorkerStep]:
    steps = {(step.host, step.role): step for step in run.steps}
    known = {(worker.host, worker.role): worker for worker in workers}
    for host, role in steps:
        if (host, role) not in known:
            raise BadInput(f"rollout {run.id} took in {host}, which is no {role} worker in this inventory")
    return {worker: steps[place] for place, worker in known.items() if place in steps}
