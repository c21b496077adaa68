"""Each patch's own Check: command, on the worker's hardware, while its GPUs are free."""

from collections.abc import Sequence

from orchestrator.fleet.model import Worker, names
from orchestrator.fleet.store.record import GateResult
from orchestrator.fleet.transport import parallel
from orchestrator.remote.releases import deploy
from orchestrator.rollout.run.transaction import Fleet


def judge(fleet: Fleet, workers: Sequence[Worker]) -> GateResult:
    def run(worker: Worker) -> list[deploy.PatchCheckResult]:
        step, settings, checks = fleet.step(worker), worker.settings, fleet.run.checks
        deadline = settings.gate_timeout * len(checks) + 30
        return fleet.sessions[worker.machine].within(
            deadline,
            deploy.run_checks,
            worker.place,
            step.deployment,
            settings.user,
            step.python,
            checks,
            settings.gate_timeout,
        )

    fleet.progress.workers(workers, "running the patches' checks")
    results = [(worker, result) for worker, found in parallel.each(workers, run).items() for result in found]
    failed = [(worker, result) for worker, result in results if not result.passed]
    lines = [
        f"{result.patch} {'passed' if result.passed else 'failed'} on {worker.name}\n{result.output}".strip()
        for worker, result in failed or results
    ]
    return GateResult(
        name="check", verdict="fail" if failed else "pass", evidence="\n".join(lines), workers=names(workers)
    )
