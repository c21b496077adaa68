"""Removing what no rollback will need."""

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.store import record
from orchestrator.rollout.run.transaction import Transaction


def prune(transaction: Transaction) -> None:
    """For a run that has ended well, so a failure here costs only disk space."""
    try:
        failures = _prune(transaction)
    except Dsv4Error as error:
        failures = {"the fleet": error.message}
    except KeyboardInterrupt:
        failures = {"the fleet": "it was interrupted, when all else was done"}
    for host, why in failures.items():
        transaction.progress.step(f"warning: old releases were not removed from {host}: {why}")


def _prune(transaction: Transaction) -> dict[str, str]:
    fleet = transaction.fleet
    for run in fleet.store.unevenly_kept():
        transaction.lease.save(run)
    runs = fleet.store.runs()
    standing, keep = record.undoable(runs), fleet.inventory.workers[0].settings.keep_rollouts
    for run in standing[:-keep]:
        run.pruned = True
        transaction.lease.save(run)
    needed = {run.id for run in standing[-keep:]}
    finished = [run.id for run in runs if run.id not in needed and not run.unfinished]
    workers = fleet.inventory.chosen
    return fleet.supervisor.prune(transaction.lease.permit(workers), workers, finished)
