"""The live processes have the environment variables and the flags that are declared."""

from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.audited import judge_drift
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Inspection
from orchestrator.observe.observation import FleetObservation


class DeclaredEnv(Inspection[FleetObservation]):
    name = "env"
    fails_if = "The [audit](audit.md) finds that an environment variable or a flag is not as declared"
    observes = ("env",)

    def measure(self, candidate: Candidate) -> FleetObservation:
        return candidate.observation

    def judge(self, measured: FleetObservation, settings: Settings) -> GateResult:
        well = "the live processes have the declared environment and flags"
        return judge_drift(self, "env", measured, [], well)
