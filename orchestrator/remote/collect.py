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
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.remote.logs import capture, sinks
from orchestrator.remote.logs.capture import Capture
from orchestrator.remote.logs.sinks import Sinks
from orchestrator.remote.masking import digest, mask, scrub
from orchestrator.remote.problems import Problem, explain
from orchestrator.remote.process import table
from orchestrator.remote.process.server import Server, ServerRef, find_server
from orchestrator.remote.releases import code
from orchestrator.remote.releases.code import Code, Location, PatchInfo
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.releases.staging import file_sha256
from orchestrator.remote.sglang import checkpoint, launch, model
from orchestrator.remote.sglang.launch import Launch
from orchestrator.remote.sglang.model import Model
from orchestrator.remote.systemd import units
from orchestrator.remote.systemd.units import UnitSetting

_NOT_SETTINGS = ("internal_states", "launch_command", "kv_events")


@dataclass
class Query:
    unit: str
    root: str
    salt: str
    parts: list[str]
    """Of launch, patches, sinks, code, encoding, reply, checkpoint, health, gpus."""
    encoding_plan: dict[str, Any] = field(default_factory=dict)
    port: int = ServerRef.port
    revision: str | None = None
    """The declared one."""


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
    if server is None or facts.process is None:
        return facts

    # The work here needs the true values. Only the masked ones leave the host.
    effective: dict[str, Any] = {}
    with part("effective"):
        effective = _effective(server)
        facts.effective = _masked_settings(effective, query.salt)
        facts.model = model.describe(server, effective)
        if "checkpoint" in query.parts and facts.model.folder:
            facts.model.digests = _digests(facts.model.folder)
    if "health" in query.parts:
        reply = server.endpoint().get("/health", timeout=30)
        facts.health_problem = None if reply.ok else scrub(reply.problem, keys)
    if {"launch", "code"} & set(query.parts):
        with part("location"):
            facts.location = code.locate(server)
    is_own_build = any(mark in str(effective.get("version")) for mark in (".dev", "+"))
    if is_own_build or (facts.location and not facts.process.release):
        with part("base"):
            facts.base_version = code.base_version(server, facts.location, query.root)
    if facts.process.deployment and {"launch", "patches", "encoding", "reply"} & set(query.parts):
        with part("launch"):
            facts.patches = WorkerFolder(query.root, query.unit).patches(facts.process.deployment)
    if "launch" in query.parts and facts.location and "launch" not in facts.gaps:
        with part("launch"):
            facts.launch = launch.describe(query.unit, unit, server, facts.location.package, query.salt)
    if "code" in query.parts and facts.location:
        with part("code"):
            facts.code = code.verify(server, facts.location, query.root)
            facts.location.package = os.path.realpath(facts.location.package)
    if "sinks" in query.parts and facts.effective:
        with part("sinks"):
            facts.capture = capture.read(query.unit)
            facts.capture_overdue = bool(facts.capture and facts.capture.is_overdue())
            facts.sinks = sinks.inspect(query.unit, facts.state.invocation, server, effective)
    is_harmed = facts.sinks is not None and facts.sinks.harm is not None
    if {"encoding", "reply"} & set(query.parts) and facts.effective and facts.model and not is_harmed:
        with part("encoding"):
            if facts.model.folder is None:
                raise Problem(f"found no folder for the model {facts.effective['tokenizer_path']}")
            if model.is_of_another_family(facts.model):
                facts.encoding = Encoding({}, {"is_other_model": True})
            else:
                facts.encoding = _encoding(server, facts.model.folder, effective, query)
    return facts


def _digests(folder: str) -> dict[str, str]:
    paths = {name: os.path.join(folder, name) for name in ("config.json", "tokenizer.json")}
    paths["encoding/encoding_dsv4.py"] = checkpoint.encoder_in(folder)
    return {name: file_sha256(path) if os.path.exists(path) else "absent" for name, path in paths.items()}


def _encoding(server: Server, folder: str, effective: dict[str, Any], query: Query) -> Encoding:
    from orchestrator.remote.process import vitals
    from orchestrator.remote.sglang import limits, prompts, rehearsal

    plan = query.encoding_plan
    references = checkpoint.inspect(folder, server.python, server.user, plan)
    observed: dict[str, Any] = {"answers": {}}
    if "encoding" in query.parts:
        worker = vitals.watched(server)
        if not (before := worker.info()).ok:
            raise Problem("the worker stopped before its cases were sent" if worker.has_died() else before.problem)
        observed = prompts.collect(worker, effective["served_model_name"], plan, limits.solo_limits(effective))
        observed["harm"] = worker.harm()
    exchanges = {"cases": plan["exchanges"] if "encoding" in query.parts else {}, "replies": {}}
    if "reply" in query.parts:
        is_v41 = (references["revision"] or references["configured"] or query.revision) == "v4.1"
        exchanges["replies"] = plan["replies"]["v4.1" if is_v41 else "v4"]
    outcomes = rehearsal.run(server, folder, effective, plan["program"], exchanges)
    observed["answers"].update(outcomes["cases"])
    return Encoding(references, observed, outcomes["replies"])


def _masked_unit(unit: units.Unit, salt: str) -> units.Unit:
    env = {name: UnitSetting(mask(name, each.value, salt), each.source) for name, each in unit.env.items()}
    service = {
        key: UnitSetting(mask_directive(key, each.value, salt), each.source) for key, each in unit.service.items()
    }
    return units.Unit(unit.path, unit.sha256, unit.drop_ins, env, service, unit.missing_env_files)


def mask_directive(key: str, value: str, salt: str) -> str:
    # A command line can hold a key anywhere.
    return digest(value, salt) if key.startswith(("Exec", "SetCredential")) else mask(key, value, salt)


def _process(server: Server) -> Process:
    release, deployment = server.env.get(code.RELEASE_VARIABLE), server.env.get("DSV4OPS_DEPLOYMENT")
    age = time.time() - server.started
    other_unit = None if server.has_unit else table.service_of(server.pid)
    identity = (server.pid, server.started, age, server.user, server.python)
    return Process(*identity, release, deployment, server.owns_port(), server.has_unit, other_unit)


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


def tokenizer(folder: str) -> str:
    """tokenizer.json, deflated, in base64."""
    return base64.b64encode(zlib.compress(Path(folder, "tokenizer.json").read_bytes(), 3)).decode()
