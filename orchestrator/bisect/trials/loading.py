"""Bringing reserved groups to the sets that they are to be tested on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.bisect.driver import Record, broken
from orchestrator.bisect.journal import BisectState
from orchestrator.bisect.search.space import Chosen
from orchestrator.bisect.trials.releases import DoesNotBuild, TrialReleases
from orchestrator.bisect.trials.reservation import Reservation
from orchestrator.bisect.trials.spares import plan_trial
from orchestrator.errors import CannotTell, Refused
from orchestrator.fleet.model import Group, Worker
from orchestrator.fleet.transport import parallel
from orchestrator.gates.builtin.generation import Generation
from orchestrator.rollout.plan.change import Change
from orchestrator.rollout.plan.plan import Plan
from orchestrator.rollout.run import staging
from orchestrator.stack import Release


@dataclass(frozen=True, eq=False)
class LoadedGroup:
    """A group that has one trial's release."""

    group: Group
    chosen: Chosen
    release: Release

    @property
    def host(self) -> str:
        return self.group.responder.host


@dataclass
class Loader:
    """The trial of a set that does not build or boot is recorded here, and its group is left out of the result."""

    state: BisectState
    releases: TrialReleases
    reservation: Reservation
    _staged: set[tuple[Worker, str]] = field(default_factory=set)

    def start(self, wanted: Mapping[Group, Chosen], record: Record) -> list[LoadedGroup]:
        plans = self._stage_all(wanted, record)
        faults = self._restart({loaded: self._to_restart(loaded, plan) for loaded, plan in plans.items()})
        # Something else may have killed it as it started, so a set is blamed only if it fails twice.
        faults |= self._restart({loaded: loaded.group.workers for loaded, fault in faults.items() if fault})
        for loaded, fault in faults.items():
            if fault:
                record(broken(self.state, loaded.chosen, "boot", fault))
        return [loaded for loaded, fault in faults.items() if not fault]

    def _to_restart(self, loaded: LoadedGroup, plan: Plan) -> Sequence[Worker]:
        """A set's first trial keeps a launch that it finds running: that may be the one that has the fault."""
        if self.state.relaunch and any(trial.chosen == loaded.chosen for trial in self.state.trials):
            return loaded.group.workers
        return [change.worker for change in plan.restarts]

    def _restart(self, workers: Mapping[LoadedGroup, Sequence[Worker]]) -> dict[LoadedGroup, str | None]:
        """Returns why each group does not serve."""
        transaction = self.reservation.transaction
        restarted = [worker for each in workers.values() for worker in each]
        if restarted:
            transaction.restart(restarted)
        faults = transaction.fleet.clock.each(workers, lambda loaded: self._boot(loaded.group, restarted))
        # A router that started while they were down has been waiting to take them in.
        transaction.withdraw(restarted)
        return faults

    def stop(self, wanted: Mapping[Group, Chosen], record: Record) -> list[LoadedGroup]:
        """For a test that needs the release on the hosts, and the GPUs free."""
        groups = list(self._stage_all(wanted, record))
        if groups:
            self.reservation.transaction.stop([worker for loaded in groups for worker in loaded.group.workers])
        return groups

    def ready(self, chosen: Chosen, record: Record) -> Release | None:
        """For a person to test."""
        started = self.start({self.reservation.groups[0]: chosen}, record)
        return started[0].release if started else None

    def _stage_all(self, wanted: Mapping[Group, Chosen], record: Record) -> dict[LoadedGroup, Plan]:
        transaction, plans = self.reservation.transaction, {}
        for group, chosen in wanted.items():
            try:
                plan = plan_trial(transaction.fleet.only(group.workers), self.releases, chosen, against_record=None)
            except DoesNotBuild as error:
                record(broken(self.state, chosen, "build", error.message))
                continue
            self._stage(plan.restarts)
            for change in plan.changes:
                transaction.retarget(change.worker, change.target)
            self.reservation.running[group] = chosen
            as_tried = Group(tuple(self.releases.launches.in_trial(worker, chosen) for worker in group.workers))
            plans[LoadedGroup(as_tried, chosen, plan.release)] = plan
        return plans

    def _stage(self, changes: Sequence[Change]) -> None:
        transaction = self.reservation.transaction
        new = [change for change in changes if not self._is_staged(change)]
        if new:
            transaction.progress.workers([change.worker for change in new], "staging")
            staging.stage(transaction.fleet, transaction.lease, new)
            self._staged.update((change.worker, change.target.id) for change in new)

    def _is_staged(self, change: Change) -> bool:
        return change.staged.intact and (change.worker, change.target.id) in self._staged

    def _boot(self, group: Group, restarted: Sequence[Worker]) -> str | None:
        """Why it does not serve. A host that cannot be reached says nothing about the set, and ends the bisect."""
        transaction = self.reservation.transaction
        try:
            parallel.require(transaction.await_start([worker for worker in group.workers if worker in restarted]))
        except Refused as crash:
            return crash.message
        works = Generation().through(transaction.fleet, [group])
        if works.verdict == "inconclusive":
            raise CannotTell(works.evidence)
        return works.evidence if works.blocks else None
