"""Putting every worker that a run changed back on what it ran before. No gates, no build, no download."""

from collections.abc import Mapping, Sequence

from orchestrator.errors import CannotTell, Dsv4Error, HostError, Refused
from orchestrator.fleet.model import Worker, names, of_role
from orchestrator.fleet.store.record import Run
from orchestrator.fleet.store.store import LeaseLost
from orchestrator.fleet.traffic.traffic import RouterStopped
from orchestrator.gates.builtin import generation
from orchestrator.observe.service import Service
from orchestrator.probes.channel import WorkerHarmed
from orchestrator.rollout.plan import waves
from orchestrator.rollout.run import interrupts, leftovers
from orchestrator.rollout.run.monitor import Look
from orchestrator.rollout.run.rollback_capacity import RollbackCapacity
from orchestrator.rollout.run.rollback_transaction import RollbackTransaction
from orchestrator.rollout.run.transaction import Transaction


def roll_back(transaction: Transaction, cause: str, allow_downtime: bool = False, needs_router: bool = False) -> Run:
    """The run ends as rolled back, or as stuck with the reasons.

    `needs_router` is for a caller that would report success, which it is not while every router is stopped.
    """
    run, progress = transaction.run, transaction.progress
    with interrupts.handled(lambda: progress.step("the rollback goes on: stopping now would leave a mixed fleet")):
        progress.step(f"undoing the {run.noun}: {cause}")
        run.outcome, run.cause, run.finished, run.stuck = "undoing", cause, None, []
        rollback = _Rollback(RollbackTransaction(transaction, allow_downtime), allow_downtime)
        try:
            rollback.carry_out()
            _report_stopped_routers(transaction, needs_router)
        except Dsv4Error as error:
            run.get_stuck(error.message)
        for worker, why in rollback.stuck.items():
            run.get_stuck(f"{worker.name}: {why}")
        if not run.stuck:
            run.finish("rolled-back")
        try:
            transaction.lease.save(run)
        except (HostError, LeaseLost) as error:
            # Calling a finished rollback stuck would have the operator run another, and undo the rollout before.
            progress.step(f"warning: this was not recorded ({error.message}); dsv4ops status tells what is left to do")
    return run


def _report_stopped_routers(transaction: Transaction, needs_router: bool) -> None:
    routers = transaction.fleet.traffic.routing().routers
    stopped = [RouterStopped.on(router).message for router, facts in routers.items() if facts.is_stopped]
    if needs_router and stopped and len(stopped) == len(routers):
        raise CannotTell(f"{'; '.join(stopped)}, so nothing serves: start it, and roll back again")
    for message in stopped:
        transaction.progress.step(f"warning: {message}")


