"""Taking a worker out, putting it back, restarting it and retiring it, under the same guards as a rollout.

Nothing that the worker runs changes, so there is nothing to undo and no run is recorded. If the command dies, the
worker is at worst left out of the routers, which `status` shows and `admit` ends.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from orchestrator.errors import BadInput, CannotTell, Dsv4Error, NeedsPerson, Refused
from orchestrator.fleet.agreement import live_wire
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker, as_arguments, names
from orchestrator.fleet.store.record import RolloutOptions, Run, WorkerStep
from orchestrator.fleet.store.store import LeaseLost, operator
from orchestrator.fleet.transport import parallel
from orchestrator.observe.gather import gather
from orchestrator.observe.observation import in_the_way
from orchestrator.rollout.plan import capacity
from orchestrator.rollout.run import interrupts
from orchestrator.rollout.run.progress import Progress
from orchestrator.rollout.run.steps import Rejected, introduce
from orchestrator.rollout.run.transaction import Transaction


class _Unrecorded(Transaction):
    """Every guard of a rollout, on a run that is never stored."""

    def save(self) -> None:
        self.lease.confirm()


@dataclass(frozen=True)
class Maintenance:
    fleet: Fleet
    progress: Progress
    workers: Sequence[Worker]
    options: RolloutOptions
    confirm: Callable[[], None]
    """Asked before anything changes. It raises to say no."""

    def drain(self) -> None:
        with self._transaction() as transaction:
            if not self.fleet.inventory.routers:
                self.confirm()
                parallel.require(transaction.await_idle(self.workers))
                return
            self._require_spare(transaction)
            self.confirm()
            with self._readmitting(transaction):
                transaction.take_out(self.workers)

    def admit(self) -> None:
        with self._transaction() as transaction:
            for worker in self.workers:
                if not transaction.steps[worker].was_healthy:
                    raise Refused(f"{worker.name} is not healthy", f"see why: dsv4ops logs {worker.name}")
            self.confirm()
            self._prove_and_admit(transaction)

    def restart(self) -> None:
        with self._transaction() as transaction:
            self._require_spare(transaction)
            self._require_ours_to_stop()
            self._require_able_to_start()
            self._warn_of_edits()
            self.confirm()
            self._stop_with(transaction, self.fleet.supervisor.start_anew)
            try:
                transaction.withdraw(self.workers)
                parallel.require(transaction.await_start(self.workers))
                self._prove_and_admit(transaction)
            except Dsv4Error as error:
                way_on = f"once it is put right: dsv4ops admit {as_arguments(self.workers)}"
                raise NeedsPerson(f"{names(self.workers)} did not come back: {error.message}", way_on) from error

    def retire(self) -> None:
        with self._transaction() as transaction:
            self._require_spare(transaction)
            self._require_ours_to_stop()
            self.confirm()
            self._stop_with(transaction, self.fleet.supervisor.retire)

    @contextmanager
    def _transaction(self) -> Iterator[Transaction]:
        fleet = self.fleet
        with interrupts.raised(), fleet.store.lease(f"maintenance of {names(self.workers)}") as lease:
            if unfinished := fleet.store.unfinished():
                raise in_the_way(unfinished)
            steps = [
                WorkerStep(host=worker.host, role=worker.role, deployment="", python="", restart=False, stage="out")
                for worker in self.workers
            ]
            run = Run(id="", owner=operator(), stack="", release="", patches=[], options=self.options, steps=steps)
            transaction = _Unrecorded(fleet, lease, run, self.progress)
            look = transaction.monitor.look()
            for worker, step in transaction.steps.items():
                step.was_serving, step.was_healthy = worker in look.service.busy, look.is_healthy(worker)
            for router, facts in look.routing.routers.items():
                if facts.starts_with is None:
                    why = (
                        "its unit does not list its workers, so a restart would undo this; dsv4ops provision fixes that"
                    )
                    self.progress.step(f"warning: the router on {router.host}: {why}")
            yield transaction

    def _require_spare(self, transaction: Transaction) -> None:
        gap = capacity.shortfall(self.workers, transaction.monitor.last_seen)
        if gap and not self.options.allow_downtime:
            raise BadInput(f"this cannot avoid a gap: {gap}", "pass --allow-downtime to go ahead")

    def _require_ours_to_stop(self) -> None:
        for observed in gather(self.fleet, self.workers, []).require_all().workers:
            if owner := observed.facts.process and observed.facts.process.other_unit:
                raise Refused(f"{observed.worker.name} has no unit of its own, and belongs to {owner}", "stop it there")

    def _require_able_to_start(self) -> None:
        supervisor = self.fleet.supervisor
        found = self.fleet.clock.each(self.workers, lambda worker: supervisor.obstacles_to_return(worker, None, None))
        for worker, obstacles in found.items():
            # A rollback would repair a damaged release. A plain start would run the runtime's own SGLang instead.
            if why := "; ".join(obstacles) or supervisor.damage(worker, None):
                raise Refused(f"{worker.name} could not start again: {why}", "put that right, or roll out")

    def _warn_of_edits(self) -> None:
        """Once such an edit keeps the worker from starting, the audit has no process to find it by."""
        for worker in self.workers:
            if edit := self.fleet.supervisor.damage(worker, []):
                self.progress.step(f"warning: {worker.name} will start on an edited release: {edit}")

    def _stop_with(self, transaction: Transaction, change: Callable[..., None]) -> None:
        with self._readmitting(transaction):
            transaction.take_out(self.workers)
            transaction.clear_to_stop(self.workers)
        self.progress.workers(self.workers, "stopping")
        with interrupts.deferred():
            change(transaction.lease.permit(self.workers), self.workers)

    @contextmanager
    def _readmitting(self, transaction: Transaction) -> Iterator[None]:
        """A drain that does not end well is taken back."""
        try:
            yield
        except LeaseLost:
            raise
        except (Dsv4Error, KeyboardInterrupt):
            look = transaction.monitor.look()
            served = [worker for worker in self.workers if transaction.steps[worker].was_serving]
            transaction.admit([worker for worker in served if look.is_healthy(worker)])
            raise

    def _prove_and_admit(self, transaction: Transaction) -> None:
        self._require_compatible(transaction)
        try:
            introduce(transaction, self.workers)
        except Rejected as rejected:
            raise Refused(f"a test request failed: {rejected.gate.evidence}") from rejected
        transaction.admit(self.workers)

    def _require_compatible(self, transaction: Transaction) -> None:
        """Even a test request can crash a decode worker that serves, if its KV does not fit."""
        fleet = self.fleet
        if len(fleet.topology.roles) == 1:
            return
        serving = [
            each for each in fleet.inventory.in_order(transaction.service().capacity) if each not in self.workers
        ]
        observed = gather(fleet, [*self.workers, *serving[:1]], ["env"]).require_all().workers
        reference = observed[-1]
        for each in observed:
            ours, theirs = live_wire([each.facts]), live_wire([reference.facts])
            fit = fleet.topology.compatibility(ours, theirs)
            if fit.verdict == "unknown":
                raise CannotTell(f"{each.worker.name} or {reference.worker.name} did not say what settings it has")
            if fit.verdict == "no":
                values = f"{ours[fit.term]} on {each.worker.name}, and {theirs[fit.term]} on {reference.worker.name}"
                raise Refused(f"they could not exchange KV: {fit.term} is {values}", "dsv4ops rollout makes them alike")
