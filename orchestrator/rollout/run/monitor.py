"""Looking at the fleet afresh, as a run does before each step that could cost clients."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.errors import CannotTell, Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker, by_role
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.observe.service import Service, service_of
from orchestrator.remote.sglang.watch import Condition

_ROUTER_START = 30
_PATIENCE = 30
_PAUSE = 5
_FEW = 32
"""So many workers are all asked at once, and so at each look."""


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
class FleetMonitor:
    fleet: Fleet
    read_routing: Callable[[], Routing]
    expected: Callable[[], Collection[Worker]]
    """The workers that should be in the routers now."""
    missing: set[Worker] = field(default_factory=set)
    """Those of them that were waited for in vain, so that nothing waits for them again."""
    last_seen: Service = field(default_factory=lambda: Service(frozenset(), frozenset()))

    _answers: dict[Worker, Condition | Dsv4Error] = field(default_factory=dict)
    """What each host last said, the one that was asked longest ago first."""
    _lately: Collection[Worker] = ()

    @property
    def glances(self) -> bool:
        return len(self._answers) > _FEW

    def look(self) -> Look:
        self._ask(self.fleet.inventory.workers)
        return self._as_last_told()

    def glance(self, about: Collection[Worker]) -> Look:
        """A look that, in a large fleet, asks only these workers and enough others to show that it can spare them.

        The others take turns. If one of them is not well, or a router has given up on any worker, all are asked.
        """
        if not self.glances:
            return self.look()
        concerned, before = {*about, *self._lately}, self.last_seen.capacity
        others = by_role(worker for worker in self._answers if worker in before and worker not in concerned)
        witnesses = [worker for role in others.values() for worker in role[: role[0].settings.min_serving + 1]]
        self._ask([*self.fleet.inventory.in_order(concerned), *witnesses])
        self._lately = about or self._lately
        look = self._as_last_told()
        is_as_expected = before - concerned <= look.service.capacity
        return (
            look if is_as_expected and not any(look.conditions[each].has_crashed for each in witnesses) else self.look()
        )

    def _ask(self, workers: Sequence[Worker]) -> None:
        for worker, answer in self.fleet.clock.attempt(workers, self.fleet.supervisor.condition).items():
            self._answers.pop(worker, None)
            self._answers[worker] = answer

    def _as_last_told(self) -> Look:
        fleet, results = self.fleet, self._answers
        conditions = {worker: result for worker, result in results.items() if isinstance(result, Condition)}
        silent = {worker: result.message for worker, result in results.items() if isinstance(result, Dsv4Error)}
        routing = self.routing()
        health = {worker: condition.health for worker, condition in conditions.items()}
        self.last_seen = service_of(fleet.inventory.workers, routing, health)
        return Look(routing, conditions, self.last_seen, silent)

    def look_until(self, is_well: Callable[[Look], bool], about: Collection[Worker] = ()) -> Look:
        """One /health that fails under load should not end a rollout. The last look is returned, well or not.

        With `about`, a glance is enough if it finds all well.
        """
        if about and self.glances and is_well(look := self.glance(about)):
            return look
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
