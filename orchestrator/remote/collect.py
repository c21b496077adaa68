"""Everything that the audit and the plan need to know about one worker. Changes nothing.

Imports are half of what an audit costs a host, so what only containers need is imported where it is used.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.remote.closure import boot
from orchestrator.remote.closure.worker import RecordableWorker
from orchestrator.remote.containers import owners
from orchestrator.remote.facts import Encoding, Process, Query, WorkerFacts
from orchestrator.remote.logs import capture, sinks
from orchestrator.remote.logs.sources import logging_container
from orchestrator.remote.masking import mask, mask_directive, scrub
from orchestrator.remote.problems import Problem, explain
from orchestrator.remote.process import others, table
from orchestrator.remote.process.gpus import gpus
from orchestrator.remote.process.server import Server, ServerRef, find_server
from orchestrator.remote.process.start import SERVER
from orchestrator.remote.releases import code
from orchestrator.remote.releases.code import Code, Location, PatchInfo
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.releases.staging import file_sha256, tree_digest
from orchestrator.remote.sglang import checkpoint, launch, model
from orchestrator.remote.sglang.model import Model
from orchestrator.remote.systemd import units
from orchestrator.remote.systemd.units import UnitSetting
from orchestrator.remote.web import unreachable

_NOT_SETTINGS = ("internal_states", "launch_command", "kv_events")


def collect(query: Query) -> WorkerFacts:
    collector = _Collector(query, WorkerFacts(units.state(query.unit)))
    collector.read_unit()
    server = collector.find_process()
    collector.read_host(server)
    recordable = collector.find_deployment(server)
    if server is None:
        collector.compare_with_record(recordable)
        return collector.facts
    collector.ask_server(server)
    collector.locate_code(server)
    collector.read_launch(server)
    collector.verify_code(server)
    collector.read_loaded_model(server, recordable)
    collector.compare_with_record(recordable)
    collector.digest_node(server)
    collector.inspect_logging(server)
    collector.send_cases(server)
    return collector.facts


@dataclass
class _Collector:
    """Each step adds to `facts` what the query asks for. True values stay here, and only masked ones leave."""

    query: Query
    facts: WorkerFacts
    unit: units.Unit | None = None
    effective: dict[str, Any] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)

    @property
    def folder(self) -> WorkerFolder:
        return WorkerFolder(self.query.root, self.query.unit, self.query.port)

    def wants(self, *parts: str) -> bool:
        return any(part in self.query.parts for part in parts)

    @contextlib.contextmanager
    def part(self, name: str) -> Iterator[None]:
        try:
            yield
        except (Problem, OSError, SyntaxError) as error:
            self.facts.unread[name] = scrub(explain(error), self.keys)

    def read_unit(self) -> None:
        with self.part("unit"):
            self.unit = units.read_unit(self.query.unit)
            self.facts.unit = self.unit and _masked_unit(self.unit, self.query.salt)

    def find_process(self) -> Server | None:
        query, facts = self.query, self.facts
        with self.part("process"):
            server = find_server(ServerRef(query.unit, query.port), facts.state)
            if server is None and (self.unit or "unit" in facts.unread):
                raise Problem(f"the unit {query.unit} is {facts.state.active} and runs no SGLang server")
            if server is None:
                raise Problem(f"the unit {query.unit} does not exist, and no SGLang server has the port {query.port}")
            self.keys += server.keys
            facts.process = _process(server)
            if server.container and facts.unit and not server.container.is_ours:
                facts.unit.env = {}  # those are for the engine's client
            return server
        return None

    def read_host(self, server: Server | None) -> None:
        query, facts = self.query, self.facts
        if self.wants("gpus"):
            with self.part("gpus"):
                facts.gpus = gpus()
        if query.image and self.wants("health"):
            from orchestrator.remote.containers import keeping

            with self.part("rivals"):
                own = server.container.id if server and server.container else None
                facts.rivals = [each.name for each in keeping.rivals(query.unit, query.port) if each.id != own]
        if self.wants("boot") and "unit" not in facts.unread:
            with self.part("boot"):
                facts.boot = boot.describe(self.folder, SERVER, self.unit, server)
        if self.wants("others"):
            with self.part("others"):
                facts.others = others.beside(server)
            facts.cut_off = unreachable(query.partners)

    def find_deployment(self, server: Server | None) -> RecordableWorker:
        recordable = RecordableWorker.at(self.folder, self.unit, server)
        if recordable.launch:
            with contextlib.suppress(OSError, ValueError):  # a deployment that is gone has its own finding
                self.facts.cache = self.folder.cache(recordable.launch)
        return recordable

    def ask_server(self, server: Server) -> None:
        with self.part("effective"):
            if not server.rank:
                self.effective = _effective(server)
                self.facts.effective = _masked_settings(self.effective, self.query.salt)
            settings = self.effective or _of_a_follower(server)
            self.facts.model = server.call(_model, server, settings, self.wants("checkpoint"))
        # A further node answers /health with 200 whatever has become of its leader.
        if self.wants("health") and not server.rank:
            reply = server.endpoint().get("/health", timeout=30)
            self.facts.health_problem = None if reply.ok else scrub(reply.problem, self.keys)

    def locate_code(self, server: Server) -> None:
        query, facts = self.query, self.facts
        if self.wants("launch", "code"):
            with self.part("location"):
                facts.location = server.call(code.locate, server)
            if server.container:
                from orchestrator.remote import contained

                with self.part("location"):
                    package = facts.location.package if facts.location else None
                    facts.container = contained.describe(server, self.folder, query.image, package, query.salt)
                facts.location = facts.location if facts.container else None
        is_own_build = any(mark in str(self.effective.get("version")) for mark in (".dev", "+"))
        if is_own_build or (facts.location and not server.env.get(code.RELEASE_VARIABLE)):
            with self.part("base"):
                facts.base_version = _base_version(server, facts.location, query.root)

    def read_launch(self, server: Server) -> None:
        query, facts = self.query, self.facts
        if server.env.get(code.RELEASE_VARIABLE) and self.wants("launch", "patches", "encoding", "reply"):
            with self.part("launch"):
                if deployment := server.env.get(code.DEPLOYMENT_VARIABLE):
                    facts.patches = self.folder.patches(deployment)
                else:
                    facts.patches = server.call(_built_in, server, query.root)
        if self.wants("launch") and facts.location and "launch" not in facts.unread:
            with self.part("launch"):
                facts.launch = launch.describe(query.unit, self.unit, server, facts.location.package, query.salt)

    def verify_code(self, server: Server) -> None:
        facts = self.facts
        if not (self.wants("code") and facts.location):
            return
        with self.part("code"):
            if server.container and not server.env.get(code.DEPLOYMENT_VARIABLE):
                from orchestrator.remote.releases import in_image

                facts.code = in_image.verify(server, server.container, facts.location)
                facts.location.package = facts.code.expected_package
            else:
                facts.code, facts.location = server.call(_verified, server, facts.location, self.query.root)

    def read_loaded_model(self, server: Server, recordable: RecordableWorker) -> None:
        if self.wants("start") and self.facts.effective:
            with self.part("closure"):
                recordable.loaded = model.loaded(server)
                path = str(recordable.loaded.get("model_path") or "")
                self.facts.loaded_model = mask("", path, self.query.salt) or None

    def compare_with_record(self, recordable: RecordableWorker) -> None:
        if self.facts.location:
            recordable.package = self.facts.location.package
        if self.wants("boot", "start", "files"):
            with self.part("closure"):
                self.facts.closure = recordable.compare(self.wants("start"), self.wants("files"), self.wants("deep"))

    def digest_node(self, server: Server) -> None:
        if self.wants("code", "checkpoint") and int(server.option("nnodes") or 1) > 1:
            with self.part("files"):
                self.facts.files_digest = server.call(_files_digest, server)

    def inspect_logging(self, server: Server) -> None:
        unit, facts = self.query.unit, self.facts
        if self.wants("sinks") and (facts.effective or server.rank):
            with self.part("sinks"):
                facts.capture = capture.read(unit)
                facts.capture_overdue = bool(facts.capture and facts.capture.is_overdue())
                facts.sinks = sinks.inspect(unit, facts.state.invocation, server, self.effective)

    def send_cases(self, server: Server) -> None:
        facts = self.facts
        is_harmed = facts.sinks is not None and facts.sinks.harm is not None
        if is_harmed or not (self.wants("encoding", "reply") and facts.effective and facts.model):
            return
        with self.part("encoding"):
            if facts.model.folder is None:
                raise Problem(f"found no folder for the model {facts.effective['tokenizer_path']}")
            if server.call(model.is_of_another_family, facts.model):
                facts.encoding = Encoding({}, {"is_other_model": True})
            else:
                facts.encoding = _encoding(server, facts.model.folder, self.effective, self.query)


def _model(server: Server, settings: dict[str, Any], with_digests: bool) -> Model:
    described = model.describe(server, settings)
    if with_digests and described.folder:
        described.digests = _digests(described.folder)
    return described


def _of_a_follower(server: Server) -> dict[str, Any]:
    """It has no /server_info."""
    dests = {"--model-path": "model_path", "--model": "model_path", "--tokenizer-path": "tokenizer_path"}
    flags = server.flags({**dests, "--revision": "revision"})
    return {"model_path": "", **{dest: flag.values[0] for dest, flag in flags.items() if flag.known and flag.values}}


def _base_version(server: Server, location: Location | None, root: str) -> str | None:
    if server.container and code.RELEASE_VARIABLE not in server.env:
        from orchestrator.remote.releases import in_image

        return in_image.image_version(server.container)
    return server.call(code.base_version, server, location, root)


def _built_in(server: Server, root: str) -> list[PatchInfo]:
    """The patches of an image that `build --image` describes."""
    manifest = code.read_manifest(code.manifest_folder(server, root))
    return [PatchInfo(patch["name"], patch["env"]) for patch in manifest["patches"]]


def _verified(server: Server, location: Location, root: str) -> tuple[Code, Location]:
    verified = code.verify(server, location, root)
    return verified, replace(location, package=os.path.realpath(location.package))


def _files_digest(server: Server) -> str:
    return tree_digest(code.running_digests(code.locate(server).package))


def _digests(folder: str) -> dict[str, str]:
    paths = {name: os.path.join(folder, name) for name in ("config.json", "tokenizer.json")}
    paths["encoding/encoding_dsv4.py"] = checkpoint.encoder_in(folder)
    return {name: file_sha256(path) if os.path.exists(path) else "absent" for name, path in paths.items()}


def _encoding(server: Server, folder: str, effective: dict[str, Any], query: Query) -> Encoding:
    from orchestrator.remote.process import vitals
    from orchestrator.remote.sglang import limits, prompts, rehearsal

    plan = query.encoding_plan
    encoded = server.call(checkpoint.inspect, folder, server.python, server.user, plan)
    observed: dict[str, Any] = {"answers": {}}
    if "encoding" in query.parts:
        worker = vitals.watched(server)
        if not (before := worker.info()).ok:
            raise Problem("the worker stopped before its cases were sent" if worker.has_died() else before.problem)
        observed = prompts.collect(worker, effective["served_model_name"], plan, limits.solo_limits(effective))
        observed["harm"] = worker.harm()
    exchanges = {"cases": plan["exchanges"] if "encoding" in query.parts else {}, "replies": {}}
    if "reply" in query.parts:
        is_v41 = (encoded["revision"] or encoded["configured"] or query.revision) == "v4.1"
        exchanges["replies"] = plan["replies"]["v4.1" if is_v41 else "v4"]
    outcomes = server.call(rehearsal.run, server, folder, effective, plan["program"], exchanges)
    observed["answers"].update(outcomes["cases"])
    return Encoding(encoded, observed, outcomes["replies"])


def _masked_unit(unit: units.Unit, salt: str) -> units.Unit:
    env = {name: UnitSetting(mask(name, each.value, salt), each.source) for name, each in unit.env.items()}
    service = {
        key: UnitSetting(mask_directive(key, each.value, salt), each.source) for key, each in unit.service.items()
    }
    return units.Unit(unit.path, unit.sha256, unit.drop_ins, env, service, unit.missing_env_files)


def _process(server: Server) -> Process:
    release, deployment = server.env.get(code.RELEASE_VARIABLE), server.env.get(code.DEPLOYMENT_VARIABLE)
    age = time.time() - server.started
    container = logging_container(server)
    other_unit = None
    if not server.has_unit:
        other_unit = owners.unit_of(server.container) if server.container else table.service_of(server.pid)
    log_command = f"{container.engine.name} logs {container.name}" if container else None
    identity = (server.pid, server.started, age, server.user, server.python)
    return Process(
        *identity, release, deployment, server.owns_port(), server.has_unit, other_unit, server.rank, log_command
    )


def _effective(server: Server) -> dict[str, Any]:
    reply = server.endpoint().get("/server_info", timeout=30)
    if not reply.ok or not isinstance(reply.body, dict):
        raise Problem(f"/server_info: {reply.problem}")
    return {name: value for name, value in reply.body.items() if name not in _NOT_SETTINGS}


def _masked_settings(settings: dict[str, Any], salt: str) -> dict[str, Any]:
    def masked(name: str, value: Any) -> Any:
        if not isinstance(value, (str, dict, list)):
            return value
        text = value if isinstance(value, str) else json.dumps(value)
        shown = mask(name, text, salt)
        return value if shown == text else shown

    return {name: masked(name, value) for name, value in settings.items()}
