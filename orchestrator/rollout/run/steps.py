"""The steps that the canary and the waves share. Each raises if the rollout may not go on."""

from collections.abc import Sequence

from orchestrator.errors import Refused
from orchestrator.fleet.model import Group, Worker, names
from orchestrator.fleet.store.record import GateResult
from orchestrator.fleet.transport import parallel
from orchestrator.gates.builtin.generation import Generation
from orchestrator.gates.registry import START
from orchestrator.observe.service import Service
from orchestrator.probes import load
from orchestrator.probes.channel import GroupChannel, verdict_on
from orchestrator.rollout.run.monitor import Look
from orchestrator.rollout.run.transaction import Transaction


class Rejected(Exception):
    def __init__(self, gate: GateResult) -> None:
        super().__init__(gate.name)
        self.gate = gate


def decide(transaction: Transaction, result: GateResult) -> None:
    """Record a gate's result, and stop there unless it passed or the operator overrides it."""
    overrides = transaction.run.options.accept
    if result.blocks and result.name in overrides:
        result.accepted = overrides[result.name]
    transaction.run.gates.append(result)
    transaction.progress.gate(result)
    if result.blocks:
        raise Rejected(result)


def crash_report(transaction: Transaction) -> GateResult | None:
    """On the workers that this run has started, if any has crashed since."""
    crashes = transaction.monitor.crashes(transaction.fleet.inventory.in_order(transaction.started))
    if not crashes:
        return None
    transaction.started.difference_update(crashes)
    evidence = "\n".join(f"{worker.name}: {worker.unit} crashed:\n{words}" for worker, words in crashes.items())
    return GateResult(name=START, verdict="fail", evidence=evidence, workers=names(crashes))


def require_no_crash(transaction: Transaction, look: Look) -> None:
    has_crashed = any(
        look.conditions[worker].has_crashed for worker in transaction.started if worker in look.conditions
    )
    if has_crashed and (report := crash_report(transaction)):
        decide(transaction, report)


def old_generation(transaction: Transaction) -> list[Worker]:
    """The workers that this run has yet to restart."""
    return transaction.restarting(transaction.at("pending", "out"))


def take_out(transaction: Transaction, workers: Sequence[Worker]) -> None:
    if transaction.run.incompatible and not transaction.at("done"):
        # After a soak the canary alone serves, so the old generation must take the traffic back.
        look = transaction.monitor.look()
        standby = [worker for worker in old_generation(transaction) if transaction.steps[worker].was_serving]
        fit = [worker for worker in standby if worker not in workers and look.is_healthy(worker)]
        transaction.mark([worker for worker in workers if transaction.steps[worker].stage == "pending"], "out")
        transaction.hand_over(fit, rivals=workers)
    transaction.take_out(workers)


def await_start(transaction: Transaction, workers: Sequence[Worker]) -> None:
    restarted = transaction.restarting(workers)
    try:
        parallel.require(transaction.await_start(restarted))
    except Refused as crash:
        transaction.started.difference_update(restarted)
        decide(transaction, GateResult(name=START, verdict="fail", evidence=crash.message, workers=names(restarted)))
    # A router that started while they were down has been waiting to take them in.
    transaction.withdraw(workers)


def _partners(transaction: Transaction, service: Service) -> list[Worker]:
    partners = {*service.capacity, *transaction.at("done")}
    if transaction.run.incompatible:
        partners -= set(old_generation(transaction))
    return transaction.fleet.inventory.in_order(partners)


def warm_up(transaction: Transaction, workers: Sequence[Worker]) -> None:
    """After `introduce`. A canary has had requests of every length from its gates."""
    fleet, steps = transaction.fleet, transaction.steps
    cold = [
        each for each in transaction.restarting(workers) if each.settings.warm_up_tokens != 0 and not steps[each].canary
    ]
    groups = fleet.topology.covering(cold, [*workers, *_partners(transaction, transaction.monitor.last_seen)])
    transaction.progress.workers(cold, "warming up")
    if groups and transaction.run.incompatible:
        transaction.lease.confirm()
    results = fleet.clock.attempt(groups, lambda group: load.warm_up(GroupChannel(fleet, group), _longest(group)))
    for group, error in results.items():
        if error:
            result = Generation().says(verdict_on(error), f"while warming up: {error.message}")
            decide(transaction, result.model_copy(update={"workers": str(group)}))


def _longest(group: Group) -> int:
    return max(worker.settings.warm_up_tokens or worker.settings.parity_max_tokens for worker in group.workers)


def introduce(transaction: Transaction, workers: Sequence[Worker]) -> None:
    """Send a test request through each group that a router could form with these workers."""
    fleet, monitor = transaction.fleet, transaction.monitor

    def through(partners: Sequence[Worker]) -> GateResult:
        if transaction.run.incompatible:
            # A successor may have put some of them back on the other generation, and the request would crash those.
            transaction.lease.confirm()
        return Generation().through(fleet, fleet.topology.introductions(workers, partners))

    partners = _partners(transaction, monitor.glance(workers).service)
    result = through(partners)
    # A glance may have missed that a partner was down already.
    if result.blocks and monitor.glances and (serving := _partners(transaction, transaction.service())) != partners:
        result = through(serving)
    decide(transaction, result)
