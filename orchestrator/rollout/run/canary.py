"""The rollout itself: the canary, then the waves."""

from collections.abc import Sequence

from orchestrator.encoding import Case
from orchestrator.errors import Refused
from orchestrator.fleet.model import Pair, Worker, names
from orchestrator.fleet.store.record import GateResult
from orchestrator.fleet.transport import parallel
from orchestrator.gates import measurements
from orchestrator.gates.builtin import audited, check, generation, mixed_pairs, soak
from orchestrator.gates.suite import Suite
from orchestrator.probes.probe import Probe
from orchestrator.rollout.plan import waves
from orchestrator.rollout.run.transaction import Fleet


class Rejected(Exception):
    def __init__(self, gate: GateResult) -> None:
        super().__init__(gate.name)
        self.gate = gate


def advance(fleet: Fleet, cases: Sequence[Case]) -> bool:
    """Carry the run on from wherever its record stands. False if it stops to be held."""
    run = fleet.run
    canary = [worker for worker in fleet.inventory.workers if (step := run.step(worker)) and step.canary]
    if canary and not run.canary_passed:
        _try_canary(fleet, Pair(*canary), cases)
        if run.options.hold:
            return False
    # Those that are proven already go back in before any other comes out.
    while pending := fleet.at("proven") or fleet.at("pending", "out", "switching"):
        _roll_wave(fleet, pending if fleet.at("proven") else _next_wave(fleet, pending))
    fleet.route(into=fleet.at("done"))
    return True


def _try_canary(fleet: Fleet, pair: Pair, cases: Sequence[Case]) -> None:
    workers, probe = list(pair.workers), Probe(fleet.sessions, pair)
    fleet.progress.step(f"canary: {pair}")
    _take_out(fleet, workers)
    suite = Suite(fleet, probe, cases, *measurements.establish(fleet, probe, cases))
    _restart(fleet, workers, with_checks=True)
    for gate in suite.gates():
        _judge(fleet, gate)
    _judge(fleet, mixed_pairs.judge(fleet, suite))
    _judge(fleet, generation.judge(fleet.sessions, _crossings(fleet, workers)))
    if pair.decode.settings.soak_seconds:
        fleet.progress.step(f"soaking {pair} on real traffic for {pair.decode.settings.soak_seconds:.0f} s")
        watch = soak.Soak(fleet, pair)
        fleet.serve(workers, _old(fleet))
        _judge(fleet, watch.judge())
        _take_out(fleet, workers)
        for gate in suite.gates():
            _judge(fleet, gate)
    measurements.keep(fleet, suite.measured, "after")
    fleet.run.canary_passed = True
    fleet.mark(workers, "proven")


def _next_wave(fleet: Fleet, pending: Sequence[Worker]) -> list[Worker]:
    serving = fleet.serving()
    wave = waves.next_wave(pending, serving)
    if (gap := waves.shortfall(wave, serving)) and not fleet.run.options.allow_downtime:
        _judge(
            fleet, GateResult(name="capacity", verdict="inconclusive", evidence=f"workers were lost meanwhile: {gap}")
        )
    return wave


def _roll_wave(fleet: Fleet, wave: Sequence[Worker]) -> None:
    fresh = [worker for worker in wave if fleet.step(worker).stage != "proven"]
    fleet.progress.step(f"{'wave' if fresh else 'admitting'}: {names(wave)}")
    if fresh:
        _take_out(fleet, fresh)
        _restart(fleet, fresh, with_checks=False)
    _judge(fleet, audited.identity(fleet, wave))
    _judge(fleet, generation.judge(fleet.sessions, _crossings(fleet, wave)))
    fleet.serve([*fleet.at("done"), *wave], [worker for worker in _old(fleet) if worker not in wave])
    fleet.mark(wave, "done")


def _take_out(fleet: Fleet, workers: Sequence[Worker]) -> None:
    fleet.mark([worker for worker in workers if fleet.step(worker).stage == "pending"], "out")
    if fleet.run.incompatible and not fleet.at("done"):
        # After a soak, the old generation takes the traffic back.
        standby = [worker for worker in _old(fleet) if worker not in workers and fleet.step(worker).was_serving]
        fleet.serve(standby, workers)
    parallel.require(fleet.drain(workers))


def _restart(fleet: Fleet, workers: Sequence[Worker], with_checks: bool) -> None:
    changing = fleet.restarting(workers)
    fleet.mark(changing, "switching")
    if with_checks and fleet.run.checks:
        fleet.switch(changing, start=False)
        _judge(fleet, check.judge(fleet, changing))
    fleet.switch(changing, stop=not (with_checks and fleet.run.checks))
    try:
        parallel.require(fleet.await_start(changing))
    except Refused as crash:
        _judge(fleet, GateResult(name="start", verdict="fail", evidence=crash.message, workers=names(changing)))
    # A router that started while they were down has been waiting to take them in.
    fleet.route(out=workers)


def _old(fleet: Fleet) -> list[Worker]:
    return fleet.restarting(fleet.at("pending", "out"))


def _crossings(fleet: Fleet, wave: Sequence[Worker]) -> list[Pair]:
    partners = {*fleet.serving(), *fleet.at("done")} - set(_old(fleet) if fleet.run.incompatible else ())
    return generation.crossings(wave, [worker for worker in fleet.inventory.workers if worker in partners])


def _judge(fleet: Fleet, gate: GateResult) -> None:
    if gate.blocks and gate.name in fleet.run.options.accept:
        gate.accepted = fleet.run.options.accept[gate.name]
    fleet.run.gates.append(gate)
    fleet.progress.gate(gate)
    if gate.blocks:
        raise Rejected(gate)
