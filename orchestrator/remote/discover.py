"""Every SGLang server and router on this host, however it was started. Changes nothing."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass, field

from orchestrator.remote import defaults
from orchestrator.remote.containers import carrying, owners
from orchestrator.remote.containers.container import Container
from orchestrator.remote.files import read_text
from orchestrator.remote.problems import Problem
from orchestrator.remote.process import table
from orchestrator.remote.process.server import Server, all_servers, in_its_container
from orchestrator.remote.process.start import SERVER
from orchestrator.remote.process.unitstart import read_start
from orchestrator.remote.releases.code import DEPLOYMENT_VARIABLE, RELEASE_VARIABLE
from orchestrator.remote.routers.facts import Member
from orchestrator.remote.routers.finding import router_pids, served_by
from orchestrator.remote.routers.start import ROUTER
from orchestrator.remote.systemd import units

_PASSING_ON = re.compile(r"(ba|da|z)?sh|sudo|runuser|su|uv|conda|timeout|flock|tini|nsys|tmux.*|(?i:screen)")
"""Programs that start one server and wait for it."""
_DESTS = {f"--{name}": name.replace("-", "_") for name in ("disaggregation-mode", "disaggregation-bootstrap-port")}


@dataclass
class Listener:
    """A server or a router."""

    role: str
    bind: str
    port: int
    unit: str | None
    """None if it has none to itself."""
    other_unit: str | None = None
    """One that runs it among other things. With neither, it was started by hand."""
    bootstrap_port: int | None = None
    root: str | None = None
    """Where its release is, if dsv4ops deployed it."""
    members: list[Member] = field(default_factory=list)
    container: str | None = None
    nodes: int = 1
    rank: int = 0
    rendezvous: str | None = None


@dataclass
class Discovery:
    listeners: list[Listener]
    names: list[str]
    units: list[str]
    """Those whose names a new unit of ours could clash with, whether or not they run."""
    passed_over: list[str]


def own_names() -> list[str]:
    """The addresses and names by which others know this host."""
    addresses = set(re.findall(r"(\S+)\n\s+/32 host LOCAL", read_text("/proc/net/fib_trie")))
    with contextlib.suppress(FileNotFoundError):
        rows = read_text("/proc/net/if_inet6").splitlines()
        addresses |= {str(ipaddress.IPv6Address(int(row.split()[0], 16))) for row in rows}
    outward = {address for address in addresses if not ipaddress.ip_address(address).is_loopback}
    name = socket.gethostname()
    return sorted({*outward, name, name.partition(".")[0]} - {"localhost"})


def discover() -> Discovery:
    usual = map(defaults.unit_of, ("unified", "prefill", "decode"))
    found = Discovery([], own_names(), list(filter(units.unit_files, usual)), [])
    if os.geteuid():
        found.passed_over.append("other users' processes cannot be seen: log in as root, or with sudo")
    servers, routers = {server.pid: server for server in all_servers()}, router_pids()
    everyone = [*servers, *routers]
    for pid in everyone:
        try:
            if pid in servers and table.is_in_container(pid):
                listener = _contained(in_its_container(servers[pid]), everyone)
            else:
                unit = None if table.is_in_container(pid) else unit_of_pid(pid, everyone)
                listener = _worker(servers[pid], unit) if pid in servers else _router(pid, unit)
                listener.other_unit = None if unit else table.service_of(pid)
            found.listeners.append(listener)
        except (Problem, OSError, ValueError) as error:
            why = error if isinstance(error, Problem) else type(error).__name__
            found.passed_over.append(f"the {'server' if pid in servers else 'router'} with the process id {pid}: {why}")
    for pid in table.pids():
        with contextlib.suppress(*table.GONE):
            if "sglang_router.launch_server" in table.entries(pid, "cmdline")[:4]:
                found.passed_over.append("sglang_router.launch_server, which runs its workers within itself")
                break
    found.listeners.sort(key=lambda listener: listener.port)
    return found


def unit_of_pid(pid: int, others: Iterable[int]) -> str | None:
    """The unit that exists to run this process. A rollout replaces that unit, so in doubt there is none.

    One that also runs the others does not count, nor a process manager, nor a notebook in whose terminal it began.
    """
    name = table.service_of(pid)
    unit = units.read_unit(name) if name else None
    if not (name and unit) or any(other != pid and table.service_of(other) == name for other in others):
        return None
    parents = [parent for parent in table.ancestors(pid) if table.service_of(parent) == name]
    if units.state(name).main_pid not in (pid, *parents):
        is_in_its_script = any(read_start(program, name, unit).arguments is not None for program in (SERVER, ROUTER))
        return name if is_in_its_script else None
    programs = (os.path.basename(os.readlink(f"/proc/{parent}/exe")) for parent in parents)
    return name if all(map(_PASSING_ON.fullmatch, programs)) else None


def _contained(server: Server, everyone: list[int]) -> Listener:
    container = server.container
    assert container
    unit = owners.unit_of(container)
    others = [pid for pid in everyone if pid != server.pid and table.is_in_container(pid)]
    is_shared = bool(unit and (carrying.companions(container) or unit in map(_unit_of_its_container, others)))
    worker = _worker(server, None if is_shared else unit)
    worker.container, worker.other_unit = container.name, unit if is_shared else None
    return worker


def _unit_of_its_container(pid: int) -> str | None:
    with contextlib.suppress(Problem, *table.GONE):
        return owners.unit_of(Container.of_process(pid))
    return None


def _worker(server: Server, unit: str | None) -> Listener:
    flags = {dest: flag.values[0] for dest, flag in server.flags(_DESTS).items() if flag.values}
    if server.port is None:
        raise Problem(f"its container does not publish the port {server.own_port}")
    role = flags.get("disaggregation_mode", "null")
    worker = Listener("unified" if role == "null" else role, server.bind, server.port, unit)
    worker.nodes, worker.rank = int(server.option("nnodes") or 1), server.rank
    worker.rendezvous = server.option("dist_init_addr")
    if "disaggregation_bootstrap_port" in flags:
        worker.bootstrap_port = int(flags["disaggregation_bootstrap_port"])
    if DEPLOYMENT_VARIABLE in server.env and (release := server.env.get(RELEASE_VARIABLE)):
        worker.root = server.env.get("PYTHONPATH", "").partition(f"/releases/{release}")[0] or None
    return worker


def _router(pid: int, unit: str | None) -> Listener:
    address, port, members = served_by(pid, unit)
    return Listener("router", address, port, unit, members=members)
