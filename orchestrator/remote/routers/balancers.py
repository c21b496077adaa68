"""The balancers on this host that dsv4ops cannot drive by itself, and where their configuration sends requests."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.remote.files import read_text
from orchestrator.remote.process import table
from orchestrator.remote.process.sockets import listeners
from orchestrator.remote.web import Endpoint, url_of

_PROGRAMS = {"nginx": "nginx", "openresty": "nginx", "haproxy": "haproxy", "sgl-router": "sgl-router"}
_ADDRESS = r"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}\b"
_DEEPEST = 5


@dataclass
class Balancer:
    program: str
    unit: str | None
    bind: str | None
    port: int | None
    """None if it listens in a network of its own."""
    pools: list[list[str]]
    """The URLs that it shares requests among. Nothing else of its configuration leaves the host."""


def _running() -> Iterator[tuple[str, list[int]]]:
    """Each program with its processes, the first of which started the others."""
    programs = {}
    for pid in table.pids():
        with contextlib.suppress(*table.GONE):
            if program := _PROGRAMS.get(read_text(f"/proc/{pid}/comm").strip()):
                programs[pid] = (program, int(table.stat(pid)[1]))
    for pid, (program, parent) in programs.items():
        if parent not in programs:
            yield program, [pid, *(child for child in programs if programs[child][1] == pid)]


def listening_on(port: int | None) -> str | None:
    with contextlib.suppress(PermissionError):
        return next((program for program, pids in _running() if port in listeners(pids)), None)
    return None


def find() -> list[Balancer]:
    found = []
    for program, pids in _running():
        with contextlib.suppress(OSError):
            pools = [[f"http://{each}" for each in dict.fromkeys(pool)] for pool in _pools(program, pids[0]) if pool]
            ports = listeners(pids)
            port = _clients_port(ports) if pools else None
            found.append(Balancer(program, table.service_of(pids[0]), ports[port] if port else None, port, pools))
    return found


def _clients_port(ports: dict[int, str]) -> int | None:
    """It may also serve other sites, or its own statistics."""
    if len(ports) > 1:
        for port, address in sorted(ports.items()):
            reply = Endpoint(url_of(address, port)).get("/v1/models", timeout=2)
            if reply.status in (200, 401) and isinstance(reply.body, dict):
                return port
    return min(ports, default=None)


def _pools(program: str, pid: int) -> list[list[str]]:
    # nginx makes one word of its command line.
    command = " ".join(table.entries(pid, "cmdline"))
    root = f"/proc/{pid}/root"
    if program == "nginx":
        prefix = next(iter(re.findall(r" -p ?(\S+)", command)), "/etc/nginx")
        path = os.path.join(prefix, next(iter(re.findall(r" -c ?(\S+)", command)), "/etc/nginx/nginx.conf"))
        return nginx_pools(root, path)
    if program == "haproxy":
        folder = os.readlink(f"/proc/{pid}/cwd")
        return haproxy_pools(root, [os.path.join(folder, path) for path in re.findall(r" -f (\S+)", command)])
    return [re.findall(rf"http://({_ADDRESS})", command)]


def _text(pattern: str) -> str:
    """Without comments."""
    paths = filter(os.path.isfile, sorted(glob.glob(pattern)))
    return re.sub(r"(?m)(^|\s)#.*", "", "\n".join(map(read_text, paths)))


def nginx_pools(root: str, path: str) -> list[list[str]]:
    def included(match: re.Match[str]) -> str:
        return _text(root + os.path.join(os.path.dirname(path), match[1]))

    text = _text(root + path)
    for _ in range(_DEEPEST):
        text = re.sub(r"""\binclude\s+["']?([^\s;"']+)["']?\s*;""", included, text)
    upstreams = re.findall(r"\bupstream\s+\S+\s*\{([^}]*)\}", text)
    lone = re.findall(rf"\bproxy_pass\s+(?:http://)?({_ADDRESS})", text)
    return [*(re.findall(rf"\bserver\s+({_ADDRESS})", body) for body in upstreams), *([each] for each in lone)]


def haproxy_pools(root: str, paths: list[str]) -> list[list[str]]:
    text = "\n".join(_text(root + (f"{path}/*.cfg" if os.path.isdir(root + path) else path)) for path in paths)
    sections = re.split(r"(?m)^\s*(?:backend|listen)\s", text)[1:]
    return [re.findall(rf"(?m)^\s*server\s+\S+\s+({_ADDRESS})", section) for section in sections]
