"""One history of runs, from copies that may be behind, damaged or missing."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.errors import CannotTell
from orchestrator.fleet.model import Inventory, Machine, Router, Worker
from orchestrator.fleet.store.record import FORMAT_WITH_INCREMENTS, Run


@dataclass(frozen=True)
class Witness:
    """A worker's host that keeps a copy of the records, and has no part in the lease."""

    host: str
    machine: Machine = field(compare=False)
    folder: str


@dataclass(frozen=True)
class WorkerLockHost:
    """In a fleet with no router, a worker's host takes a router's part in the store."""

    worker: Worker

    @property
    def host(self) -> str:
        return self.worker.host

    @property
    def machine(self) -> Machine:
        return self.worker.machine

    @property
    def address(self) -> str:
        return self.worker.address

    @property
    def folder(self) -> str:
        return f"{self.worker.settings.root}/fleets/{self.worker.unit}"


LockHost = Router | WorkerLockHost
Keeper = LockHost | Witness


def newest_copies(copies: Mapping[Keeper, Mapping[str, str]], inventory: Inventory) -> list[Run]:
    """Oldest run first. `copies` has each place's texts by name, lock hosts first."""
    parsed: dict[str, Run | None] = {}
    best: dict[str, Run] = {}
    damaged: dict[str, list[str]] = {}
    for place, texts in copies.items():
        for name, text in texts.items():
            if text not in parsed:
                parsed[text] = _parse(text)
            run = parsed[text]
            if run is None:
                damaged.setdefault(name, []).append(f"{place.host}:{place.folder}/{name}")
            elif isinstance(place, Witness) and name not in best and not _is_about(run, inventory):
                continue
            elif name not in best or _age(run) < _age(best[name]):
                best[name] = run
    for name, files in damaged.items():
        if name not in best:
            hint = "restore it, or move it away: a new rollout then starts from the fleet as it is"
            raise CannotTell(f"the record {' and '.join(files)} is damaged", hint)
    return sorted(best.values(), key=lambda run: run.id)


def _parse(text: str) -> Run | None:
    try:
        if json.loads(text)["format"] > FORMAT_WITH_INCREMENTS:
            raise CannotTell("a rollout was recorded by a newer dsv4ops", "upgrade dsv4ops")
        return Run.model_validate_json(text)
    except (ValueError, KeyError, TypeError):
        return None


def _age(run: Run) -> tuple[bool, int]:
    """A copy with no revision was last written by release 0.1.0, which knows of no copy but the routers'."""
    return run.revision > 0, -run.revision


def _is_about(run: Run, inventory: Inventory) -> bool:
    """A worker that was moved here from another fleet brings that fleet's records along."""
    hosts = {worker.host for worker in inventory.workers}
    return 2 * sum(step.host in hosts for step in run.steps) > len(run.steps)
