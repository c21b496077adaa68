"""Taking groups out of a fleet for a bisect, and giving them back as they were.

A reservation is a run on the hosts, so anyone can see it, and can end it if its controller is gone.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from orchestrator.bisect.journal import Journal
from orchestrator.bisect.search.space import Chosen
from orchestrator.bisect.trials.releases import TrialReleases
from orchestrator.bisect.trials.spares import find_spares
from orchestrator.errors import CannotTell
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group
from orchestrator.fleet.store.record import Run
from orchestrator.fleet.store.store import Lease, operator
from orchestrator.rollout.reserving import give_back, given_back_on_error, reserving_run
from orchestrator.rollout.run import interrupts
from orchestrator.rollout.run.progress import Progress
from orchestrator.rollout.run.transaction import Transaction


@dataclass
class Reservation:
    transaction: Transaction
    groups: list[Group]
    running: dict[Group, Chosen]
    """The set that each group was last seen to run, where that is known."""
    keep: bool = False
    """Leave the groups out of the router when this command ends well, for a person to test."""


def groups_of(run: Run, fleet: Fleet) -> list[Group]:
    workers = [worker for step in run.steps for worker in fleet.inventory.workers if step.is_for(worker)]
    return fleet.topology.groups(workers)


def unfinished_bisect(fleet: Fleet) -> Run | None:
    run = fleet.store.unfinished()
    return run if run and run.kind == "bisect" else None


@dataclass(frozen=True)
class Reservations:
    fleet: Fleet
    progress: Progress
    allow_downtime: bool = False

    @contextmanager
    def reserve(
        self, journal: Journal, releases: TrialReleases, count: int, confirm: Callable[[Sequence[Group]], None]
    ) -> Iterator[Reservation]:
        """Inside, the lease is held and the groups are drained. However it ends they go back, unless `keep` is set."""
        with interrupts.raised(), self.fleet.store.lease("a bisect") as lease:
            reservation = self._left_over(lease, journal) or self._new(lease, releases, count, confirm)
            transaction = reservation.transaction
            with given_back_on_error(transaction):
                _take_out(reservation, journal)
                yield reservation
                if reservation.keep:
                    transaction.run.outcome = "held"
                    transaction.save()
                    return
            give_back(transaction, "it has ended")

    def reset(self, confirm: Callable[[Run], None]) -> None:
        """Give back the groups of any bisect that still has some."""
        if not unfinished_bisect(self.fleet):
            return
        with self.fleet.store.lease("ending a bisect") as lease:
            if run := unfinished_bisect(self.fleet):
                confirm(run)
                run.note("reset", operator())
                give_back(Transaction(self.fleet, lease, run, self.progress), "it was reset")

    def _left_over(self, lease: Lease, journal: Journal) -> Reservation | None:
        """The groups that this bisect already has: it was killed, or a person has been testing them."""
        run = self.fleet.store.unfinished()
        if run is None:
            return None
        if run.id != journal.state.run:
            raise CannotTell(f"{run.noun} {run.id} by {run.owner} is not finished", run.next_step)
        transaction = Transaction(self.fleet, lease, run, self.progress)
        if run.outcome != "held":
            run.note("resumed", operator())
        if run.outcome in ("undoing", "stuck"):
            give_back(transaction, run.cause or "")
            return None
        return Reservation(transaction, groups_of(run, self.fleet), running={})

    def _new(
        self, lease: Lease, releases: TrialReleases, count: int, confirm: Callable[[Sequence[Group]], None]
    ) -> Reservation:
        spares = find_spares(self.fleet, releases, count, self.allow_downtime)
        confirm(spares.groups)
        plan = spares.plan
        run = reserving_run(self.fleet, plan, releases.scope.stack, releases.scope.bad, self.allow_downtime)
        differing = {change.worker for change in plan.restarts}
        running = {group: spares.chosen for group in spares.groups if differing.isdisjoint(group.workers)}
        return Reservation(Transaction(self.fleet, lease, run, self.progress), spares.groups, running)


def _take_out(reservation: Reservation, journal: Journal) -> None:
    transaction = reservation.transaction
    if transaction.run.outcome != "held":
        # Whatever a person was last asked to test, these groups are not known to run it.
        journal.state.offered = 0
    journal.state.run = transaction.run.id
    journal.state.needs_downtime = transaction.run.options.allow_downtime
    journal.save()
    transaction.run.outcome = "running"
    transaction.take_out([worker for group in reservation.groups for worker in group.workers])
