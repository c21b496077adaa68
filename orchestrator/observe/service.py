"""Who is serving: what the routers list, together with what each worker says of its health."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from orchestrator.fleet.model import Worker
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.observe.observation import FleetObservation, WorkerObservation
from orchestrator.remote.sglang.watch import Health, health_after, health_without_server


@dataclass(frozen=True)
class Service:
    """A worker of which too little is known is busy, and is no capacity: either mistake would cost clients."""

    busy: frozenset[Worker]
    """Some router lists it, and it is not known to be down. Stopping it may cut clients off."""
    capacity: frozenset[Worker]
    """Every router sends it traffic, and it is healthy. Only these can be counted on."""
    is_direct: bool = False
    """With no router to share out the clients, no worker covers for another."""

    def admitting(self, workers: Collection[Worker]) -> "Service":
        return replace(self, busy=self.busy.union(workers), capacity=self.capacity.union(workers))

    def without(self, workers: Collection[Worker]) -> "Service":
        return replace(self, busy=self.busy.difference(workers), capacity=self.capacity.difference(workers))


def service_of(workers: Iterable[Worker], routing: Routing, health: Mapping[Worker, Health]) -> Service:
    """A router takes minutes to notice a dead worker, so its word alone is not enough."""
    reached = [worker for worker in workers if routing.is_direct or routing.lists(worker.url)]
    busy = frozenset(worker for worker in reached if health.get(worker) != "down")
    used = (worker for worker in busy if routing.is_direct or routing.is_used_by_all(worker))
    return Service(busy, frozenset(worker for worker in used if health.get(worker) == "healthy"), routing.is_direct)


def service_in(observation: FleetObservation, workers: Iterable[Worker]) -> Service:
    health = {observed.worker: health_in(observed) for observed in observation.nodes}
    for worker in list(health):
        if any(health.get(node) == "down" for node in worker.followers):
            health[worker] = "down"
    return service_of(workers, observation.routing, health)


def health_in(observed: WorkerObservation) -> Health:
    facts = observed.facts
    return health_after(facts.health_problem) if facts.process else health_without_server(facts.state)
