"""Putting every worker that a run changed back on what it ran before. No gates, no build, no download."""

from collections.abc import Mapping, Sequence
from functools import partial

from orchestrator.errors import Dsv4Error, HostError
from orchestrator.fleet.model import Worker, by_role, names, of_role
from orchestrator.fleet.store.record import Run
from orchestrator.fleet.store.store import LeaseLost
from orchestrator.gates.builtin.generation import Generation
from orchestrator.observe.service import Service
from orchestrator.rollout.plan import capacity, waves
from orchestrator.rollout.run import interrupts
from orchestrator.rollout.run.lookout import Look
from orchestrator.rollout.run.persevering import Persevering
from orchestrator.rollout.run.transaction import Transaction


def roll_back(transaction: Transaction, cause: str, allow_downtime: bool = False) -> Run:
    """The run ends as rolled back, or as stuck with the reasons."""
    run, progress = transaction.run, transaction.progress
    with interrupts.handled(lambda: progress.step("the rollback goes on: stopping now would leave a mixed fleet")):
        progress.step(f"undoing the {run.kind}: {cause}")
        run.outcome, run.cause, run.finished, run.stuck = "undoing", cause, None, []
        rollback = _Rollback(Persevering(transaction), allow_downtime)
        try:
            rollback.carry_out()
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


