"""Putting a candidate through one gate. A rollout and a bisect both do it here, so their verdicts agree."""

from collections.abc import Callable, Iterable
from typing import Any

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Comparison, Gate, Inspection
from orchestrator.gates.measurements import Measurements
from orchestrator.probes.channel import RequestFailed, verdict_on


def examine(gate: Gate, candidate: Candidate, baseline: Measurements | None) -> GateResult:
    if isinstance(gate, Comparison):
        return _measure_and_compare(gate, candidate, baseline)
    assert isinstance(gate, Inspection), gate
    try:
        measured = gate.measure(candidate)
    except RequestFailed as error:
        return gate.says("fail", error.message)
    return gate.judge(measured, candidate.group.settings)


def _measure_and_compare(gate: Comparison[Any], candidate: Candidate, baseline: Measurements | None) -> GateResult:
    now = candidate.measured
    earlier = baseline.of(gate.name, gate.measurement) if baseline else None
    for _ in range(gate.attempts if earlier else 1):
        try:
            now.gates[gate.name] = gate.measure(candidate, earlier)
        except Dsv4Error as error:
            now.problems[gate.name] = error.message
            return gate.says(verdict_on(error), error.message)
        result = compare(gate, now, baseline, candidate.group.settings)
        if not result.blocks:
            break
    return result


def compare(gate: Comparison[Any], now: Measurements, baseline: Measurements | None, settings: Settings) -> GateResult:
    """Needs the group no more, so a bisect can do it once the good end has been measured."""
    measured = now.of(gate.name, gate.measurement)
    if earlier := baseline and baseline.of(gate.name, gate.measurement):
        return gate.judge(measured, earlier, settings)
    alone = gate.judge_alone(measured, settings)
    if baseline is None or alone.blocks or not gate.needs_baseline:
        return alone
    why = baseline.problems.get(gate.name, "it is older than this gate")
    return gate.says("inconclusive", f"the baseline was not measured: {why}")


def measure_baseline(
    gates: Iterable[Comparison[Any]], candidate: Candidate, announce: Callable[[str], None] = lambda gate: None
) -> Measurements:
    baseline = candidate.measured
    for gate in gates:
        announce(gate.name)
        try:
            baseline.gates[gate.name] = gate.measure_baseline(candidate)
        except RequestFailed as error:
            baseline.problems[gate.name] = error.message
    return baseline


def subjects(gates: Iterable[Gate]) -> set[str]:
    """What one observation must cover, to serve all these gates."""
    return {subject for gate in gates for subject in gate.observes}
