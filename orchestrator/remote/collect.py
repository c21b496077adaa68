"""Everything that the audit and the plan need to know about one worker. Changes nothing."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import shutil
import subprocess
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestrator.remote import contained
from orchestrator.remote.closure import boot
from orchestrator.remote.closure.boot import Boot
from orchestrator.remote.closure.closure import ClosureFacts
from orchestrator.remote.closure.worker import RecordableWorker
from orchestrator.remote.contained import ContainerFacts
from orchestrator.remote.containers import keeping, owners
from orchestrator.remote.logs import capture, sinks
from orchestrator.remote.logs.capture import Capture
from orchestrator.remote.logs.sinks import Sinks
from orchestrator.remote.logs.sources import logging_container
from orchestrator.remote.masking import mask, mask_directive, scrub
from orchestrator.remote.problems import Problem, explain
from orchestrator.remote.process import others, table
from orchestrator.remote.process.others import OtherServer
from orchestrator.remote.process.server import Server, ServerRef, find_server, require_server
from orchestrator.remote.process.start import SERVER
from orchestrator.remote.releases import code, export, in_image
from orchestrator.remote.releases.code import Code, Location, PatchInfo
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.releases.staging import file_sha256, tree_digest
from orchestrator.remote.sglang import checkpoint, launch, model
from orchestrator.remote.sglang.launch import Launch
from orchestrator.remote.sglang.model import Model
from orchestrator.remote.systemd import units
from orchestrator.remote.systemd.units import UnitSetting
from orchestrator.remote.web import unreachable

_NOT_SETTINGS = ("internal_states", "launch_command", "kv_events")


@dataclass
class Query:
    unit: str
    root: str
    salt: str
    parts: list[str]
    """Of launch, patches, sinks, code, encoding, reply, checkpoint, health, gpus, boot, others, start, files, deep."""
    encoding_plan: dict[str, Any] = field(default_factory=dict)
    port: int = ServerRef.port
    revision: str | None = None
    """The declared one."""
    image: str | None = None
    """The declared one."""
    partners: dict[str, tuple[str, int]] = field(default_factory=dict)
    """By name, where the prefill workers that it takes KV from listen."""


@dataclass
class Process:
    pid: int
    started: float
    age: float
    user: str
    python: str
    release: str | None
    deployment: str | None
    owns_port: bool
    has_unit: bool = True
    other_unit: str | None = None
    """If its own does not exist: the unit that runs it. None if it was started by hand."""
    rank: int = 0
    log_command: str | None = None
    """What shows its output, if the journal does not have that."""


@dataclass
class Gpu:
    name: str
    compute_cap: str
    driver: str


@dataclass
class Encoding:
    checkpoint: dict[str, Any]
    observed: dict[str, Any]
    replies: dict[str, Any] = field(default_factory=dict)


@dataclass
class WorkerFacts:
    state: units.UnitState
    unit: units.Unit | None = None
    process: Process | None = None
    location: Location | None = None
    patches: list[PatchInfo] = field(default_factory=list)
    effective: dict[str, Any] | None = None
    model: Model | None = None
    launch: Launch | None = None
    sinks: Sinks | None = None
    capture: Capture | None = None
    capture_overdue: bool = False
    code: Code | None = None
    encoding: Encoding | None = None
    health_problem: str | None = None
    gpus: list[Gpu] | None = None
    base_version: str | None = None
    """If it may differ from the version that the server gives."""
    container: ContainerFacts | None = None
    rivals: list[str] = field(default_factory=list)
    """Other containers for its port that run, or would start at a reboot."""
    files_digest: str | None = None
    """Of its SGLang, if it is one of several nodes."""
    cache: str | None = None
    """The name of the JIT caches of its deployment."""
    loaded_model: str | None = None
    boot: Boot | None = None
    closure: ClosureFacts | None = None
    others: list[OtherServer] = field(default_factory=list)
    cut_off: dict[str, str] = field(default_factory=dict)
    """By name, why it cannot reach a partner."""
    gaps: dict[str, str] = field(default_factory=dict)
    """Why a part that was asked for is missing."""

    @property
    def version(self) -> str | None:
        return self.base_version or (self.effective or {}).get("version")


def collect(query: Query) -> WorkerFacts:
    facts = WorkerFacts(units.state(query.unit))
    keys: list[str] = []

    @contextlib.contextmanager
    def part(name: str) -> Iterator[None]:
        try:
            yield
        except (Problem, OSError, SyntaxError) as error:
            facts.gaps[name] = scrub(explain(error), keys)

    unit = server = None
    with part("unit"):
        unit = units.read_unit(query.unit)
        facts.unit = unit and _masked_unit(unit, query.salt)
    if "gpus" in query.parts:
        with part("gpus"):
            facts.gpus = gpus()
    with part("process"):
        server = find_server(ServerRef(query.unit, query.port), facts.state)
        if server is None:
            exists = unit or "unit" in facts.gaps
            why = (
                f"is {facts.state.active} and runs no SGLang server"
                if exists
                else f"does not exist, and no SGLang server has the port {query.port}"
            )
            raise Problem(f"the unit {query.unit} {why}")
        keys += server.keys
        facts.process = _process(server)
    if query.image and "health" in query.parts:
        with part("rivals"):
            own = server.container.id if server and server.container else None
            facts.rivals = [each.name for each in keeping.rivals(query.unit, query.port) if each.id != own]
    folder = WorkerFolder(query.root, query.unit, query.port)
    if "boot" in query.parts and "unit" not in facts.gaps:
        with part("boot"):
            facts.boot = boot.describe(folder, SERVER, unit, server)
    if "others" in query.parts:
        with part("others"):
            facts.others = others.beside(server)
        facts.cut_off = unreachable(query.partners)
    recordable = RecordableWorker.at(folder, unit, server)
    if recordable.launch:
        with contextlib.suppress(OSError, ValueError):  # a deployment that is gone has its own finding
            facts.cache = folder.cache(recordable.launch)
    if server is None or facts.process is None:
        with part("closure"):
            facts.closure = _closure(recordable, query)
        return facts
    container = server.container
    if container and facts.unit and not container.is_ours:
        facts.unit.env = {}  # those are for the engine's client

    # The work here needs the true values. Only the masked ones leave the host.
    effective: dict[str, Any] = {}
    with part("effective"):
        if not server.rank:
            effective = _effective(server)
            facts.effective = _masked_settings(effective, query.salt)
        facts.model = server.call(_model, server, effective or _of_a_follower(server), "checkpoint" in query.parts)
    # A further node answers /health with 200 whatever has become of its leader.
    if "health" in query.parts and not server.rank:
        reply = server.endpoint().get("/health", timeout=30)
        facts.health_problem = None if reply.ok else scrub(reply.problem, keys)
    if {"launch", "code"} & set(query.parts):
        with part("location"):
            facts.location = server.call(code.locate, server)
        if container:
            with part("location"):
                package = facts.location.package if facts.location else None
                facts.container = contained.describe(server, folder, query.image, package, query.salt)
            facts.location = facts.location if facts.container else None
    is_own_build = any(mark in str(effective.get("version")) for mark in (".dev", "+"))
    if is_own_build or (facts.location and not facts.process.release):
        with part("base"):
            facts.base_version = _base_version(server, facts.location, query.root)
    if facts.process.release and {"launch", "patches", "encoding", "reply"} & set(query.parts):
        with part("launch"):
            deployment = facts.process.deployment
            facts.patches = folder.patches(deployment) if deployment else server.call(_built_in, server, query.root)
    if "launch" in query.parts and facts.location and "launch" not in facts.gaps:
        with part("launch"):
            facts.launch = launch.describe(query.unit, unit, server, facts.location.package, query.salt)
    if "code" in query.parts and facts.location:
        with part("code"):
            if container and not facts.process.deployment:
                facts.code = in_image.verify(server, container, facts.location)
                facts.location.package = facts.code.expected_package
            else:
                facts.code, facts.location = server.call(_verified, server, facts.location, query.root)
    recordable.package = facts.location.package if facts.location else None
    if "start" in query.parts and facts.effective:
        with part("closure"):
            recordable.loaded = model.loaded(server)
            facts.loaded_model = mask("", str(recordable.loaded.get("model_path") or ""), query.salt) or None
    with part("closure"):
        facts.closure = _closure(recordable, query)
    if {"code", "checkpoint"} & set(query.parts) and int(server.option("nnodes") or 1) > 1:
        with part("files"):
            facts.files_digest = server.call(_files_digest, server)
    if "sinks" in query.parts and (facts.effective or server.rank):
        with part("sinks"):
            facts.capture = capture.read(query.unit)
            facts.capture_overdue = bool(facts.capture and facts.capture.is_overdue())
            facts.sinks = sinks.inspect(query.unit, facts.state.invocation, server, effective)
    is_harmed = facts.sinks is not None and facts.sinks.harm is not None
    if {"encoding", "reply"} & set(query.parts) and facts.effective and facts.model and not is_harmed:
        with part("encoding"):
            if facts.model.folder is None:
                raise Problem(f"found no folder for the model {facts.effective['tokenizer_path']}")
            if server.call(model.is_of_another_family, facts.model):
                facts.encoding = Encoding({}, {"is_other_model": True})
            else:
                facts.encoding = _encoding(server, facts.model.folder, effective, query)
    return facts


def _closure(worker: RecordableWorker, query: Query) -> ClosureFacts | None:
    if not {"boot", "start", "files"} & set(query.parts):
        return None
    return worker.compare("start" in query.parts, "files" in query.parts, "deep" in query.parts)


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
    other_unit = (
        None
        if server.has_unit
        else owners.unit_of(server.container)
        if server.container
        else table.service_of(server.pid)
    )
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


def gpus() -> list[Gpu]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        result = subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30)
    except subprocess.TimeoutExpired:
        raise Problem("nvidia-smi did not answer in 30 s") from None
    rows = [[cell.strip() for cell in line.rsplit(",", 2)] for line in result.stdout.splitlines() if line.strip()]
    if result.returncode or any(len(row) != 3 for row in rows):
        raise Problem(f"nvidia-smi: {' '.join((result.stderr or result.stdout).split())[:200]}")
    return [Gpu(*row) for row in rows]


def references(ref: ServerRef, folder: str, plan: dict[str, Any]) -> dict[str, Any]:
    """What the checkpoint's own encoder says."""
    server = require_server(ref)
    return server.call(checkpoint.inspect, folder, server.python, server.user, plan)


def source_tree(ref: ServerRef, location: Location) -> export.SourceTree:
    server = find_server(ref)
    if server and server.container:
        return in_image.source_tree(server, server.container, location)
    return export.source_tree(location)


def tokenizer(ref: ServerRef, folder: str) -> str:
    """tokenizer.json, deflated, in base64."""
    server = find_server(ref)
    return server.call(_deflated_tokenizer, folder) if server else _deflated_tokenizer(folder)


def _deflated_tokenizer(folder: str) -> str:
    return base64.b64encode(zlib.compress(Path(folder, "tokenizer.json").read_bytes(), 3)).decode()
