"""For the gates that are the audit's own checks, narrowed to what a rollout should have put right."""

from collections.abc import Sequence

from orchestrator.audit.checks import check_worker
from orchestrator.audit.finding import Unchecked
from orchestrator.fleet.model import names
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.gate import Gate
from orchestrator.observe.observation import FleetObservation

_MOST_LINES = 8


def judge_drift(gate: Gate, check: str, observation: FleetObservation, faults: Sequence[str], well: str) -> GateResult:
    """`faults` are those that the gate found itself. `well` is the evidence of a pass."""
    faults, gaps = list(faults), []
    for observed in observation.nodes:
        for outcome in check_worker(observed, [check]):
            if isinstance(outcome, Unchecked):
                gaps.append(f"{observed.worker.name}: {outcome.reason}")
            elif outcome.is_drift:
                faults.append(f"{observed.worker.name}: {outcome.message}")
    if faults:
        result = gate.says("fail", "\n".join(faults[:_MOST_LINES]))
    elif gaps:
        result = gate.says("inconclusive", "\n".join(gaps[:_MOST_LINES]))
    else:
        result = gate.says("pass", well)
    result.workers = names(observed.worker for observed in observation.workers)
    return result
