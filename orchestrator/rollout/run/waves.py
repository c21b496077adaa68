"""The rest of a rollout: a few workers at a time, each wave proven before it serves."""

from collections.abc import Sequence

from orchestrator.fleet.model import Worker, names
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.builtin.identity import Claim, LiveIdentity
from orchestrator.gates.registry import CAPACITY
from orchestrator.observe.gather import gather
from orchestrator.rollout.plan import capacity, waves
from orchestrator.rollout.run.steps import await_start, decide, introduce, old_generation, take_out
from orchestrator.rollout.run.transaction import Transaction


def roll_waves(transaction: Transaction) -> None:
    # The canary goes back in before any other worker comes out.
    if proven := transaction.at("proven"):
        transaction.progress.step(f"admitting: {names(proven)}")
        _prove(transaction, proven)
        _admit(transaction, proven)
    while wave := _next_wave(transaction):
        transaction.progress.step(f"wave: {names(wave)}")
        take_out(transaction, wave)
        transaction.restart(transaction.restarting(wave))
        await_start(transaction, wave)
        _prove(transaction, wave)
        _admit(transaction, wave)
    # Those of an incompatible generation may still be waiting for partners.
    transaction.admit(transaction.at("done"))


def _next_wave(transaction: Transaction) -> list[Worker]:
    pending = transaction.at("pending", "out", "switching")
    if not pending:
        return []
    serving = transaction.serving()
    wave = waves.next_wave(pending, serving)
    gap = capacity.shortfall(wave, serving)
    if gap and not transaction.run.options.allow_downtime:
        evidence = f"workers were lost meanwhile: {gap}"
        decide(transaction, GateResult(name=CAPACITY, verdict="inconclusive", evidence=evidence))
    return wave


def _prove(transaction: Transaction, wave: Sequence[Worker]) -> None:
    identity = LiveIdentity()
    observation = gather(transaction.fleet, wave, identity.observes).require_all()
    claim = Claim(observation, transaction.run.release, transaction.steps)
    decide(transaction, identity.judge(claim, wave[-1].settings))
    introduce(transaction, wave)


def _admit(transaction: Transaction, wave: Sequence[Worker]) -> None:
    rivals = [worker for worker in old_generation(transaction) if worker not in wave]
    transaction.hand_over([*transaction.at("done"), *wave], rivals)
    transaction.mark(wave, "done")
