"""Carrying a rollout on from wherever its record stands, to a known end."""

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.model import Group
from orchestrator.fleet.store.record import INTERRUPTED, Run
from orchestrator.fleet.store.store import LeaseLost
from orchestrator.gates.registry import Suite
from orchestrator.rollout.run.canary import Canary
from orchestrator.rollout.run.pruning import prune
from orchestrator.rollout.run.rollback import roll_back
from orchestrator.rollout.run.steps import Rejected
from orchestrator.rollout.run.transaction import Transaction
from orchestrator.rollout.run.waves import roll_waves


def roll_forward(transaction: Transaction, suite: Suite) -> Run:
    """The run ends as done, held, rolled back or stuck."""
    run = transaction.run
    try:
        _advance(transaction, suite)
    except LeaseLost as lost:
        run.get_stuck(lost.message)
    except (Exception, KeyboardInterrupt) as error:  # a fault of our own must not leave the fleet half changed either
        roll_back(transaction, _cause(error))
    if run.outcome == "done":
        prune(transaction)
    return run


def _advance(transaction: Transaction, suite: Suite) -> None:
    run = transaction.run
    transaction.save()
    canary = tuple(worker for worker, step in transaction.steps.items() if step.canary)
    needs_proof = bool(canary) and not run.canary_passed
    if needs_proof:
        Canary(transaction, Group(canary), suite).prove()
    if needs_proof and run.options.hold:
        run.outcome = "held"
    else:
        roll_waves(transaction)
        run.finish("done")
    transaction.save()


def _cause(error: BaseException) -> str:
    match error:
        case Rejected():
            return f"the gate {error.gate.name} says: {error.gate.verdict}"
        case KeyboardInterrupt():
            return INTERRUPTED
        case Dsv4Error():
            return error.in_one_line
    return f"unexpected {type(error).__name__}: {error}"
