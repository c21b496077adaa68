"""The routers that run on this host."""

from __future__ import annotations

import contextlib
import re

from orchestrator.remote.problems import Problem
from orchestrator.remote.process import table
from orchestrator.remote.process.sockets import listeners
from orchestrator.remote.routers import sglang_router
from orchestrator.remote.routers.facts import Member
from orchestrator.remote.web import Endpoint, url_of

_ROUTER = re.compile(r"(sglang|smg)::router|(sglang_router|smg)(\.launch_router)?|(.*/)?(sglang-router|smg|amg)")


def router_pids() -> list[int]:
    """A wrapper has the router's name among its words too, but does not listen."""
    found = []
    for pid in table.pids():
        with contextlib.suppress(*table.GONE, PermissionError):
            if any(map(_ROUTER.fullmatch, table.entries(pid, "cmdline")[:4])) and listeners([pid]):
                found.append(pid)
    return found


def served_by(pid: int, unit: str | None) -> tuple[str, int, list[Member]]:
    """Its address, its port and its workers. It also listens for Prometheus, and answers any path there."""
    for port, address in listeners([pid]).items():
        url = url_of(address, port)
        reply = Endpoint(url).get("/workers")
        if reply.status in (401, 403) or isinstance(reply.body, dict):
            members = sglang_router.describe(sglang_router.RouterAccess(unit or "none", url), "").members
            return address, port, members or []
    raise Problem("it does not answer /workers")