class _Rollback:
    def __init__(self, transaction: Transaction, allow_downtime: bool) -> None:
        self._transaction = transaction
        self._fleet = transaction.fleet
        self._steps = transaction.steps
        self._allow_downtime = allow_downtime
        self._changed: list[Worker] = []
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
        self._verify()
        self._withdraw_unfit()
        self._dismiss_gone()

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
            return found if step.was_healthy else []

        results = self._fleet.clock.attempt(self._changed, obstacles)
        for worker in self._survivors(results):
            if isinstance(found := results[worker], list) and found:
                self.stuck[worker] = f"it was left as it is, since it could not go back: {'; '.join(found)}"

    def _unrestored(self) -> list[Worker]:
        """Those that may still run the release that is being undone."""
        suspects = dict.fromkeys([*self._changed, *self.stuck])
        return [worker for worker in suspects if self._steps[worker].stage != "restored"]

    def _next_wave(self) -> list[Worker]:
        while pending := [worker for worker in self._unrestored() if worker not in self.stuck]:
            service = self._transaction.lookout.look_until(partial(self._can_go_on, pending)).service
            wave = self._wave(pending, service)
            needed = self._needed(wave, service)
            self.stuck |= needed
            if wave := [worker for worker in wave if worker not in needed]:
                return wave
        return []

    def _wave(self, pending: Sequence[Worker], service: Service) -> list[Worker]:
        """One that serves only thanks to this run will not serve afterwards, so it covers for the others first."""
        returning = {worker.role for worker in pending if self._steps[worker].was_serving}
        covering = {worker for worker in pending if not self._steps[worker].was_serving and worker.role in returning}
        return waves.next_wave([worker for worker in pending if worker not in covering & service.busy], service)

    def _can_go_on(self, pending: Sequence[Worker], look: Look) -> bool:
        return not self._needed(self._wave(pending, look.service), look.service)

    def _needed(self, wave: Sequence[Worker], service: Service) -> dict[Worker, str]:
        """Those of the wave that must go on serving, and why."""
        needed: dict[Worker, str] = {}
        for workers in by_role(wave).values():
            gap = self._transaction.gap_without(workers, service)
            if gap and not self._may_leave_gap(workers[0]):
                way = "bring another back first, or allow the gap: dsv4ops rollback --allow-downtime"
                needed |= dict.fromkeys(workers, f"it was left serving the new release: {gap}; {way}")
        return needed

    def _may_leave_gap(self, worker: Worker) -> bool:
        """Where the rollout had a gap, so may its rollback. But not once a worker has failed to come back."""
        if self._allow_downtime:
            return True
        has_no_spare = len(of_role(self._fleet.inventory.workers, worker.role)) <= worker.settings.min_serving
        was_allowed = has_no_spare or self._transaction.run.options.allow_downtime
        return was_allowed and not of_role(self.stuck, worker.role)

    def _restore(self, wave: Sequence[Worker]) -> None:
        transaction = self._transaction
        transaction.progress.step(f"rolling back: {names(wave)}")
        drained = self._drain(wave)
        transaction.save()
        transaction.progress.workers(drained, "restoring")
        edited = {worker: self._steps[worker].edited for worker in drained}
        restored = self._survivors(self._fleet.supervisor.restore(transaction.run.id, edited))
        # One that was down before the rollout is as it was, and is not waited for.
        started = self._survivors(transaction.await_start([worker for worker in restored if self._was_up(worker)]))
        self._introduce(started)
        transaction.mark([worker for worker in wave if worker not in self.stuck], "restored")

    def _drain(self, wave: Sequence[Worker]) -> list[Worker]:
        """Returns those that may now be stopped. If others were lost meanwhile, some go back in instead."""
        transaction = self._transaction
        routing = transaction.lookout.routing()
        listed = [worker for worker in wave if routing.lists(worker.url)]
        transaction.mark(wave, "restoring")
        drained = self._survivors(transaction.drain(wave))

        def needed(look: Look) -> dict[Worker, str]:
            fit = [worker for worker in drained if worker in listed and look.is_healthy(worker)]
            return self._needed(fit, look.service.admitting(fit))

        reprieved = needed(transaction.lookout.look_until(lambda look: not needed(look))) if listed else {}
        self.stuck |= reprieved
        transaction.admit(list(reprieved))
        return [worker for worker in drained if worker not in reprieved]

    def _was_up(self, worker: Worker) -> bool:
        return self._steps[worker].was_healthy or self._steps[worker].was_serving

    def _introduce(self, started: Sequence[Worker]) -> None:
        """Not a gate: the first request after a restart can fail, and it should be ours and not a client's."""
        transaction, fleet = self._transaction, self._fleet
        partners = frozenset() if transaction.run.incompatible else transaction.service().capacity
        groups = fleet.topology.introductions(started, fleet.inventory.in_order(partners.difference(self.stuck)))
        result = Generation().through(fleet, groups)
        if result.blocks:
            transaction.progress.step(f"warning: {result.evidence}")

    def _readmit(self) -> None:
        """Each worker that is as it was gets the place in the routers that it had."""
        transaction, steps = self._transaction, self._steps
        look = transaction.lookout.look()
        # A router would keep us waiting a minute for one that is not healthy.
        fit = [worker for worker in self._should_serve() if look.is_healthy(worker)]
        transaction.hand_over(fit, rivals=self._unrestored())
        outsiders = [worker for worker in transaction.at("pending", "restored") if not steps[worker].was_serving]
        transaction.withdraw([worker for worker in outsiders if steps[worker].stage == "restored"])
        transaction.require_routed(self._fleet.traffic.let_go(transaction.lease, outsiders))

    def _should_serve(self) -> list[Worker]:
        """Only those that this run took out: what became of one that it never touched is not its doing."""
        transaction = self._transaction
        taken_out = (
            transaction.at("pending", "restored") if transaction.run.incompatible else transaction.at("restored")
        )
        return [worker for worker in taken_out if self._steps[worker].was_serving]

    def _verify(self) -> None:
        """A rollback has succeeded when that is seen, and not when its steps have been taken."""
        transaction, expected = self._transaction, self._should_serve()
        look = transaction.lookout.look()
        if any(map(look.trouble, expected)):
            transaction.lookout.look_until(lambda look: all(map(look.is_healthy, expected)))
            self._readmit()
            look = transaction.lookout.look()
        crashes = transaction.lookout.crashes(worker for worker in expected if look.trouble(worker))
        for worker in expected:
            step, condition = self._steps[worker], look.conditions.get(worker)
            if worker in crashes:
                self.stuck[worker] = f"{worker.unit} crashed:\n{crashes[worker]}"
            elif trouble := look.trouble(worker):
                self.stuck[worker] = f"it served before, and now {trouble}"
            elif worker in self._changed and condition and condition.release != step.previous:
                self.stuck[worker] = f"it runs release {condition.release}, and ran {step.previous} before"
                step.stage = "restoring"
        for worker in transaction.at("restored"):
            if worker not in expected and not look.is_healthy(worker):
                transaction.progress.step(f"warning: {worker.name} does not serve, as before; a rollout repairs it")

    def _withdraw_unfit(self) -> None:
        """A stuck worker goes on serving, unless it is unhealthy or its release was rejected, and others can serve."""
        unrestored = [worker for worker in self._unrestored() if worker in self.stuck]
        if not unrestored:
            return
        look = self._transaction.lookout.look()
        is_rejected = any(gate.blocks and gate.verdict == "fail" for gate in self._transaction.run.gates)
        unfit = [worker for worker in unrestored if is_rejected or not look.is_healthy(worker)]
        for workers in by_role(unfit).values():
            if not capacity.shortfall(workers, look.service):
                self._transaction.withdraw(workers)

    def _dismiss_gone(self) -> None:
        """Hosts that have left the inventory cannot be restored, so they must not serve beside those that were."""
        transaction = self._transaction
        changed = [step for step in transaction.gone if step.restart and step.stage not in ("pending", "restored")]
        for step in changed:
            transaction.progress.step(f"warning: {step.host} is no longer in the inventory, and was not restored")
        urls = [step.url for step in changed if step.url]
        if urls and not self.stuck and not any(map(transaction.lookout.look().trouble, self._fleet.inventory.workers)):
            self._fleet.traffic.dismiss(transaction.lease, urls)

    def _survivors(self, results: Mapping[Worker, object]) -> list[Worker]:
        """Those for which a step did not fail. The others are stuck."""
        for worker, result in results.items():
            if isinstance(result, Dsv4Error):
                self.stuck[worker] = result.message
        return [worker for worker in results if worker not in self.stuck]
