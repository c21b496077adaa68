"""Recording what a rollout has put in place, for the audit to compare with."""

from orchestrator.fleet import recording
from orchestrator.fleet.model import Place, nodes_of
from orchestrator.remote.closure.closure import Occasion
from orchestrator.rollout.run.transaction import Transaction


def record_closures(transaction: Transaction) -> None:
    """For a run that has ended well. A failure here undoes nothing: the audit says which workers have no record."""
    fleet, proven = transaction.fleet, transaction.at("proven", "done")
    workers = fleet.inventory.chosen if transaction.run.outcome == "done" else proven
    occasions: dict[Place, Occasion] = dict.fromkeys([*nodes_of(workers), *fleet.inventory.routers], "seen")
    occasions |= dict.fromkeys(nodes_of(transaction.restarting(proven)), "restarted")
    try:
        transaction.progress.step("recording each worker's runtime, model and unit, for the audit")
        failures = list(recording.failures(recording.record(fleet, occasions)))
    except KeyboardInterrupt:
        failures = ["the recording was interrupted, when all else was done"]
    for failure in failures:
        transaction.progress.step(f"warning: {failure}; run dsv4ops record")
