"""The closure of a router: its launch, and its own code."""

from __future__ import annotations

import os
import pwd
import time
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote.closure import boot, loadable, settings
from orchestrator.remote.closure.boot import Boot
from orchestrator.remote.closure.closure import ClosureFacts, Occasion, Recordable
from orchestrator.remote.closure.scan import ScanOrder, ScanResult, scan
from orchestrator.remote.process.server import Server
from orchestrator.remote.process.start import Start
from orchestrator.remote.process.unitstart import read_start
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.routers.sglang_router import own_unit
from orchestrator.remote.routers.start import ROUTER
from orchestrator.remote.systemd import units
from orchestrator.remote.systemd.units import Unit


@dataclass
class RouterPlace:
    root: str
    unit: str
    folder: str


@dataclass
class RouterClosure:
    boot: Boot
    closure: ClosureFacts | None
    """None if it has no unit to compare."""


@dataclass
class RecordableRouter(Recordable):
    place: RouterPlace
    start: Start

    @classmethod
    def at(cls, place: RouterPlace) -> RecordableRouter | None:
        unit = own_unit(place.unit)
        if unit is None:
            return None
        start = read_start(ROUTER, place.unit, unit)
        return cls(Path(place.folder), place.unit, "", unit, _as_it_would_start(start), place, start)

    def unit_settings(self, unit: Unit, salt: str) -> dict[str, str]:
        return {**self._directives([unit.path], salt), **settings.of_router(self.start, salt)}

    def drop_in_settings(self, unit: Unit, salt: str) -> dict[str, str]:
        return self._directives([drop_in.path for drop_in in unit.drop_ins], salt)

    def _directives(self, paths: list[str], salt: str) -> dict[str, str]:
        """Its flags say more than the digest of a command does."""
        is_read = self.start.arguments is not None and not self.start.doubts
        return settings.directives(paths, salt, without="ExecStart" if is_read else "")

    def process_settings(self, server: Server) -> dict[str, str]:
        return {}

    def scan_its_own(self, server: Server, order: ScanOrder) -> ScanResult:
        result = ScanResult()
        if os.path.isfile(server.python):
            scan(server, loadable.router_sets(loadable.Interpreter.of(server)), order, result)
        return result

    def is_enabled(self) -> bool:
        return _boot(self.place, self.unit).is_enabled

    def is_kept(self, launch: str) -> bool:
        return True


def _as_it_would_start(start: Start) -> Server:
    """Enough to ask its Python as its user. The live process has lost its command line and its environment."""
    try:
        account = pwd.getpwnam(start.user)
    except KeyError:
        account = pwd.getpwnam("nobody")
    env = {"HOME": account.pw_dir, **start.env}
    return Server(0, [start.python or "/"], env, time.time(), account.pw_uid, "/", [])


def _boot(place: RouterPlace, unit: Unit | None) -> Boot:
    return boot.describe(WorkerFolder(place.root, place.unit), ROUTER, unit, None)


def compare(place: RouterPlace, is_deep: bool) -> RouterClosure:
    router = RecordableRouter.at(place)
    found = _boot(place, router.unit if router else None)
    if router is None and not found.is_masked and units.state(place.unit).active == "active":
        found = Boot(is_enabled=True, obstacles={place.unit: f"the file of the unit {place.unit} is gone"})
    return RouterClosure(found, router.compare(of_start=True, of_files=True, is_deep=is_deep) if router else None)


def record(place: RouterPlace, occasion: Occasion, is_deep: bool) -> int | None:
    """None if it has no unit."""
    router = RecordableRouter.at(place)
    return router.record(occasion, is_deep) if router else None
