"""What a rollback does in the routers about workers that it does not bring back to serve."""

from collections.abc import Collection

from orchestrator.fleet.model import Worker, by_role, names, of_role
from orchestrator.fleet.store.record import Stage, WorkerStep
from orchestrator.rollout.plan import capacity
from orchestrator.rollout.run.transaction import Transaction


def outsiders(transaction: Transaction, *stages: Stage) -> list[Worker]:
    """Those that served nobody before the run."""
    return [worker for worker in transaction.at(*stages) if not transaction.steps[worker].was_serving]


def gone(transaction: Transaction) -> list[WorkerStep]:
    """Of hosts that the run changed, and that have left the inventory since."""
    return [step for step in transaction.gone if step.restart and step.stage not in ("pending", "restored")]


def let_outsiders_go(transaction: Transaction) -> None:
    """They leave the routers again, unless clients now depend on them."""
    for workers in by_role(outsiders(transaction, "restored")).values():
        if gap := transaction.outage_without(workers, transaction.service()):
            transaction.progress.step(f"warning: {names(workers)} served nobody before, but must stay: {gap}")
        else:
            transaction.withdraw(workers)
    traffic = transaction.fleet.traffic
    transaction.require_routed(traffic.let_go(transaction.lease, outsiders(transaction, "pending", "restored")))


def dismiss_gone(transaction: Transaction, stuck: Collection[Worker]) -> None:
    """They cannot be restored, so they must not serve beside those that were."""
    say = transaction.progress.step
    for step in gone(transaction):
        say(f"warning: {step.host} is no longer in the inventory, and was not restored")
        if of_role(transaction.service().capacity.difference(stuck), step.role):
            transaction.dismiss([step])
            say("  it is held out of the routers; dsv4ops provision drops it from their units, or says how")
        else:
            say(f"  it stays in the routers, since no restored {step.role} serves")


def withdraw_unfit(transaction: Transaction, unrestored: Collection[Worker]) -> None:
    """One that is stuck goes on serving, unless it is unhealthy or its release was rejected, and others can serve."""
    if not unrestored:
        return
    look = transaction.monitor.look()
    is_rejected = any(gate.blocks and gate.verdict == "fail" for gate in transaction.run.gates)
    unfit = [worker for worker in unrestored if is_rejected or not look.is_healthy(worker)]
    for workers in by_role(unfit).values():
        if not capacity.shortfall(workers, look.service):
            transaction.withdraw(workers)
