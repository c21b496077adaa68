"""Putting every worker that a run changed back on what it ran before. No gates, no build, no download."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from orchestrator.errors import Dsv4Error, HostError
from orchestrator.fleet.model import Worker, WorkerResults, names
from orchestrator.fleet.store.record import Run
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.fleet.traffic.traffic import RouterStopped
from orchestrator.gates.builtin.generation import Generation
from orchestrator.rollout.plan import waves
from orchestrator.rollout.run import interrupts
from orchestrator.rollout.run.transaction import Transaction


def roll_back(transaction: Transaction, cause: str) -> Run:
    """The run ends as rolled back, or as stuck with the reasons."""
    run, progress = transaction.run, transaction.progress
    with interrupts.handled(lambda: progress.step("the rollback goes on: stopping now would leave a mixed fleet")):
        progress.step(f"undoing the {run.kind}: {cause}")
        run.outcome, run.cause = "undoing", cause
        try:
            stuck = _Rollback(_Persevering(transaction)).carry_out()
            run.stuck = [f"{worker.name}: {why}" for worker, why in stuck.items()]
            if stuck:
                run.outcome, run.finished = "stuck", None
            else:
                run.finish("rolled-back")
            transaction.lease.save(run)
        except Dsv4Error as error:
            run.get_stuck(error.message)
    return run


class _Persevering(Transaction):
    """Goes on where a rollout would stop, since stopping would leave workers on the release that is being undone."""

    def __init__(self, stopped: Transaction) -> None:
        super().__init__(stopped.fleet, stopped.lease, stopped.run, stopped.progress)
        self.missing = stopped.missing

    def save(self) -> None:
        with suppress(HostError):  # the disk may be full
            super().save()

    def routing(self) -> Routing:
        return self.fleet.traffic.routing().without_stopped()

    def require_routed(self, results: WorkerResults) -> None:
        for error in results.values():
            if error and not isinstance(error, RouterStopped):
                raise error

    def await_idle(self, worker: Worker) -> None:
        """Requests that outlast the deadline are cut."""
        self.in_flight_at_deadline(worker, must_answer=False)

    def await_start(self, workers: Sequence[Worker]) -> WorkerResults:
        """Each is waited for, whatever becomes of the others."""
        self.progress.workers(workers, "loading")
        return self.fleet.clock.attempt(workers, lambda worker: self.watch_start(worker, crashed=[]))


class _Rollback:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._fleet = transaction.fleet
        self._changed: list[Worker] = []
        self._stuck: dict[Worker, str] = {}

    def carry_out(self) -> dict[Worker, str]:
        """Returns the workers that could not be restored, and why. One of them does not stop the others."""
        self._transaction.save()
        self._find_changed()
        self._readmit()
        while wave := self._next_wave():
            self._restore(wave)
            self._readmit()
        self._withdraw_stuck()
        return self._stuck

    def _find_changed(self) -> None:
        """The snapshot is written before anything else, so a worker without one was never touched."""
        transaction, run = self._transaction, self._transaction.run.id
        suspects = transaction.restarting(transaction.at("switching", "proven", "done", "restoring"))
        has_snapshot = self._fleet.clock.attempt(suspects, lambda each: self._fleet.supervisor.has_snapshot(each, run))
        for worker in self._survivors(has_snapshot):
            if has_snapshot[worker]:
                self._changed.append(worker)
            elif transaction.steps[worker].stage != "switching":
                self._stuck[worker] = f"{worker.folder.snapshot(run)} is gone, so what it ran before is not known"
        begun = transaction.at("out", "switching", "proven", "done")
        transaction.mark([worker for worker in begun if worker not in self._unrestored()], "restored")

    def _unrestored(self) -> list[Worker]:
        """Those that may still run the release that is being undone."""
        steps = self._transaction.steps
        return [worker for worker in dict.fromkeys([*self._changed, *self._stuck]) if steps[worker].stage != "restored"]

    def _next_wave(self) -> list[Worker]:
        pending = [worker for worker in self._unrestored() if worker not in self._stuck]
        if not pending:
            return []
        serving = self._transaction.serving()
        health = self._fleet.clock.attempt(pending, self._fleet.hosts.is_healthy)
        dead = {worker for worker, is_healthy in health.items() if is_healthy is not True}
        return waves.next_wave(pending, serving - dead)

    def _restore(self, wave: Sequence[Worker]) -> None:
        transaction = self._transaction
        transaction.progress.step(f"rolling back: {names(wave)}")
        transaction.mark(wave, "restoring")
        drained = self._survivors(transaction.drain(wave))
        transaction.progress.workers(drained, "restoring")
        restored = self._survivors(self._fleet.supervisor.restore(transaction.run.id, drained))
        # One that was down before the rollout is as it was, and is not waited for.
        expected = [worker for worker in restored if transaction.steps[worker].was_healthy]
        started = self._survivors(transaction.await_start(expected))
        self._introduce(started)
        transaction.mark([worker for worker in wave if worker not in self._stuck], "restored")

    def _introduce(self, started: Sequence[Worker]) -> None:
        """Not a gate: the first request after a restart can fail, and it should be ours and not a client's."""
        transaction, fleet = self._transaction, self._fleet
        partners = set() if transaction.run.incompatible else transaction.serving() - self._stuck.keys()
        groups = fleet.topology.introductions(started, fleet.inventory.in_order(partners))
        result = Generation().through(fleet, groups)
        if result.blocks:
            transaction.progress.step(f"warning: {result.evidence}")

    def _readmit(self) -> None:
        """Each worker that is as it was gets the place in the routers that it had."""
        transaction, steps = self._transaction, self._transaction.steps
        as_before = transaction.at("pending", "restored")
        outsiders = [worker for worker in as_before if not steps[worker].was_serving]
        transaction.withdraw([worker for worker in outsiders if steps[worker].stage == "restored"])
        transaction.require_routed(self._fleet.traffic.let_go(transaction.lease, outsiders))
        # Only those that this run took out: one that was never touched may have died meanwhile.
        taken_out = as_before if transaction.run.incompatible else transaction.at("restored")
        transaction.hand_over([worker for worker in taken_out if steps[worker].was_serving], self._unrestored())

    def _withdraw_stuck(self) -> None:
        """Such a worker stays in only if nothing else of its role could serve."""
        if not self._stuck or len(self._stuck) == len(self._fleet.inventory.workers):
            return
        covered = {worker.role for worker in self._transaction.serving() - self._stuck.keys()}
        self._transaction.withdraw([worker for worker in self._stuck if worker.role in covered])

    def _survivors(self, results: Mapping[Worker, object]) -> list[Worker]:
        """Those for which a step did not fail. The others are stuck."""
        for worker, result in results.items():
            if isinstance(result, Dsv4Error):
                self._stuck[worker] = result.message
        return [worker for worker in results if worker not in self._stuck]
