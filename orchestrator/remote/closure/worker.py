"""The closure of a worker's node."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.remote.closure import boot, inputs, loadable, settings
from orchestrator.remote.closure.closure import Occasion, Recordable
from orchestrator.remote.closure.differences import ClosureDifference
from orchestrator.remote.closure.filesets import FileSet
from orchestrator.remote.closure.scan import ScanOrder, ScanResult, scan
from orchestrator.remote.process.server import Server, require_server
from orchestrator.remote.process.start import SERVER
from orchestrator.remote.releases import code
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.sglang import model
from orchestrator.remote.systemd import units
from orchestrator.remote.systemd.units import Unit


@dataclass
class RecordableWorker(Recordable):
    place: WorkerFolder
    package: str | None = None
    """The SGLang that it imports, if that is known already."""
    loaded: dict[str, Any] = field(default_factory=dict)
    """Its /model_info."""

    @classmethod
    def at(cls, place: WorkerFolder, unit: Unit | None, server: Server | None) -> RecordableWorker:
        of_unit = {name: each.value for name, each in unit.env.items()} if unit else {}
        env = server.env if server else of_unit
        # An image from `build --image` has a release and no deployment. Moving to one is no drift.
        launch = env.get(code.DEPLOYMENT_VARIABLE) or env.get(code.RELEASE_VARIABLE, "")
        return cls(place.records.parent, place.unit, launch, unit, server, place)

    def unit_settings(self, unit: Unit, salt: str) -> dict[str, str]:
        return settings.directives([unit.path], salt)

    def drop_in_settings(self, unit: Unit, salt: str) -> dict[str, str]:
        return settings.directives([drop_in.path for drop_in in unit.drop_ins], salt)

    def process_settings(self, server: Server) -> dict[str, str]:
        version = self.loaded.get("weight_version")
        return settings.of_process(server, None if version is None else str(version))

    def scan_its_own(self, server: Server, order: ScanOrder) -> ScanResult:
        container, command = server.container, []
        if container:
            sources = {mount["Destination"]: mount.get("Source") or "" for mount in container.mounts}
            order, command = replace(order, origins={"/": container.image_id, **sources}), container.command
        mapped = loadable.mapped_libraries(server.unit_pids)
        return server.call(_scan, server, self.package, mapped, command, order)

    def is_enabled(self) -> bool:
        return boot.describe(self.place, SERVER, self.unit, self.server).is_enabled

    def is_kept(self, launch: str) -> bool:
        return not launch or self.place.deployment(launch).is_dir()


def _scan(server: Server, package: str | None, mapped: list[str], command: list[str], order: ScanOrder) -> ScanResult:
    python = loadable.Interpreter.of(server)
    result = ScanResult(packages=python.installed())
    scan(server, loadable.python_sets(server, python, package or code.locate(server).package), order, result)
    scan(server, loadable.native_sets(server, python, mapped), order, result)
    models = list(inputs.model_sets(server))
    scan(server, models, order, result)
    if order.takes == "none":
        for files in models:
            _note_defects(server, files, order, result)
    scan(server, inputs.named_sets(server, command), order, result)
    return result


def record(place: WorkerFolder, occasion: Occasion, is_deep: bool) -> int:
    server = require_server(place.ref)
    worker = RecordableWorker.at(place, units.read_unit(place.unit), server)
    worker.loaded = {} if server.rank else model.loaded(server)
    return worker.record(occasion, is_deep)


def _note_defects(server: Server, files: FileSet, order: ScanOrder, result: ScanResult) -> None:
    paths = files.paths()
    defects = inputs.defects_in(server, paths)
    result.differences = [each for each in result.differences if each.subject not in defects]
    result.differences += [
        ClosureDifference("model", path, defect, source=files.name) for path, defect in defects.items()
    ]
    is_recorded_empty = not paths and not order.recorded.get(order.key_of(files), {}).get("files")
    if is_recorded_empty or not all(os.access(path, os.R_OK) or path in defects for path in paths):
        result.unread.append(files.name)
