"""The fleet's lock, and the records that it guards."""

import getpass
import json
import os
import secrets
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from pydantic import ValidationError

from orchestrator.errors import CannotTell
from orchestrator.fleet.model import Router
from orchestrator.fleet.store import record
from orchestrator.fleet.store.record import Run
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.rpc import HostError
from orchestrator.fleet.transport.ssh import Session, Sessions, Unreachable
from orchestrator.remote import store
from orchestrator.remote.store import LeaseHolder


class LockLost(CannotTell):
    """Someone else may be changing the fleet, so not even a rollback is safe."""


def operator() -> str:
    return f"{os.environ.get('SUDO_USER') or getpass.getuser()}@{socket.gethostname()}"


def describe(lock: LeaseHolder) -> str:
    minutes, seconds = divmod(max(int(time.time() - lock.since), 0), 60)
    return f"{lock.owner} has held the lock for {f'{minutes} min ' if minutes else ''}{seconds} s, for {lock.purpose}"


def read_runs(session: Session, router: Router, newest: int) -> list[Run]:
    """Oldest first."""
    runs = []
    for text in session.call(store.read, router.ledger, "runs/*.json", newest):
        try:
            if json.loads(text)["format"] > record.FORMAT:
                raise CannotTell("a rollout was recorded by a newer dsv4ops", "upgrade dsv4ops")
            runs.append(Run.model_validate_json(text))
        except (ValidationError, ValueError, KeyError) as error:
            raise CannotTell(f"a record in {router.ledger}/runs is damaged", "move that file away") from error
    return runs


def history(routers: Sequence[Router], sessions: Sessions, newest: int) -> list[Run]:
    """Every router has a copy. The first is written first, so it is never behind; a new router has none yet."""
    copies = parallel.each(routers, lambda router: read_runs(sessions[router.machine], router, newest))
    merged = {run.id: run for runs in reversed(copies.values()) for run in runs}
    return [merged[identifier] for identifier in sorted(merged)][-newest:]


@dataclass(frozen=True)
class Ledger:
    """Writes fail once the lock is lost, so a controller that was cut off or unlocked stops at its next step."""

    routers: Sequence[Router]
    sessions: Sessions
    token: str

    def write(self, name: str, text: str) -> None:
        for router in self.routers:
            try:
                ours = self.sessions[router.machine].call(store.write, router.ledger, self.token, name, text)
            except Unreachable as error:
                raise LockLost(f"{router.host}, which holds the lock: {error.message}") from error
            except HostError as error:
                raise HostError(f"{router.host}: cannot record the rollout: {error.message}") from error
            if not ours:
                raise LockLost(f"the lock on {router.host} was broken, or was lost with the connection")

    def save(self, run: Run) -> None:
        self.write(f"runs/{run.id}.json", run.model_dump_json(indent=1))

    def newest(self, pattern: str) -> str | None:
        found = parallel.each(
            self.routers, lambda at: self.sessions[at.machine].call(store.read, at.ledger, pattern, 1)
        )
        return next((texts[0] for texts in found.values() if texts), None)


@contextmanager
def locked(routers: Sequence[Router], sessions: Sessions, purpose: str) -> Iterator[Ledger]:
    mine = LeaseHolder(f"{operator()} (pid {os.getpid()})", purpose, secrets.token_hex(8))
    with ExitStack() as held:
        # One order for everyone, so that two operators cannot each get half.
        for router in sorted(routers, key=lambda router: router.address):
            try:
                other, channel = sessions[router.machine].hold(store.acquire, router.ledger, mine)
            except HostError as error:
                raise HostError(f"{router.host}: {error.message}", error.hint) from error
            held.callback(channel.close)
            if other:
                raise CannotTell(f"the fleet is locked: {describe(other)}", "wait, or break the lock: dsv4ops unlock")
        yield Ledger(routers, sessions, mine.token)
