"""The lease that lets one controller change a fleet, and the records that it guards.

The lease is on the routers' hosts, or with no router on the first workers'. The records are there, and on enough other
hosts to outlive any one.
"""

import getpass
import os
import secrets
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field

from orchestrator.errors import CannotTell, Dsv4Error, HostError, Unreachable
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.model import Inventory, Place, Worker
from orchestrator.fleet.store import increments, record
from orchestrator.fleet.store.copies import Keeper, LockHost, Witness, WorkerLockHost, newest_copies
from orchestrator.fleet.store.increments import Increments
from orchestrator.fleet.store.record import Run
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.permit import Permit
from orchestrator.remote.store import LeaseHolder

_COPIES = 3
_ALL = 10**6
_IF_GONE = "if that host is gone for good, take it out of the inventory"


class LeaseLost(CannotTell):
    """Someone else may be changing the fleet, so not even a rollback is safe."""

    @classmethod
    def on(cls, place: LockHost) -> "LeaseLost":
        return cls(f"the lock on {place.host} was broken, or was lost with the connection")

    @classmethod
    def with_host(cls, place: LockHost, error: Dsv4Error) -> "LeaseLost":
        return cls(f"{place.host}, which holds the lock: {error.message}")


def operator() -> str:
    return f"{os.environ.get('SUDO_USER') or getpass.getuser()}@{socket.gethostname()}"


def describe(holder: LeaseHolder) -> str:
    minutes, seconds = divmod(max(int(time.time() - holder.since), 0), 60)
    age = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    return f"{holder.owner} has held the lock for {age}, for {holder.purpose}"


def locked_out(holder: LeaseHolder) -> CannotTell:
    return CannotTell(f"the fleet is locked: {describe(holder)}", "wait, or break the lock: dsv4ops unlock")


class Store(ABC):
    """An implementation says how to use one copy. This class makes one store of them all."""

    def __init__(self, inventory: Inventory, clock: Clock) -> None:
        self.lock_hosts = _lock_hosts(inventory)
        self._inventory = inventory
        self._clock = clock
        self._witnesses = _witnesses(inventory, self.lock_hosts)

    @abstractmethod
    def acquire_on(self, place: LockHost, mine: LeaseHolder) -> AbstractContextManager[LeaseHolder | None]:
        """Yields None, and holds the lease meanwhile; or yields who has it. It also ends if this process dies."""

    @abstractmethod
    def holder_on(self, place: LockHost, deadline: float = 120) -> LeaseHolder | None: ...

    @abstractmethod
    def break_on(self, place: LockHost) -> None: ...

    @abstractmethod
    def grant_on(self, place: Place, token: str) -> None:
        """Let this token's playbooks run on that machine."""

    @abstractmethod
    def revoke_on(self, place: Place) -> None:
        """Stop every playbook of this fleet on that machine, at its next task."""

    @abstractmethod
    def read_from(self, place: Keeper, pattern: str, newest: int, deadline: float) -> dict[str, str]:
        """By name, the texts whose names match and sort last."""

    @abstractmethod
    def write_to(self, place: Keeper, token: str, name: str, text: str) -> bool:
        """False, with nothing written, if the place is a lock host on which the lease is not this token's."""

    @contextmanager
    def lease(self, purpose: str) -> Iterator["Lease"]:
        mine = LeaseHolder(f"{operator()} (pid {os.getpid()})", purpose, secrets.token_hex(8))
        with ExitStack() as held:
            # One order for everyone, so that two operators cannot each get half.
            for place in sorted(self.lock_hosts, key=lambda place: place.address):
                try:
                    other = held.enter_context(self.acquire_on(place, mine))
                except HostError as error:
                    raise HostError(f"{place.host}: {error.message}", error.hint or _IF_GONE) from error
                if other:
                    raise locked_out(other)
            self._revoke_permits()
            yield Lease(self, mine.token)

    def holder(self) -> LeaseHolder | None:
        holders = self._clock.each(self.lock_hosts, self.holder_on)
        return next(filter(None, holders.values()), None)

    def break_lease(self) -> None:
        self._clock.each(self.lock_hosts, self.break_on)
        self._revoke_permits()

    def _revoke_permits(self) -> None:
        """A dead host must not keep anyone from the others."""
        self._clock.attempt(_one_a_machine([*self._inventory.routers, *self._inventory.workers]), self.revoke_on)

    def permit(self, token: str, places: Iterable[Place]) -> Permit:
        granted = self._clock.attempt(_one_a_machine(places), lambda place: self.grant_on(place, token))
        # In this order: a permit that was granted after a successor had revoked the others is then never used.
        self.confirm(token)
        refusals = {place.machine: error for place, error in granted.items() if error}
        return Permit(token, refusals, lambda: self.confirm(token))

    def confirm(self, token: str) -> None:
        for place, holder in self._clock.attempt(self.lock_hosts, self.holder_on).items():
            if isinstance(holder, Dsv4Error):
                raise LeaseLost.with_host(place, holder)
            if holder is None or holder.token != token:
                raise LeaseLost.on(place)

    def runs(
        self, newest: int = record.RECENT, required: Sequence[LockHost] | None = None, deadline: float = 120
    ) -> list[Run]:
        """Oldest first. Of the copies, only those on the `required` hosts, by default all, must be readable."""
        runs = newest_copies(self._read("runs/*.json", newest, required, deadline), self._inventory)[-newest:]
        return [self._completed(run, required, deadline) if run.increments else run for run in runs]

    def _completed(self, run: Run, required: Sequence[LockHost] | None, deadline: float) -> Run:
        copies = self._read(increments.pattern_for(run), _ALL, required, deadline).values()
        return increments.completed(run, {name: text for texts in reversed(copies) for name, text in texts.items()})

    def require_unchanged(self, history: Sequence[Run]) -> None:
        """Under the lease. `history` is what a plan was made from, before the lease was taken."""
        if self.runs() != list(history):
            raise CannotTell("someone else changed the fleet after this plan was made", "run the command again")

    def unfinished(self) -> Run | None:
        return record.unfinished(self.runs())

    def newest(self, pattern: str) -> str | None:
        texts: dict[str, str] = {}
        for copies in reversed(self._read(pattern, 1).values()):
            texts |= copies
        return texts[max(texts)] if texts else None

    def _read(
        self, pattern: str, newest: int, required: Sequence[LockHost] | None = None, deadline: float = 120
    ) -> dict[Keeper, dict[str, str]]:
        places: list[Keeper] = [*self.lock_hosts, *self._witnesses]
        copies = self._clock.attempt(places, lambda place: self.read_from(place, pattern, newest, deadline))
        parallel.require({place: copies[place] for place in required or self.lock_hosts})
        return {place: texts for place, texts in copies.items() if not isinstance(texts, Dsv4Error)}

    def write(self, token: str, name: str, text: str) -> bool:
        """Whether every copy took it. One is enough, so that one full disk or dead worker stops nothing."""
        failures = {}
        for place in self.lock_hosts:
            try:
                if not self.write_to(place, token, name, text):
                    raise LeaseLost.on(place)
            except Unreachable as error:
                raise LeaseLost.with_host(place, error) from error
            except HostError as error:
                failures[place.host] = error.message
        # Only now, when every lock host has seen that the lease is still ours.
        results = self._clock.attempt(self._witnesses, lambda witness: self.write_to(witness, token, name, text))
        # Each further write would wait for a dead host again.
        self._witnesses = [witness for witness, result in results.items() if not isinstance(result, Unreachable)]
        if len(failures) == len(self.lock_hosts) and True not in results.values():
            host, why = next(iter(failures.items()))
            raise HostError(f"{host}: cannot record the rollout: {why}")
        return not failures and all(result is True for result in results.values())

    def unevenly_kept(self) -> list[Run]:
        """The runs that some copy lacks, as on a host that is new or has lost its files."""
        copies = self._read("runs/*.json", record.RECENT)
        runs = newest_copies(copies, self._inventory)[-record.RECENT :]
        whole = (run for run in runs if not run.increments)
        return [run for run in whole if not all(_file_of(run) in texts for texts in copies.values())]


