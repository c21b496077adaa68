"""Comparing a worker or a router with its record, and recording it."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from orchestrator.remote.closure import differences, host, inputs
from orchestrator.remote.closure.differences import ClosureDifference
from orchestrator.remote.closure.loadable import InstalledPackages
from orchestrator.remote.closure.scan import ScanOrder, ScanResult, scan
from orchestrator.remote.closure.settings import WEIGHT_VERSION
from orchestrator.remote.closure.storage import Closure, DamagedRecord
from orchestrator.remote.process.server import Server
from orchestrator.remote.systemd.units import Unit

Occasion = Literal["seen", "restarted", "provisioned", "accepted"]
"""Why it is recorded. All but the last add to the record, and renew only what dsv4ops itself has just changed."""
DEEP_SECONDS = 4 * 3600
"""What a host gets, on top of the usual time, to hash everything whole."""
_MOST_STALE = 50
_SAME_START = 60
"""Seconds by which a process's start may seem to move, as the clock is corrected."""


@dataclass
class ClosureFacts:
    is_recorded: bool
    differences: list[ClosureDifference] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    """Files that are as recorded, and that the process may have read when they were not."""
    only_sampled: int = 0
    """With --deep: the large files of which the record has no whole hash."""
    packages: InstalledPackages | None = None
    was_enabled: bool | None = None
    unread: list[str] = field(default_factory=list)


@dataclass
class Recordable(ABC):
    folder: Path
    name: str
    """Of its unit, whether or not that exists."""
    launch: str
    """Its deployment, or else its release; "" if it has neither."""
    unit: Unit | None
    server: Server | None

    @abstractmethod
    def unit_settings(self, unit: Unit, salt: str) -> dict[str, str]: ...

    @abstractmethod
    def drop_in_settings(self, unit: Unit, salt: str) -> dict[str, str]: ...

    @abstractmethod
    def process_settings(self, server: Server) -> dict[str, str]: ...

    @abstractmethod
    def scan_its_own(self, server: Server, order: ScanOrder) -> ScanResult: ...

    @abstractmethod
    def is_enabled(self) -> bool: ...

    @abstractmethod
    def is_kept(self, launch: str) -> bool:
        """Whether it can still be gone back to."""

    def _scan(self, server: Server, order: ScanOrder) -> ScanResult:
        result = self.scan_its_own(server, order)
        scan(server, inputs.script_sets(self.unit), ScanOrder(order.recorded, order.compares, order.takes), result)
        return result

    def compare(self, of_start: bool, of_files: bool, is_deep: bool) -> ClosureFacts:
        closure = Closure.load(self.folder)
        launch = closure.launches.get(self.launch)
        facts = ClosureFacts(launch is not None, was_enabled=launch["starts_at_boot"] if launch else None)
        if of_start:
            facts.differences += self._start_differences(closure)
        if of_files and self.server:
            self._compare_files(self.server, closure, is_deep, facts)
        return facts

    def _start_differences(self, closure: Closure) -> Iterator[ClosureDifference]:
        launch = closure.launches.get(self.launch)
        if self.unit and closure.drop_ins is not None:
            yield from differences.of_settings("unit", closure.drop_ins, self.drop_in_settings(self.unit, closure.salt))
        if closure.host is not None:
            paths, now = self._paths(closure), host.describe(self.name, closure.salt)
            yield from differences.of_settings("host", host.about(closure.host, paths), host.about(now, paths))
        if launch and self.unit:
            yield from differences.of_settings("unit", launch["unit"], self.unit_settings(self.unit, closure.salt))
        if launch and self.server:
            # A server that does not answer, or has yet to start its schedulers, has a finding for that.
            recorded = launch["process"].items()
            unanswered = {key: value for key, value in recorded if key == WEIGHT_VERSION or " in sglang::" in key}
            now = {**unanswered, **self.process_settings(self.server)}
            yield from differences.of_settings("process", launch["process"], now)

    def _paths(self, closure: Closure) -> list[str]:
        """On the host, where it loads from and writes to."""
        keys = closure.launches[self.launch]["sets"] if self.launch in closure.launches else []
        places = (key.split("\t") for key in keys if closure.sets[key]["files"])
        return [
            str(self.folder),
            "/dev/shm",
            *(origin if origin.startswith("/") else name for _, name, origin in places),
        ]

    def _compare_files(self, server: Server, closure: Closure, is_deep: bool, facts: ClosureFacts) -> None:
        keys = closure.launches[self.launch]["sets"] if facts.is_recorded else []
        result = self._scan(server, ScanOrder({key: closure.sets[key] for key in keys}, bool(keys), "none", is_deep))
        facts.differences += result.differences
        if keys:
            facts.differences += _sets("new", [key for key in result.keys if key not in (*keys, *result.empty)])
            facts.differences += _sets(
                "gone", [key for key in keys if key not in result.keys and closure.sets[key]["files"]]
            )
        facts.stale = sorted({*result.stale, *_unapplied(closure, server)})[:_MOST_STALE]
        facts.only_sampled, facts.packages, facts.unread = result.only_sampled, result.packages, result.unread

    def record(self, occasion: Occasion, is_deep: bool) -> int:
        """Returns how many files the record has for it."""
        assert self.server
        is_accepted, closure = occasion == "accepted", self._earlier(occasion)
        launch = closure.launches.get(self.launch)
        if launch is None or occasion != "seen":
            result = self._scan(
                self.server, ScanOrder(closure.sets, is_accepted, "all" if is_accepted else "missing", is_deep)
            )
            closure.sets.update({key: {**entries, "time": time.time()} for key, entries in result.taken.items()})
            # With the same deployment, a set that has come or gone is drift, and not the doing of a rollout.
            keys = launch["sets"] if launch and occasion == "restarted" else result.keys
            launch = closure.launches[self.launch] = {
                "sets": keys,
                "unit": self.unit_settings(self.unit, closure.salt) if self.unit else {},
                "process": self.process_settings(self.server),
                "starts_at_boot": self.is_enabled(),
            }
            if closure.drop_ins is None or occasion in ("provisioned", "accepted"):
                closure.drop_ins = self.drop_in_settings(self.unit, closure.salt) if self.unit else {}
            if closure.host is None or is_accepted:
                closure.host = host.describe(self.name, closure.salt)
            unapplied = sorted({*result.unapplied, *_unapplied(closure, self.server)})[:_MOST_STALE]
            closure.unapplied = {"pid": self.server.pid, "started": self.server.started, "files": unapplied}
            closure.launches = {
                key: each for key, each in closure.launches.items() if each is launch or self.is_kept(key)
            }
            closure.save(self.folder)
        return sum(len(closure.sets[key]["files"]) for key in launch["sets"])

    def _earlier(self, occasion: Occasion) -> Closure:
        try:
            return Closure.load(self.folder)
        except DamagedRecord:
            if occasion != "accepted":
                raise
            return Closure()


def _sets(change: str, keys: list[str]) -> list[ClosureDifference]:
    """A named file comes and goes with the unit or the flag that names it, which has its own finding."""
    parts = (key.split("\t") for key in keys)
    return [ClosureDifference(kind, name, change, source=origin) for kind, name, origin in parts if kind != "file"]


def _unapplied(closure: Closure, server: Server) -> list[str]:
    noted = closure.unapplied
    is_same = noted.get("pid") == server.pid and abs(noted["started"] - server.started) < _SAME_START
    return list(noted["files"]) if is_same else []
