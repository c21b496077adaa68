"""Users' text goes nowhere that the inventory or a patch does not declare."""

from orchestrator.audit.checks import check_worker
from orchestrator.audit.finding import Finding
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.audited import judge_drift
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Inspection
from orchestrator.observe.observation import FleetObservation, WorkerObservation
from orchestrator.wording import some


class PromptLogging(Inspection[FleetObservation]):
    name = "logging"
    fails_if = "The audit finds users' text going somewhere that is not declared"
    observes = ("logging",)

    def measure(self, candidate: Candidate) -> FleetObservation:
        return candidate.observation

    def judge(self, measured: FleetObservation, settings: Settings) -> GateResult:
        faults, declared = [], set()
        for observed in measured.nodes:
            for leak in _leaks(observed):
                if _is_declared(leak, observed):
                    declared.add(leak.subject)
                else:
                    faults.append(f"{observed.worker.name}: {leak.message}")
        if declared:
            well = f"users' text goes only where declared: {some(sorted(declared))}"
        else:
            well = "a test request left no text in any log"
        return judge_drift(self, "logging", measured, faults, well)


def _leaks(observed: WorkerObservation) -> list[Finding]:
    """Drift is left out, since no declaration excuses it."""
    findings = [outcome for outcome in check_worker(observed, ["logging"]) if isinstance(outcome, Finding)]
    return [finding for finding in findings if finding.severity == "fail" and not finding.is_drift]


def _is_declared(finding: Finding, observed: WorkerObservation) -> bool:
    settings = observed.worker.settings
    switch = "--log-requests" if finding.id == "logging.requests" else finding.subject
    by_a_patch = any(switch in patch.env for patch in observed.facts.patches)
    return switch in settings.flags or switch in settings.env or by_a_patch