class _Rollback:
    def __init__(self, transaction: Transaction, allow_downtime: bool) -> None:
        self._transaction = transaction
        self._fleet = transaction.fleet
        self._steps = transaction.steps
        self._sparing = RollbackCapacity(transaction, allow_downtime)
        self._changed: list[Worker] = []
        self._started: list[Worker] = []
        self._may_probe = True
        self.stuck: dict[Worker, str] = {}
        """The workers that could not be restored, and why. One stops the others only if it is needed in their place."""

    def carry_out(self) -> None:
        self._transaction.save()
        self._find_changed()
        self._readmit()
        self._check_way_back()
        while wave := self._next_wave():
            self._restore(wave)
            self._readmit()
        self._await_stragglers()
        leftovers.let_outsiders_go(self._transaction)
        leftovers.dismiss_gone(self._transaction, self.stuck)
        self._verify()
        leftovers.withdraw_unfit(self._transaction, self._unrestored())

    def _find_changed(self) -> None:
        """The snapshot is written before anything else, so a worker without one was never touched."""
        transaction, run = self._transaction, self._transaction.run.id
        suspects = transaction.restarting(transaction.at("switching", "proven", "done", "restoring"))
        has_snapshot = self._fleet.clock.attempt(suspects, lambda each: self._fleet.supervisor.has_snapshot(each, run))
        for worker in self._survivors(has_snapshot):
            if has_snapshot[worker]:
                self._changed.append(worker)
            elif self._steps[worker].stage != "switching":
                self.stuck[worker] = f"{worker.folder.snapshot(run)} is gone, so what it ran before is not known"
        begun = transaction.at("out", "switching", "proven", "done")
        transaction.mark([worker for worker in begun if worker not in self._unrestored()], "restored")

    def _check_way_back(self) -> None:
        """A worker that could not come back is left as it is. One that served nobody before need not come back."""

        def obstacles(worker: Worker) -> list[str]:
            step = self._steps[worker]
            found = self._fleet.supervisor.obstacles_to_return(worker, self._transaction.run.id, step.edited)
            return found if self._was_up(worker) else []

        results = self._fleet.clock.attempt(self._changed, obstacles)
        for worker in self._survivors(results):
            if isinstance(found := results[worker], list) and found:
                self.stuck[worker] = f"it was left as it is, since it could not go back: {'; '.join(found)}"

    def _unrestored(self) -> list[Worker]:
        """Those that may still run the release that is being undone."""
        suspects = dict.fromkeys([*self._changed, *self.stuck])
        return [worker for worker in suspects if self._steps[worker].stage != "restored"]

    def _failed(self, look: Look) -> list[Worker]:
        """Those that have not come back, or have come back and then been lost."""
        return [*self.stuck, *(worker for worker in self._started if not look.is_healthy(worker))]

    def _next_wave(self) -> list[Worker]:
        while pending := [worker for worker in self._unrestored() if worker not in self.stuck]:
            wave, needed = self._choose(pending)
            self.stuck |= needed
            if wave := [worker for worker in wave if worker not in needed]:
                return wave
        return []

    def _choose(self, pending: Sequence[Worker]) -> tuple[list[Worker], dict[Worker, str]]:
        """The wave whose turn it is, and those of it that must go on serving instead."""
        hung = set(pending)

        def needed(look: Look) -> dict[Worker, str]:
            hung.difference_update(worker for worker in pending if worker in look.silent or look.is_healthy(worker))
            return self._sparing.needed(self._wave(pending, look.service), look.service, self._failed(look))

        look = self._transaction.monitor.look_until(lambda look: not needed(look))
        # One whose /health has failed all that while serves nobody, and may well have been hung by the release.
        worth_keeping = {worker: why for worker, why in needed(look).items() if worker not in hung}
        return self._wave(pending, look.service), worth_keeping

    def _wave(self, pending: Sequence[Worker], service: Service) -> list[Worker]:
        """One that serves only thanks to this run will not serve afterwards, so it covers for the others first."""
        returning = [worker for worker in pending if self._steps[worker].was_serving]
        newcomers = [worker for worker in pending if worker in service.busy and worker not in returning]
        covering = [worker for worker in newcomers if of_role(returning, worker.role)]
        return waves.next_wave([worker for worker in pending if worker not in covering], service)

    def _restore(self, wave: Sequence[Worker]) -> None:
        transaction = self._transaction
        transaction.progress.step(f"rolling back: {names(wave)}")
        drained = self._drain(wave)
        permit = transaction.lease.permit(drained)
        transaction.progress.workers(drained, "restoring")
        edited = {worker: self._steps[worker].edited for worker in drained}
        restored = self._survivors(self._fleet.supervisor.restore(permit, transaction.run.id, edited))
        # One that was down before the rollout is as it was, and is not waited for.
        started = self._survivors(transaction.await_start([worker for worker in restored if self._was_up(worker)]))
        self._started += started
        self._introduce(self._running_their_code(started))
        transaction.mark([worker for worker in wave if worker not in self.stuck], "restored")

    def _drain(self, wave: Sequence[Worker]) -> list[Worker]:
        """Returns those that may now be stopped. If others were lost meanwhile, some go back in instead."""
        transaction = self._transaction
        routing = transaction.monitor.routing()
        listed = [worker for worker in wave if routing.lists(worker.url)]
        transaction.mark(wave, "restoring")
        drained = self._survivors(transaction.departure.drain(wave))

        def needed(look: Look) -> dict[Worker, str]:
            fit = [worker for worker in drained if worker in listed and look.is_healthy(worker)]
            return self._sparing.needed(fit, look.service.admitting(fit), self._failed(look))

        still_needed = needed(transaction.monitor.look_until(lambda look: not needed(look))) if listed else {}
        self.stuck |= still_needed
        transaction.admit(list(still_needed))
        return [worker for worker in drained if worker not in still_needed]

    def _was_up(self, worker: Worker) -> bool:
        return self._steps[worker].was_healthy or self._steps[worker].was_serving

    def _introduce(self, started: Sequence[Worker]) -> None:
        """Not a gate: the first request after a restart can fail, and it should be ours and not a client's."""
        transaction, fleet = self._transaction, self._fleet
        partners = frozenset() if transaction.run.incompatible else transaction.service().capacity
        groups = fleet.topology.introductions(started, fleet.inventory.in_order(partners.difference(self.stuck)))
        if self._may_probe and (error := generation.send(fleet, groups).error):
            transaction.progress.step(f"warning: {error.message}")
            self._may_probe = not isinstance(error, WorkerHarmed)

    def _readmit(self) -> None:
        """Each worker that served before, and is as it was."""
        transaction = self._transaction
        look = transaction.monitor.look()
        # A router would keep us waiting a minute for one that is not healthy.
        fit = [worker for worker in self._should_serve() if look.is_healthy(worker)]
        rivals = [*self._unrestored(), *leftovers.outsiders(transaction, "restored")]
        transaction.hand_over(fit, rivals, leftovers.gone(transaction))

    def _should_serve(self) -> list[Worker]:
        """Only those that this run took out: what became of one that it never touched is not its doing."""
        transaction = self._transaction
        taken_out = (
            transaction.at("pending", "restored") if transaction.run.incompatible else transaction.at("restored")
        )
        return [worker for worker in taken_out if self._steps[worker].was_serving]

    def _await_stragglers(self) -> None:
        monitor, expected = self._transaction.monitor, self._should_serve()
        if any(map(monitor.look().trouble, expected)):
            monitor.look_until(lambda look: all(map(look.is_healthy, expected)))
            self._readmit()

    def _verify(self) -> None:
        """A rollback has succeeded when that is seen, and not when its steps have been taken."""
        transaction, expected = self._transaction, self._should_serve()
        self._running_their_code([worker for worker in expected if worker in self._changed])
        crashes = transaction.monitor.crashes(self._started)
        look = transaction.monitor.look()
        crashes |= transaction.monitor.crashes(filter(look.trouble, expected))
        for worker in expected:
            trouble = look.trouble(worker)
            if trouble and worker in crashes:
                self.stuck[worker] = f"{worker.unit} crashed:\n{crashes[worker]}"
            elif trouble:
                self.stuck[worker] = f"it served before, and now {trouble}"
            elif worker in crashes:
                transaction.progress.step(f"warning: {worker.name} crashed, and serves again:\n{crashes[worker]}")
        for worker in transaction.at("restored"):
            if worker not in expected and not look.is_healthy(worker):
                transaction.progress.step(f"warning: {worker.name} does not serve, as before; a rollout repairs it")

    def _running_their_code(self, workers: Sequence[Worker]) -> list[Worker]:
        """The others are stuck. The next rollback restores one with the wrong files again."""
        supervisor = self._fleet.supervisor

        def require_earlier_release(worker: Worker) -> None:
            step, now = self._steps[worker], supervisor.condition(worker)
            if now.health == "healthy" and now.release != step.previous:
                raise Refused(f"it runs release {now.release}, and ran {step.previous} before")
            if damage := supervisor.damage(worker, step.edited):
                raise Refused(f"it does not run the files of its release: {damage}")

        results = self._fleet.clock.attempt(workers, require_earlier_release)
        for worker in workers:
            if isinstance(results[worker], Refused):
                self._steps[worker].stage = "restoring"
        return self._survivors(results)

    def _survivors(self, results: Mapping[Worker, object]) -> list[Worker]:
        """Those for which a step did not fail. The others are stuck."""
        for worker, result in results.items():
            if isinstance(result, Dsv4Error):
                self.stuck[worker] = result.message
        return [worker for worker in results if worker not in self.stuck]
