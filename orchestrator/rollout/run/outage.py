"""Timing a gap in service."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from orchestrator.fleet.clock import Clock
from orchestrator.fleet.model import Worker, of_role
from orchestrator.observe.service import Service


@dataclass
class Outage:
    clock: Clock
    report: Callable[[float], None]
    """Is told the length of each gap, as it ends."""
    _since: float = 0
    _awaited: list[set[Worker]] = field(default_factory=list)
    """Service is back once one of each set is."""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def leaving(self, workers: Collection[Worker], service: Service, fleet: Collection[Worker]) -> None:
        """Clients lose these now. `service` is as it was just before."""
        if not self._awaited:
            self._since = self.clock.now()
        staying = service.without(workers).busy
        for worker in service.busy.intersection(workers):
            if service.is_direct:
                self._awaited.append({worker})
            elif not of_role(staying, worker.role):
                self._awaited.append(set(of_role(fleet, worker.role)))

    def back(self, workers: Collection[Worker]) -> None:
        with self._lock:
            before, self._awaited = self._awaited, [each for each in self._awaited if each.isdisjoint(workers)]
            if before and not self._awaited:
                self.report(self.clock.now() - self._since)
