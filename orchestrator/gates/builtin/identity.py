"""The live process is the deployment that was meant, file for file."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.fleet.model import Worker
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult, WorkerStep
from orchestrator.gates.audited import judge_drift
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Inspection
from orchestrator.observe.observation import FleetObservation
from orchestrator.wording import some


@dataclass(frozen=True)
class Claim:
    """What workers run, beside what they should."""

    observation: FleetObservation
    release: str
    steps: Mapping[Worker, WorkerStep]


class LiveIdentity(Inspection[Claim]):
    name = "identity"
    fails_if = "The live process has another deployment, imports another SGLang, or a file's hash differs"
    observes = ("code",)

    def measure(self, candidate: Candidate) -> Claim:
        return Claim(candidate.observation, candidate.release, candidate.steps)

    def judge(self, measured: Claim, settings: Settings) -> GateResult:
        faults, pids = [], []
        steps = {node: step for worker, step in measured.steps.items() for node in worker.nodes}
        for observed in measured.observation.nodes:
            name, process = observed.worker.name, observed.facts.process
            wanted = steps[observed.worker].deployment
            if process is None:
                faults.append(f"{name} runs nothing, not deployment {wanted}")
            elif (process.release, process.deployment) != (measured.release, wanted):
                runs = f"release {process.release}, deployment {process.deployment}"
                faults.append(f"{name} runs {runs}, not deployment {wanted}")
            elif not process.owns_port:
                faults.append(f"{name}: another process answers on its port")
            else:
                pids.append(f"{name} (pid {process.pid})")
        well = f"{some(pids)}: every file is that of release {measured.release}"
        return judge_drift(self, "code", measured.observation, faults, well)
