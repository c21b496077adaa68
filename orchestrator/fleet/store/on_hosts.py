"""The store as files on hosts. The lease is a lock that a process holds for as long as our connection lasts."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from orchestrator.fleet.clock import Clock
from orchestrator.fleet.model import Router
from orchestrator.fleet.store.store import Store
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote import store as remote
from orchestrator.remote.store import Fence, LeaseHolder


class HostStore(Store):
    def __init__(self, places: Sequence[Router], clock: Clock, sessions: Sessions) -> None:
        super().__init__(places, clock)
        self._sessions = sessions

    @contextmanager
    def acquire_on(self, place: Router, mine: LeaseHolder) -> Iterator[LeaseHolder | None]:
        other, channel = self._sessions[place.machine].hold(remote.acquire, place.folder, mine)
        with closing(channel):
            yield other

    def holder_on(self, place: Router, deadline: float = 120) -> LeaseHolder | None:
        return self._sessions[place.machine].within(deadline, remote.holder, place.folder)

    def break_on(self, place: Router) -> None:
        self._sessions[place.machine].call(remote.break_lock, place.folder)

    def read_from(self, place: Router, pattern: str, newest: int) -> list[str]:
        return self._sessions[place.machine].call(remote.read, place.folder, pattern, newest)

    def write_to(self, place: Router, token: str, name: str, text: str) -> bool:
        return self._sessions[place.machine].call(remote.write, Fence(place.folder, token), name, text)
