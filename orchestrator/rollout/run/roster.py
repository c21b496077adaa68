"""Which worker of today's inventory each step of a recorded run is for."""

from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker
from orchestrator.fleet.store.record import Run, WorkerStep


def match(run: Run, fleet: Fleet) -> tuple[dict[Worker, WorkerStep], list[WorkerStep]]:
    """The steps by worker, in the inventory's order; and those whose hosts have left the inventory.

    The step of a host that was renamed takes the new name.
    """
    workers = fleet.inventory.workers
    known = {(worker.host, worker.role) for worker in workers}
    # Every address is matched first: the host of any step could have the run's snapshot.
    for find in (_by_address, _by_snapshot):
        for step in run.steps:
            if (step.host, step.role) not in known and (renamed := find(step, run, fleet)):
                step.host = renamed.host
    steps = {(step.host, step.role): step for step in run.steps}
    by_worker = {worker: steps[worker.host, worker.role] for worker in workers if (worker.host, worker.role) in steps}
    return by_worker, [step for step in run.steps if (step.host, step.role) not in known]


def _unclaimed(step: WorkerStep, run: Run, fleet: Fleet) -> list[Worker]:
    return [worker for worker in fleet.inventory.workers if worker.role == step.role and not run.step(worker)]


def _by_address(step: WorkerStep, run: Run, fleet: Fleet) -> Worker | None:
    return next((worker for worker in _unclaimed(step, run, fleet) if worker.url == step.url), None)


def _by_snapshot(step: WorkerStep, run: Run, fleet: Fleet) -> Worker | None:
    others = _unclaimed(step, run, fleet)
    has_snapshot = fleet.clock.attempt(others, lambda worker: fleet.supervisor.has_snapshot(worker, run.id))
    return next((worker for worker in others if has_snapshot[worker] is True), None)
