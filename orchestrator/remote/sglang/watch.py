"""Whether a worker has started, and is healthy."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Literal

from orchestrator.remote.logs.tail import stopped_container
from orchestrator.remote.problems import Problem
from orchestrator.remote.process import table
from orchestrator.remote.process.server import Server, ServerRef, find_server
from orchestrator.remote.releases.code import DEPLOYMENT_VARIABLE, RELEASE_VARIABLE
from orchestrator.remote.sglang.crash import last_words
from orchestrator.remote.systemd import units


@dataclass
class StartState:
    ready: bool
    crash: str | None = None


Health = Literal["healthy", "doubtful", "down"]
"""Only a worker that is down is known to serve nobody. One whose /health fails may still be answering clients."""


@dataclass
class Condition:
    health: Health
    invocation: str = ""
    """Differs for each start."""
    has_crashed: bool = False
    """Since it was last started on purpose."""
    release: str | None = None
    deployment: str | None = None
    has_server: bool = True
    fault: str | None = None
    """Why it is not healthy, if more is known than that."""


def health_after(problem: str | None) -> Health:
    """Of a worker that has a process, from what its /health said."""
    if problem is None:
        return "healthy"
    return "down" if "Connection refused" in problem else "doubtful"


def health_without_server(state: units.UnitState) -> Health:
    """An active unit in which no server was found may run one that we cannot see."""
    return "doubtful" if state.active == "active" else "down"


def _has_crashed(state: units.UnitState) -> bool:
    return bool(state.restarts) or state.sub == "auto-restart" or state.active == "failed"


def await_start(ref: ServerRef, wait: float, secrets: list[str]) -> StartState:
    """Neither ready nor crashed after `wait` seconds means that it is still loading."""
    deadline = time.monotonic() + wait
    server = None
    while True:
        state = units.state(ref.unit)
        if _has_crashed(state):
            return StartState(False, last_words(ref, secrets))
        if server is None or state.active == "inactive":
            server = find_server(ref, state)
        if state.active == "inactive" and _has_ended(ref, server):
            return StartState(False, last_words(ref, secrets))
        if server and _is_ready(server):
            return StartState(True)
        if time.monotonic() > deadline:
            return StartState(False)
        time.sleep(0.5)


def _has_ended(ref: ServerRef, server: Server | None) -> bool:
    """Of a worker with no active unit. A container's script may take long to come to the server."""
    container = server.container if server else stopped_container(ref)
    return not container.is_up or container.restarts > 0 if container else server is None


def _is_ready(server: Server) -> bool:
    try:
        return server.endpoint().get("/health", timeout=25).ok and server.owns_port()
    except Problem:
        if table.is_running(server.pid):
            raise
        return False  # its container ended while its keys were read


def condition(ref: ServerRef) -> Condition:
    state = units.state(ref.unit)
    server = find_server(ref, state)
    if server is None:
        return Condition(health_without_server(state), state.invocation, _has_crashed(state), has_server=False)
    reply = server.endpoint().get("/health", timeout=25)
    health = health_after(None if reply.ok else reply.problem)
    release, deployment = server.env.get(RELEASE_VARIABLE), server.env.get(DEPLOYMENT_VARIABLE)
    return Condition(health, invocation_of(state, server), _has_crashed(state), release, deployment)


def invocation_of(state: units.UnitState, server: Server) -> str:
    return state.invocation if server.has_unit else f"process {server.pid}"
