"""How many workers the fleet can spare."""

from collections.abc import Collection

from orchestrator.fleet.model import Worker, by_role, of_role


def room(worker: Worker, serving: Collection[Worker]) -> int:
    """How many of this worker's role may leave."""
    return len(of_role(serving, worker.role)) - worker.settings.min_serving


def shortfall(wave: Collection[Worker], serving: Collection[Worker]) -> str | None:
    """Why taking these workers out would go below the minimum."""
    for role, workers in by_role(wave).items():
        leaving = [worker for worker in workers if worker in serving]
        if not leaving or len(leaving) <= room(leaving[0], serving):
            continue
        left = len(of_role(serving, role)) - len(leaving)
        first = leaving[0]
        if not left:
            return f"while {first.name} is out, no {role} worker serves"
        minimum = f"dsv4_min_serving ({first.settings.min_serving})"
        return f"while {first.name} is out, {left} {role} workers serve, fewer than {minimum}"
    return None
