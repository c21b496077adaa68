"""The checks: pure functions from evidence to findings."""

from collections.abc import Callable, Iterable

from orchestrator.audit.checks import (
    boot,
    capture,
    code,
    container,
    encoding,
    env,
    flags,
    gpu,
    health,
    logging,
    packages,
    recorded,
    reply,
    variables,
)
from orchestrator.audit.finding import CheckOutcome, at
from orchestrator.observe.observation import WorkerObservation

_OF_A_WORKER: dict[str, list[Callable[[WorkerObservation], Iterable[CheckOutcome]]]] = {
    "env": [env.check, flags.check, variables.check, container.check_launch, recorded.check_start],
    "logging": [logging.check, capture.check],
    "encoding": [encoding.check],
    "reply": [reply.check],
    "code": [code.check, packages.check, recorded.check_files, container.check_code],
    "fleet": [health.check, gpu.check, container.check_rivals, boot.check],
}


def check_worker(observed: WorkerObservation, checks: Iterable[str]) -> list[CheckOutcome]:
    if observed.worker.is_follower:  # it takes no request, and writes no reply
        checks = [name for name in checks if name not in ("encoding", "reply")]
    return [
        at(observed.worker, result) for name in checks for check in _OF_A_WORKER[name] for result in check(observed)
    ]
