"""How many workers the fleet can spare."""

from collections.abc import Collection

from orchestrator.fleet.model import Inventory, Worker, by_role, of_role
from orchestrator.observe.service import Service
from orchestrator.wording import count


def room(worker: Worker, service: Service) -> int:
    """How many of this worker's role may leave the fleet's capacity."""
    return len(of_role(service.capacity, worker.role)) - worker.settings.min_serving


def has_no_spare(worker: Worker, inventory: Inventory) -> bool:
    """Even with every worker serving, none of this one's role could leave."""
    return len(of_role(inventory.workers, worker.role)) <= worker.settings.min_serving


def shortfall(wave: Collection[Worker], service: Service) -> str | None:
    """Why what stays would not be known to be enough. A worker that serves nobody can always go."""
    staying = service.without(wave)
    for role, leaving in by_role(worker for worker in wave if worker in service.busy).items():
        first = leaving[0]
        if service.is_direct:
            return f"there is no router to send the clients of {first.name} elsewhere"
        if room(first, staying) >= 0:
            continue
        left = len(of_role(staying.capacity, role))
        if left:
            minimum = f"dsv4_min_serving ({first.settings.min_serving})"
            return f"while {first.name} is out, the fleet has {count(left, f'{role} worker')}, fewer than {minimum}"
        if of_role(staying.busy, role):
            return f"while {first.name} is out, no {role} worker is known to be healthy and in every router"
        return f"while {first.name} is out, no {role} worker serves"
    return None
