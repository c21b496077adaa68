"""The store as files on hosts. The lease is a lock that a process holds for as long as our connection lasts."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from orchestrator.fleet.clock import Clock
from orchestrator.fleet.model import Inventory, Machine, Place
from orchestrator.fleet.store.copies import Keeper, LockHost, Witness
from orchestrator.fleet.store.store import Store
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote import permits
from orchestrator.remote import store as remote
from orchestrator.remote.store import Fence, LeaseHolder

_WITNESS_DEADLINE = 15
"""Short, since nothing depends on any one of them."""


class HostStore(Store):
    def __init__(self, inventory: Inventory, clock: Clock, sessions: Sessions) -> None:
        super().__init__(inventory, clock)
        self._sessions = sessions

    @contextmanager
    def acquire_on(self, place: LockHost, mine: LeaseHolder) -> Iterator[LeaseHolder | None]:
        other, channel = self._sessions[place.machine].hold(remote.acquire, place.folder, mine)
        with closing(channel):
            yield other

    def holder_on(self, place: LockHost, deadline: float = 120) -> LeaseHolder | None:
        return self._sessions[place.machine].within(deadline, remote.holder, place.folder)

    def break_on(self, place: LockHost) -> None:
        self._sessions[place.machine].call(remote.break_lock, place.folder)

    def grant_on(self, place: Place, token: str) -> None:
        self._sessions[place.machine].call(permits.grant, token, self._units_on(place.machine))

    def revoke_on(self, place: Place) -> None:
        self._sessions[place.machine].within(_WITNESS_DEADLINE, permits.revoke, self._units_on(place.machine))

    def _units_on(self, machine: Machine) -> list[str]:
        routers = [router.settings.router_unit for router in self._inventory.routers if router.machine == machine]
        return routers + [worker.unit for worker in self._inventory.workers if worker.machine == machine]

    def read_from(self, place: Keeper, pattern: str, newest: int, deadline: float) -> dict[str, str]:
        deadline = min(deadline, _WITNESS_DEADLINE) if isinstance(place, Witness) else deadline
        return self._sessions[place.machine].within(deadline, remote.read, place.folder, pattern, newest)

    def write_to(self, place: Keeper, token: str, name: str, text: str) -> bool:
        session = self._sessions[place.machine]
        if isinstance(place, Witness):
            session.within(_WITNESS_DEADLINE, remote.write_copy, place.folder, name, text)
            return True
        return session.call(remote.write, Fence(place.folder, token), name, text)
