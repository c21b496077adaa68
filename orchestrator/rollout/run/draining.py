"""Waiting for withdrawn workers to finish their requests."""

from collections.abc import Mapping

from orchestrator.errors import CannotTell, Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker, WorkerResults, names
from orchestrator.rollout.run.progress import DrainChoice, Progress
from orchestrator.wording import count

_POLL = 10
_WAYS_ON = (
    "raise dsv4_drain_timeout, or stop the clients that reach it directly; "
    "rollout, drain and restart also take --cut-requests"
)


def await_idle(
    fleet: Fleet, progress: Progress, must_answer: Mapping[Worker, bool], default: DrainChoice
) -> WorkerResults:
    """For each worker, whether its silence is an error. `default` is what becomes of requests at the deadline."""

    def in_flight_at_deadline(worker: Worker) -> int:
        timeout = worker.settings.drain_timeout
        deadline = fleet.clock.now() + timeout
        while busy := fleet.hosts.await_idle(worker, min(_POLL, timeout), must_answer[worker]):
            progress.workers([worker], f"draining: {busy} in flight")
            if fleet.clock.now() > deadline:
                break
        return busy

    results: WorkerResults = dict.fromkeys(must_answer)
    waiting = list(must_answer)
    while waiting:
        counts = fleet.clock.attempt(waiting, in_flight_at_deadline)
        results |= {worker: error for worker, error in counts.items() if isinstance(error, Dsv4Error)}
        overdue = {worker: _overdue(worker, busy) for worker, busy in counts.items() if busy and isinstance(busy, int)}
        if not overdue:
            break
        situation = "; ".join(f"{worker.name}: {text}" for worker, text in overdue.items())
        choice = progress.at_drain_deadline(situation, default)
        if choice == "undo":
            results |= {worker: CannotTell(text, _WAYS_ON) for worker, text in overdue.items()}
        elif choice == "cut":
            progress.step(f"warning: the requests that are left on {names(overdue)} will be cut")
        waiting = list(overdue) if choice == "wait" else []
    return results


def _overdue(worker: Worker, busy: int) -> str:
    return f"{count(busy, 'request')} still in flight after {worker.settings.drain_timeout:.0f} s"
