"""For the gates that are probes. `verify` asks whether a server is right; a gate, whether it is worse than before."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.gate import Gate
from orchestrator.probes.probe import Probe, ProbeOutcome, worst
from orchestrator.probes.verification import StoredReadings, judge_stored

FAULTY = "FAULTY, but the baseline is as bad"


def judge_probe(probe: Probe[Any], now: StoredReadings, baseline: StoredReadings, floor: float) -> ProbeOutcome:
    """A fault that serves users already must not keep every other fix from them."""
    outcome = judge_stored(probe, now[probe.name], baseline, floor)
    if probe.name not in baseline:
        return outcome
    earlier = judge_stored(probe, baseline[probe.name], {}, floor)
    if outcome.is_no_worse_than(earlier):
        return replace(outcome, verdict="pass", evidence=f"{FAULTY}: {outcome.evidence}")
    return outcome


def as_one(gate: Gate, parts: Sequence[tuple[str, ProbeOutcome]], notes: Sequence[str] = ()) -> GateResult:
    """The parts that decide come first, and beside a failure nothing else is told."""
    verdict = worst(outcome.verdict for _, outcome in parts)
    deciding = [part for part in parts if part[1].verdict == verdict]
    told = deciding if verdict == "fail" else [*deciding, *(part for part in parts if part not in deciding)]
    lines = [f"{name}: {outcome.evidence}" if name else outcome.evidence for name, outcome in told]
    return gate.says(verdict, "\n".join([*lines, *notes]))
