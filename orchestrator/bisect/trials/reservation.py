"""Borrowing pairs from a fleet, and giving them back as they were.

The loan is a run on the hosts, so anyone can see it, and can end it if its controller is gone.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from orchestrator.bisect.journal import Journal
from orchestrator.bisect.search.space import GOOD_END, Chosen
from orchestrator.bisect.trials.local import DoesNotBuild, Releases
from orchestrator.errors import BadInput, CannotTell, Dsv4Error, NeedsPerson, Refused
from orchestrator.fleet.model import Inventory, Pair, Worker, of_role
from orchestrator.fleet.settings import ROLES
from orchestrator.fleet.store import record, store
from orchestrator.fleet.store.record import RolloutOptions, Run
from orchestrator.fleet.store.store import LockLost
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.rollout.controller import INTERRUPTED, Controller, next_id
from orchestrator.rollout.plan import preflight, waves
from orchestrator.rollout.plan.plan import Plan, make_plan
from orchestrator.rollout.run import interrupts
from orchestrator.rollout.run.transaction import Fleet

_MEND = "mend that, then run: dsv4ops bisect reset (first, dsv4ops bisect log shows the verdicts)"


@dataclass(frozen=True)
class Spares:
    pairs: list[Pair]
    chosen: Chosen
    plan: Plan
    """For bringing just these pairs to `chosen`."""


@dataclass
class Reservation:
    fleet: Fleet
    pairs: list[Pair]
    running: dict[Pair, Chosen]
    """The set that each pair was last seen to run, where that is known."""
    keep: bool = False
    """Leave the pairs out of the router when this command ends well, for a person to test."""


def plan_for(inventory: Inventory, sessions: Sessions, releases: Releases, chosen: Chosen) -> Plan:
    return make_plan(
        inventory,
        sessions,
        releases.scope.base_version,
        lambda platform, gpus: releases.build(chosen, platform, gpus),
        RolloutOptions(),
        has_lock=True,
    )


def pairs_of(run: Run, inventory: Inventory) -> list[Pair]:
    workers = [worker for step in run.steps for worker in inventory.workers if step.is_for(worker)]
    return list(map(Pair, of_role(workers, "prefill"), of_role(workers, "decode")))


class Lender(Controller):
    def spares(self, releases: Releases, count: int) -> Spares:
        """Changes nothing."""
        chosen = releases.scope.space.bad_end
        try:
            plan = plan_for(self.inventory, self.sessions, releases, chosen)
        except DoesNotBuild:
            plan = plan_for(self.inventory, self.sessions, releases, chosen := GOOD_END)
        pairs = _choose(self.inventory, plan, count)
        changes = {change.worker: change for change in plan.changes}
        # A trial never shares the router with the other workers, so it need not be compatible with them.
        plan = replace(plan, changes=[changes[each] for pair in pairs for each in pair.workers], incompatible=None)
        if problems := preflight.problems(plan, self.inventory, RolloutOptions()):
            raise Refused("preflight: " + "\n       ".join(problems), "nothing was changed")
        return Spares(pairs, chosen, plan)

    @contextmanager
    def lent(
        self, journal: Journal, releases: Releases, count: int, confirm: Callable[[Sequence[Pair]], None]
    ) -> Iterator[Reservation]:
        """Inside, the lock is held and the pairs are drained. However it ends, they go back, unless `keep` is set."""
        with interrupts.handled(interrupts.interrupt), self._locked("a bisect") as ledger:
            loan = self._left_over(ledger, journal) or self._new_loan(ledger, journal, releases, count, confirm)
            fleet, workers = loan.fleet, [worker for pair in loan.pairs for worker in pair.workers]
            try:
                if fleet.run.outcome != "held":
                    journal.state.offered = 0
                journal.state.run, fleet.run.outcome = fleet.run.id, "running"
                journal.save()
                fleet.mark(fleet.at("pending"), "out")
                parallel.require(fleet.drain(workers))
                yield loan
                if loan.keep:
                    fleet.run.outcome = "held"
                    return fleet.save()
            except LockLost as lost:
                raise NeedsPerson(f"the bisect stopped with workers out of the router: {lost.message}", _MEND) from lost
            except BaseException as error:
                self._give_back(fleet, _cause(error))
                raise
            self._give_back(fleet, "it has ended")

    def unfinished(self) -> Run | None:
        run = record.unfinished(self.history())
        return run if run and run.kind == "bisect" else None

    def reset(self, confirm: Callable[[Run], None]) -> Run | None:
        if not self.unfinished():
            return None
        with self._locked("ending a bisect") as ledger:
            if run := self.unfinished():
                confirm(run)
                self._give_back(self._fleet(ledger, run, "reset"), "it was reset")
            return run

    def _left_over(self, ledger: store.Ledger, journal: Journal) -> Reservation | None:
        """The pairs that this bisect already has: it was killed, or a person has been testing them."""
        run = record.unfinished(self.history())
        if run is None:
            return None
        if run.id != journal.state.run:
            way = record.AFTER_BISECT if run.kind == "bisect" else "dsv4ops status tells how to finish or undo it"
            raise CannotTell(f"{run.kind} {run.id} by {run.owner} is not finished", way)
        fleet = self._fleet(ledger, run, None if run.outcome == "held" else "resumed")
        if run.outcome in ("undoing", "stuck"):
            self._give_back(fleet, run.cause or "")
            return None
        return Reservation(fleet, pairs_of(run, self.inventory), {})

    def _new_loan(
        self,
        ledger: store.Ledger,
        journal: Journal,
        releases: Releases,
        count: int,
        confirm: Callable[[Sequence[Pair]], None],
    ) -> Reservation:
        spares = self.spares(releases, count)
        confirm(spares.pairs)
        plan, differing = spares.plan, {change.worker for change in spares.plan.restarts}
        # Whatever a pair runs now, some trial will restart it.
        steps = [plan.step(change).model_copy(update={"restart": True, "repair": False}) for change in plan.changes]
        run = Run(
            id=next_id(self.history()),
            kind="bisect",
            owner=store.operator(),
            stack=journal.state.scope.stack,
            release=plan.release.id,
            patches=journal.state.scope.bad,
            options=RolloutOptions(),
            steps=steps,
        )
        running = {pair: spares.chosen for pair in spares.pairs if differing.isdisjoint(pair.workers)}
        return Reservation(self._fleet(ledger, run), spares.pairs, running)

    def _give_back(self, fleet: Fleet, cause: str) -> None:
        run = self._undo(fleet, cause)
        if run.outcome == "stuck":
            raise NeedsPerson(f"the bisect could not restore its workers: {'; '.join(run.stuck)}", _MEND)
        self.progress.step("restored: every worker runs what it ran before")
        self._prune(fleet)


def _cause(error: BaseException) -> str:
    if isinstance(error, Dsv4Error):
        return error.message
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else f"{type(error).__name__}: {error}"


def _choose(inventory: Inventory, plan: Plan, count: int) -> list[Pair]:
    healthy = {change.worker for change in plan.changes if change.healthy}
    pairs: list[Pair] = []
    taken: list[Worker] = []
    while len(pairs) < count:
        rest = [worker for worker in inventory.chosen if worker not in taken]
        if missing := next((role for role in ROLES if not of_role(rest, role)), None):
            gap: str | None = f"there is no {'other ' if pairs else ''}{missing} worker to take"
        else:
            pair = waves.choose_canary(rest, healthy, plan.serving.difference(taken), inventory.canaries)
            taken += pair.workers
            gap = waves.shortfall(taken, plan.serving)
        if gap:
            hint = f"use --parallel {len(pairs)}" if pairs else "add a pair, or bisect with --local"
            raise BadInput(f"the fleet cannot spare {f'{count} pairs' if count > 1 else 'a pair'}: {gap}", hint)
        pairs.append(pair)
    return pairs
