"""The rest of a rollout: a few workers at a time, each wave proven before it serves."""

from collections.abc import Sequence

from orchestrator.fleet.model import Worker, names
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.builtin.identity import Claim, LiveIdentity
from orchestrator.observe.gather import gather
from orchestrator.rollout.plan import waves
from orchestrator.rollout.run.monitor import Look
from orchestrator.rollout.run.steps import (
    await_start,
    decide,
    introduce,
    old_generation,
    require_no_crash,
    take_out,
    warm_up,
)
from orchestrator.rollout.run.transaction import CapacityLost, Transaction


def roll_waves(transaction: Transaction) -> None:
    # The canary goes back in before any other worker comes out.
    if proven := transaction.at("proven"):
        transaction.progress.step(f"admitting: {names(proven)}")
        _prove(transaction, proven)
        _admit(transaction, proven)
    while wave := _next_wave(transaction):
        transaction.progress.step(f"wave: {names(wave)}")
        take_out(transaction, wave)
        if restarted := transaction.restarting(wave):
            transaction.restart(restarted)
        await_start(transaction, wave)
        _prove(transaction, wave)
        _admit(transaction, wave)
    # Those of an incompatible generation may still be waiting for partners.
    transaction.admit(transaction.at("done"))
    _verify(transaction)


def _next_wave(transaction: Transaction) -> list[Worker]:
    pending = transaction.at("pending", "out", "switching")
    if not pending:
        return []
    look = transaction.monitor.glance(())
    require_no_crash(transaction, look)
    return waves.next_wave(pending, look.service)


def _prove(transaction: Transaction, wave: Sequence[Worker]) -> None:
    decide(transaction, _identity(transaction, wave))
    introduce(transaction, wave)
    warm_up(transaction, wave)


def _identity(transaction: Transaction, workers: Sequence[Worker]) -> GateResult:
    gate = LiveIdentity()
    observation = gather(transaction.fleet, workers, gate.observes).require_all()
    return gate.judge(Claim(observation, transaction.run.release, transaction.steps), workers[-1].settings)


def _verify(transaction: Transaction) -> None:
    """A rollout has succeeded when that is seen: the first wave was proven long before the last."""
    workers = list(transaction.steps)

    def is_decided(look: Look) -> bool:
        require_no_crash(transaction, look)
        return not any(map(look.trouble, workers))

    look = transaction.monitor.look_until(is_decided)
    if troubles := [f"{worker.name}: {trouble}" for worker in workers if (trouble := look.trouble(worker))]:
        raise CapacityLost("not every worker serves at the end: " + "; ".join(troubles))
    result = _identity(transaction, workers)
    if result.blocks and result.name not in transaction.run.options.accept:
        decide(transaction, result)


def _admit(transaction: Transaction, wave: Sequence[Worker]) -> None:
    rivals = [worker for worker in old_generation(transaction) if worker not in wave]
    gone = [step for step in transaction.gone if step.restart and step.stage in ("pending", "out")]
    transaction.hand_over([*transaction.at("done"), *wave], rivals, gone)
    transaction.mark(wave, "done")
