"""Each patch's own Check: command, on the worker's hardware, while its GPUs are free."""

from collections.abc import Mapping, Sequence

from orchestrator.fleet.model import Worker, names
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Inspection, Phase
from orchestrator.remote.releases.deploy import PatchCheckResult
from orchestrator.stack import Release

CheckRuns = Mapping[Worker, Sequence[PatchCheckResult]]


def checks_of(release: Release) -> dict[str, str]:
    """By patch."""
    return {patch.name: patch.check for patch in release.patches if patch.check}


class PatchChecks(Inspection[CheckRuns]):
    name = "check"
    fails_if = (
        "A patch's `Check:` command fails. It runs as the service between stop and start, while the GPUs are free"
    )
    phase = Phase.STOPPED

    def is_wanted(self, candidate: Candidate) -> bool:
        return bool(candidate.checks)

    def measure(self, candidate: Candidate) -> CheckRuns:
        def run(worker: Worker) -> Sequence[PatchCheckResult]:
            step = candidate.steps[worker]
            return candidate.fleet.supervisor.run_checks(worker, step.deployment, step.python, candidate.checks)

        return candidate.fleet.clock.each(candidate.restarted, run)

    def judge(self, measured: CheckRuns, settings: Settings) -> GateResult:
        passed: list[str] = []
        failed: list[str] = []
        for worker, runs in measured.items():
            for run in runs:
                lines, word = (passed, "passed") if run.passed else (failed, "failed")
                lines.append(f"{run.patch} {word} on {worker.name}\n{run.output}".strip())
        result = self.says("fail" if failed else "pass", "\n".join(failed or passed))
        result.workers = names(measured)
        return result
