"""Which workers a rollback must leave serving, although they run the release that is being undone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from orchestrator.fleet.model import Worker, by_role, of_role
from orchestrator.observe.service import Service
from orchestrator.rollout.plan.capacity import has_no_spare
from orchestrator.rollout.run.transaction import Transaction

_WAYS_ON = "bring another back first, or allow the gap: dsv4ops rollback --allow-downtime"


@dataclass(frozen=True)
class RollbackCapacity:
    transaction: Transaction
    allow_downtime: bool
    """Given to the rollback itself, and not only to the run that it undoes."""

    def needed(self, wave: Sequence[Worker], service: Service, failed: Collection[Worker]) -> dict[Worker, str]:
        """Those of the wave that must go on serving, and why. `failed` have not come back."""
        needed: dict[Worker, str] = {}
        for workers in by_role(wave).values():
            gap = self.transaction.outage_without(workers, service)
            if gap and not self._may_leave_gap(workers[0], failed):
                needed |= dict.fromkeys(workers, f"it was left serving the new release: {gap}; {_WAYS_ON}")
        return needed

    def _may_leave_gap(self, worker: Worker, failed: Collection[Worker]) -> bool:
        """Where the rollout had a gap, so may its rollback. But not once a worker has failed to come back."""
        if self.allow_downtime:
            return True
        run, inventory = self.transaction.run, self.transaction.fleet.inventory
        # One that is left on an incompatible release serves only with partners of that release.
        is_in_doubt = failed if run.incompatible else of_role(failed, worker.role)
        return (has_no_spare(worker, inventory) or run.options.allow_downtime) and not is_in_doubt
