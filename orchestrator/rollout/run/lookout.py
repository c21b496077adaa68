"""Looking at the fleet afresh, as a run does before each step that could cost clients."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from orchestrator.errors import CannotTell, Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.observe.service import Service, service_of
from orchestrator.remote.sglang.watch import Condition

_ROUTER_START = 30
_PATIENCE = 30
_PAUSE = 5


@dataclass(frozen=True)
class Look:
    routing: Routing
    conditions: Mapping[Worker, Condition]
    """Of the workers whose hosts answered."""
    service: Service
    silent: Mapping[Worker, str]
    """Why each of the others did not."""

    def is_healthy(self, worker: Worker) -> bool:
        return worker in self.conditions and self.conditions[worker].health == "healthy"

    def trouble(self, worker: Worker) -> str | None:
        """Why it is not capacity."""
        if worker in self.silent:
            return self.silent[worker]
        if fault := self.conditions[worker].fault:
            return fault
        if not self.is_healthy(worker):
            return "it is down" if self.conditions[worker].health == "down" else "its /health fails"
        if self.routing.routers and worker not in self.service.capacity:
            return "it is not in every router"
        return None


@dataclass
class Lookout:
    fleet: Fleet
    read_routing: Callable[[], Routing]
    expected: Callable[[], Collection[Worker]]
    """The workers that should be in the routers now."""
    missing: set[Worker] = field(default_factory=set)
    """Those of them that were waited for in vain, so that nothing waits for them again."""
    last_seen: Service = field(default_factory=lambda: Service(frozenset(), frozenset()))

    def look(self) -> Look:
        fleet = self.fleet
        results = fleet.clock.attempt(fleet.inventory.workers, fleet.supervisor.condition)
        conditions = {worker: result for worker, result in results.items() if isinstance(result, Condition)}
        silent = {worker: result.message for worker, result in results.items() if isinstance(result, Dsv4Error)}
        routing = self.routing()
        health = {worker: condition.health for worker, condition in conditions.items()}
        self.last_seen = service_of(fleet.inventory.workers, routing, health)
        return Look(routing, conditions, self.last_seen, silent)

    def look_until(self, is_well: Callable[[Look], bool]) -> Look:
        """One /health that fails under load should not end a rollout. The last look is returned, well or not."""
        clock = self.fleet.clock
        deadline = clock.now() + _PATIENCE
        while not is_well(look := self.look()) and clock.now() < deadline:
            clock.sleep(_PAUSE)
        return look

    def routing(self) -> Routing:
        """A router that is starting lists too few workers, and may yet take in one that was withdrawn meanwhile."""
        clock, expected = self.fleet.clock, self.expected()
        deadline = clock.now() + _ROUTER_START
        while True:
            routing = self.read_routing()
            missing = set(filter(routing.overlooks, expected))
            is_settled = not routing.problem and missing <= self.missing
            if is_settled or clock.now() > deadline:
                break
            clock.sleep(0.5)
        if routing.problem:
            raise CannotTell(routing.problem)
        self.missing = missing
        return routing

    def crashes(self, workers: Iterable[Worker]) -> dict[Worker, str]:
        """Of workers that this run started, those that have crashed since, each with its last log lines."""
        results = self.fleet.clock.attempt(workers, self._last_words)
        return {worker: words for worker, words in results.items() if isinstance(words, str)}

    def _last_words(self, worker: Worker) -> str | None:
        supervisor = self.fleet.supervisor
        return supervisor.await_start(worker, 0).crash if supervisor.condition(worker).has_crashed else None
