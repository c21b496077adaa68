"""The SGLang servers that share a host with a worker."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from orchestrator.remote.problems import Problem
from orchestrator.remote.process import table
from orchestrator.remote.process.server import Server, all_servers, in_its_container


@dataclass
class OtherServer:
    pid: int
    started: float
    port: int
    owner: str
    """What runs it, in words."""
    logs_requests: bool


def beside(own: Server | None) -> list[OtherServer]:
    found = []
    for server in all_servers():
        if own is None or server.pid != own.pid:
            with contextlib.suppress(*table.GONE):
                found.append(_described(server))
    return found


def _described(server: Server) -> OtherServer:
    """One in a container that cannot be seen into is still worth telling of."""
    port, logs_requests = 0, "--log-requests" in server.arguments
    with contextlib.suppress(Problem):
        server = in_its_container(server)
        port, logs_requests = server.port or server.own_port, "log_requests" in server.flags({})
    if server.container:
        owner = f"the container {server.container.name}"
    else:
        owner = table.service_of(server.pid) or f"a shell of {server.user}"
    return OtherServer(server.pid, server.started, port, owner, logs_requests)
