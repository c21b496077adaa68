"""The checks: pure functions from evidence to findings."""

from collections.abc import Callable, Iterable

from orchestrator.audit.checks import capture, code, encoding, env, flags, gpu, health, logging, reply, variables
from orchestrator.audit.finding import CheckOutcome, at
from orchestrator.observe.observation import WorkerObservation

_OF_A_WORKER: dict[str, list[Callable[[WorkerObservation], Iterable[CheckOutcome]]]] = {
    "env": [env.check, flags.check, variables.check],
    "logging": [logging.check, capture.check],
    "encoding": [encoding.check],
    "reply": [reply.check],
    "code": [code.check],
    "fleet": [health.check, gpu.check],
}


def check_worker(observed: WorkerObservation, checks: Iterable[str]) -> list[CheckOutcome]:
    return [
        at(observed.worker, result) for name in checks for check in _OF_A_WORKER[name] for result in check(observed)
    ]
