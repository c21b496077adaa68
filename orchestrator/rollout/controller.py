"""Starting, resuming and undoing a run: each inside the lock, and each to a known end."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from orchestrator.encoding import Case
from orchestrator.errors import BadInput, CannotTell, Dsv4Error, Refused
from orchestrator.fleet.model import Inventory
from orchestrator.fleet.store import record, store
from orchestrator.fleet.store.record import RECENT, RolloutOptions, Run
from orchestrator.fleet.store.store import Ledger, LockLost
from orchestrator.fleet.supervisors import shipping
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.gates import measurements
from orchestrator.rollout.plan.plan import Plan
from orchestrator.rollout.run import canary as forward
from orchestrator.rollout.run import interrupts
from orchestrator.rollout.run.progress import Progress
from orchestrator.rollout.run.rollback import undo
from orchestrator.rollout.run.transaction import Fleet

INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Controller:
    inventory: Inventory
    sessions: Sessions
    progress: Progress

    def history(self) -> list[Run]:
        return store.history(self.inventory.routers, self.sessions, RECENT)

    def roll_out(
        self, plan: Plan, stack: str, options: RolloutOptions, cases: Sequence[Case], known: Sequence[Run]
    ) -> Run:
        """`known` is the history as it was before the plan was made."""
        with interrupts.handled(interrupts.interrupt), self._locked(f"the rollout of {plan.release.id}") as ledger:
            if self.history() != list(known):
                raise CannotTell("someone else changed the fleet after this plan was made", "run the command again")
            if options.baseline:
                measurements.load(ledger, options.baseline)
            if plan.restarts:
                self.progress.step(f"staging release {plan.release.id}; every worker keeps serving")
                with interrupts.deferred():
                    shipping.stage(plan.restarts, self.sessions)
                self.progress.step("importing the patched modules")
                shipping.check_imports(plan.restarts, self.sessions)
            return self._carry_on(self._fleet(ledger, _new_run(known, plan, stack, options)), cases)

    def resume(self, cases: Sequence[Case], promote: bool, more: RolloutOptions, confirm: Callable[[Run], None]) -> Run:
        with interrupts.handled(interrupts.interrupt), self._locked("resuming a rollout") as ledger:
            run = record.unfinished(self.history())
            if run and run.kind == "bisect":
                raise BadInput(f"run {run.id} is a bisect by {run.owner}, not a rollout", record.AFTER_BISECT)
            if run is None or (promote and run.outcome != "held"):
                hint = "finish the interrupted one with: dsv4ops rollout --resume" if run else "see: dsv4ops status"
                raise BadInput("no rollout is held" if promote else "no rollout is unfinished", hint)
            if run.outcome == "held" and not promote:
                raise BadInput(
                    f"the rollout of {run.release} is held on purpose", "dsv4ops promote, or dsv4ops rollback"
                )
            fleet = self._fleet(ledger, run, "promoted" if promote else "resumed")
            confirm(run)
            if run.outcome in ("undoing", "stuck"):
                return self._undo(fleet, run.cause or "")
            run.options.hold &= not promote
            run.options.allow_downtime |= more.allow_downtime
            run.options.accept |= more.accept
            run.outcome = "running"
            return self._carry_on(fleet, cases)

    def to_undo(self) -> Run:
        runs = self.history()
        if run := record.unfinished(runs) or next(reversed(record.undoable(runs)), None):
            return run
        raise Refused("there is no rollout to roll back", "see: dsv4ops history")

    def roll_back(self, confirm: Callable[[Run], None]) -> Run:
        with self._locked("a rollback") as ledger:
            run = self.to_undo()
            fleet = self._fleet(ledger, run, "rolled back")
            confirm(run)
            return self._undo(fleet, run.cause or f"rolled back by {store.operator()}")

    def abandon(self) -> Run | None:
        """Close an unfinished run as it stands, so that a new rollout can start from live facts."""
        with self._locked("abandoning a rollout") as ledger:
            if run := record.unfinished(self.history()):
                run.events.append(f"{record.now():%Y-%m-%d %H:%M} UTC abandoned by {store.operator()}")
                run.outcome, run.finished = "abandoned", record.now()
                ledger.save(run)
            return run

    def _locked(self, purpose: str) -> AbstractContextManager[Ledger]:
        return store.locked(self.inventory.routers, self.sessions, purpose)

    def _fleet(self, ledger: Ledger, run: Run, event: str | None = None) -> Fleet:
        for step in run.steps:
            if not any(map(step.is_for, self.inventory.workers)):
                raise BadInput(
                    f"rollout {run.id} took in {step.host}, which is no {step.role} worker in this inventory"
                )
        if event:
            run.events.append(f"{record.now():%Y-%m-%d %H:%M} UTC {event} by {store.operator()}")
        return Fleet(self.inventory, self.sessions, ledger, run, self.progress)

    def _carry_on(self, fleet: Fleet, cases: Sequence[Case]) -> Run:
        run = fleet.run
        try:
            fleet.save()
            finished = forward.advance(fleet, cases)
            run.outcome, run.finished = ("done", record.now()) if finished else ("held", None)
            fleet.save()
        except LockLost as lost:
            return _stuck(run, lost.message)
        except forward.Rejected as rejected:
            return self._undo(fleet, f"the gate {rejected.gate.name} says: {rejected.gate.verdict}")
        except KeyboardInterrupt:
            return self._undo(fleet, INTERRUPTED)
        except Dsv4Error as error:
            return self._undo(fleet, error.in_one_line)
        except Exception as error:  # a fault of our own must not leave the fleet half changed either
            return self._undo(fleet, f"unexpected {type(error).__name__}: {error}")
        if finished:
            self._prune(fleet)
        return run

    def _undo(self, fleet: Fleet, cause: str) -> Run:
        run = fleet.run
        with interrupts.handled(
            lambda: self.progress.step("the rollback goes on: stopping now would leave a mixed fleet")
        ):
            self.progress.step(f"undoing the {run.kind}: {cause}")
            run.outcome, run.cause, fleet.undoing = "undoing", cause, True
            try:
                fleet.save()
                run.stuck = [f"{worker.name}: {why}" for worker, why in undo(fleet).items()]
                run.outcome, run.finished = ("stuck", None) if run.stuck else ("rolled-back", record.now())
                fleet.ledger.save(run)
            except Dsv4Error as error:
                return _stuck(run, error.message)
        return run

    def _prune(self, fleet: Fleet) -> None:
        """The rollout has succeeded; a failure here costs only disk space."""
        try:
            runs = record.undoable(self.history())
            keep = self.inventory.workers[0].settings.keep_rollouts
            for run in runs[:-keep]:
                run.pruned = True
                fleet.ledger.save(run)
            failures = shipping.prune(self.inventory, [run.id for run in runs[-keep:]], self.sessions)
        except Dsv4Error as error:
            failures = {"the fleet": error.message}
        for host, why in failures.items():
            self.progress.step(f"warning: old releases were not removed from {host}: {why}")


def _stuck(run: Run, why: str) -> Run:
    run.outcome, run.stuck = "stuck", [*run.stuck, why]
    return run


def next_id(known: Sequence[Run]) -> str:
    number = int(known[-1].id.partition("-")[0]) + 1 if known else 1
    return f"{number:06}-{secrets.token_hex(2)}"


def _new_run(known: Sequence[Run], plan: Plan, stack: str, options: RolloutOptions) -> Run:
    canary = plan.canary.workers if plan.canary else ()
    return Run(
        id=next_id(known),
        owner=store.operator(),
        stack=stack,
        release=plan.release.id,
        patches=[patch.name for patch in plan.release.patches],
        checks={patch.name: patch.check for patch in plan.release.patches if patch.check},
        options=options,
        incompatible=plan.incompatible,
        steps=[plan.step(change) for change in plan.changes if change.worker in (*plan.pending, *canary)],
    )