def _one_a_machine(places: Iterable[Place]) -> list[Place]:
    nodes = (node for place in places for node in (place.nodes if isinstance(place, Worker) else [place]))
    return list({node.machine: node for node in nodes}.values())


def _lock_hosts(inventory: Inventory) -> Sequence[LockHost]:
    """Sorted, so that the order in which an inventory lists its workers does not move the lock."""
    workers = sorted(inventory.workers, key=lambda worker: (worker.address, worker.unit))
    return inventory.routers or [WorkerLockHost(worker) for worker in workers[:_COPIES]]


def _witnesses(inventory: Inventory, lock_hosts: Sequence[LockHost]) -> list[Witness]:
    """Workers' hosts that keep the records too, where there are too few lock hosts for them to outlive any one host."""
    machines = {place.machine for place in lock_hosts}
    found = []
    for worker in inventory.workers:
        if len(machines) < _COPIES and worker.machine not in machines:
            machines.add(worker.machine)
            found.append(Witness(worker.host, worker.machine, str(worker.folder.records)))
    return found


def _file_of(run: Run) -> str:
    return f"runs/{run.id}.json"


@dataclass(frozen=True)
class Lease:
    """Writes fail once it is lost, so a controller that was cut off or unlocked stops at its next step."""

    store: Store
    token: str
    _increments: dict[str, Increments] = field(default_factory=dict, repr=False)

    def confirm(self) -> None:
        """Raises LeaseLost unless it is still ours."""
        self.store.confirm(self.token)

    def permit(self, places: Iterable[Place]) -> Permit:
        """For a playbook that is about to change these. Raises as `confirm` does."""
        return self.store.permit(self.token, places)

    def write(self, name: str, text: str) -> None:
        self.store.write(self.token, name, text)

    def save(self, run: Run) -> None:
        run.revision += 1
        earlier = self._increments.pop(run.id, None)
        if len(run.steps) <= increments.MANY_STEPS or run.outcome not in ("running", "undoing"):
            self.write(_file_of(run), run.model_dump_json(indent=1))
        elif earlier and (change := earlier.next(run)) and self.store.write(self.token, *change):
            self._increments[run.id] = earlier
        else:
            following, whole = Increments.after(run)
            # A copy that has missed a write could not be brought up to date by those that follow.
            if self.store.write(self.token, _file_of(run), whole):
                self._increments[run.id] = following
