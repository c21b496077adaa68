"""Carrying a rollout on from wherever its record stands, to a known end."""

import logging

from orchestrator.errors import CannotTell, Dsv4Error
from orchestrator.fleet.model import Group
from orchestrator.fleet.store.record import INTERRUPTED, GateResult, Run
from orchestrator.fleet.store.store import LeaseLost
from orchestrator.gates.registry import CAPACITY, Suite
from orchestrator.rollout.run import interrupts
from orchestrator.rollout.run.canary import Canary, PendingImports
from orchestrator.rollout.run.pruning import prune
from orchestrator.rollout.run.recording import record_closures
from orchestrator.rollout.run.rollback import roll_back
from orchestrator.rollout.run.steps import Rejected, crash_report, take_out
from orchestrator.rollout.run.transaction import CapacityLost, Transaction
from orchestrator.rollout.run.waves import roll_waves


def roll_forward(transaction: Transaction, suite: Suite, imports: PendingImports | None = None) -> Run:
    """The run ends as done, held, rolled back or stuck."""
    run = transaction.run
    try:
        _advance(transaction, suite, imports)
    except LeaseLost as lost:
        run.get_stuck(lost.message)
    except (Exception, KeyboardInterrupt) as error:  # a fault of our own must not leave the fleet half changed either
        roll_back(transaction, _explain(transaction, error))
    if run.outcome in ("done", "held"):
        record_closures(transaction)
    if run.outcome == "done":
        prune(transaction)
    return run


def _advance(transaction: Transaction, suite: Suite, imports: PendingImports | None) -> None:
    run = transaction.run
    transaction.save()
    for step in transaction.gone:
        transaction.progress.step(f"warning: {step.host} is no longer in the inventory, and is left as it is")
    canary = tuple(worker for worker, step in transaction.steps.items() if step.canary)
    needs_proof = any(step.canary for step in run.steps) and not run.canary_passed
    if needs_proof and any(step.canary for step in transaction.gone):
        raise CannotTell("a worker of the canary is no longer in the inventory")
    if needs_proof:
        Canary(transaction, Group(canary), suite).prove(imports or (lambda: None))
    if run.options.hold and transaction.at("proven"):
        # A run that was killed as it admitted the canary has left it in the router.
        if not needs_proof:
            take_out(transaction, canary)
        run.outcome = "held"
    else:
        roll_waves(transaction)
        run.finish("done")
    transaction.save()


def _explain(transaction: Transaction, error: BaseException) -> str:
    """Why the run is undone. Whatever noticed it first, a crash goes on the record as a crash."""
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    results = []
    if isinstance(error, CapacityLost):
        results.append(GateResult(name=CAPACITY, verdict="inconclusive", evidence=error.message))
    with interrupts.handled(lambda: None):  # it is about to be undone anyway
        crash = crash_report(transaction)
    if crash:
        results.append(crash)
    for result in results:
        transaction.run.gates.append(result)
        transaction.progress.gate(result)
    if crash:
        return f"{crash.workers} crashed"
    if not isinstance(error, Rejected | Dsv4Error):
        logging.getLogger(__name__).debug("the run is undone for this fault", exc_info=error)
    return _cause(error)


def _cause(error: BaseException) -> str:
    match error:
        case Rejected():
            return f"the gate {error.gate.name} says: {error.gate.verdict}"
        case Dsv4Error():
            return error.in_one_line
    return f"unexpected {type(error).__name__}: {error}"
