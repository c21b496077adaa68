"""What can be asked about one worker, and the answer. `collect` fills it in."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from orchestrator.remote.closure.boot import Boot
from orchestrator.remote.closure.closure import ClosureFacts
from orchestrator.remote.logs.capture import Capture
from orchestrator.remote.logs.sinks import Sinks
from orchestrator.remote.process.gpus import Gpu
from orchestrator.remote.process.others import OtherServer
from orchestrator.remote.process.server import ServerRef
from orchestrator.remote.releases.code import Code, Location, PatchInfo
from orchestrator.remote.sglang.launch import Launch
from orchestrator.remote.sglang.model import Model
from orchestrator.remote.systemd import units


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
class ContainerFacts:
    engine: str
    name: str
    reference: str
    """Its image, as it was named when the container was made."""
    pin: str
    image_id: str
    is_ours: bool
    options: list[str] = field(default_factory=list)
    """But for the mounts over SGLang, which are changes to the code."""
    ambient: list[str] = field(default_factory=list)
    """The environment variables that it has from its image or its engine."""
    other_images: dict[str, str] = field(default_factory=dict)
    """Of `reference` and the declared image, those that now name another image than it runs, with that one's pin."""
    hooks: dict[str, str] = field(default_factory=dict)
    """By path, where each import hook comes from."""
    uncarried: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why a rollout could not take over from it, each with the way out."""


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
    unread: dict[str, str] = field(default_factory=dict)
    """Why a part that was asked for is missing."""

    @property
    def version(self) -> str | None:
        return self.base_version or (self.effective or {}).get("version")
