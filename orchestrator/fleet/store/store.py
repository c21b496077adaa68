"""The lease that lets one controller change a fleet, and the records that it guards. Each router host has a copy."""

import getpass
import json
import os
import secrets
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

from orchestrator.errors import CannotTell, HostError, Unreachable
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.model import Router
from orchestrator.fleet.store import record
from orchestrator.fleet.store.record import Run
from orchestrator.remote.store import LeaseHolder


class LeaseLost(CannotTell):
    """Someone else may be changing the fleet, so not even a rollback is safe."""

    @classmethod
    def on(cls, place: Router) -> "LeaseLost":
        return cls(f"the lock on {place.host} was broken, or was lost with the connection")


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

    def __init__(self, places: Sequence[Router], clock: Clock) -> None:
        self.places = places
        self._clock = clock

    @abstractmethod
    def acquire_on(self, place: Router, mine: LeaseHolder) -> AbstractContextManager[LeaseHolder | None]:
        """Yields None, and holds the lease meanwhile; or yields who has it. It also ends if this process dies."""

    @abstractmethod
    def holder_on(self, place: Router, deadline: float = 120) -> LeaseHolder | None: ...

    @abstractmethod
    def break_on(self, place: Router) -> None: ...

    @abstractmethod
    def read_from(self, place: Router, pattern: str, newest: int) -> list[str]:
        """The texts whose names match, and sort last."""

    @abstractmethod
    def write_to(self, place: Router, token: str, name: str, text: str) -> bool:
        """False, with nothing written, if the lease is not this token's."""

    @contextmanager
    def lease(self, purpose: str) -> Iterator["Lease"]:
        mine = LeaseHolder(f"{operator()} (pid {os.getpid()})", purpose, secrets.token_hex(8))
        with ExitStack() as held:
            # One order for everyone, so that two operators cannot each get half.
            for place in sorted(self.places, key=lambda place: place.address):
                try:
                    other = held.enter_context(self.acquire_on(place, mine))
                except HostError as error:
                    raise HostError(f"{place.host}: {error.message}", error.hint) from error
                if other:
                    raise locked_out(other)
            yield Lease(self, mine.token)

    def holder(self) -> LeaseHolder | None:
        holders = self._clock.each(self.places, self.holder_on)
        return next(filter(None, holders.values()), None)

    def break_lease(self) -> None:
        self._clock.each(self.places, self.break_on)

    def runs_on(self, place: Router, newest: int = record.RECENT) -> list[Run]:
        """Oldest first."""
        return [_parse_run(text, place) for text in self.read_from(place, "runs/*.json", newest)]

    def runs(self, newest: int = record.RECENT) -> list[Run]:
        """Oldest first. The first copy is written first, so it is never behind; a new place has none yet."""
        copies = self._clock.each(self.places, lambda place: self.runs_on(place, newest))
        merged = {run.id: run for runs in reversed(copies.values()) for run in runs}
        return [merged[identifier] for identifier in sorted(merged)][-newest:]

    def unfinished(self) -> Run | None:
        return record.unfinished(self.runs())

    def newest(self, pattern: str) -> str | None:
        copies = self._clock.each(self.places, lambda place: self.read_from(place, pattern, 1))
        return next((texts[0] for texts in copies.values() if texts), None)


def _parse_run(text: str, place: Router) -> Run:
    try:
        if json.loads(text)["format"] > record.FORMAT:
            raise CannotTell("a rollout was recorded by a newer dsv4ops", "upgrade dsv4ops")
        return Run.model_validate_json(text)
    except (ValueError, KeyError) as error:
        raise CannotTell(f"a record in {place.folder}/runs is damaged", "move that file away") from error


@dataclass(frozen=True)
class Lease:
    """Writes fail once it is lost, so a controller that was cut off or unlocked stops at its next step."""

    store: Store
    token: str

    def write(self, name: str, text: str) -> None:
        for place in self.store.places:
            try:
                is_ours = self.store.write_to(place, self.token, name, text)
            except Unreachable as error:
                raise LeaseLost(f"{place.host}, which holds the lock: {error.message}") from error
            except HostError as error:
                raise HostError(f"{place.host}: cannot record the rollout: {error.message}") from error
            if not is_ours:
                raise LeaseLost.on(place)

    def save(self, run: Run) -> None:
        self.write(f"runs/{run.id}.json", run.model_dump_json(indent=1))
