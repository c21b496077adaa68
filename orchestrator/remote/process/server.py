"""A worker's live server. What is read here holds secrets, and does not leave the host as it is."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from orchestrator.remote import defaults
from orchestrator.remote.containers import owners, sandbox
from orchestrator.remote.containers.container import Container
from orchestrator.remote.files import read_text
from orchestrator.remote.problems import Problem
from orchestrator.remote.process import table
from orchestrator.remote.process.flags import Flag, parse_flags, server_arguments, values_of
from orchestrator.remote.process.sockets import listening_beside
from orchestrator.remote.systemd import units
from orchestrator.remote.web import Endpoint, url_of

# Enough of SGLang's spellings to reach a server before its source has been read.
_ACCESS = {
    f"--{dest.replace('_', '-')}": dest
    for dest in ("host", "port", "api_key", "admin_api_key", "config", "nnodes", "node_rank", "dist_init_addr")
} | {"--nccl-init-addr": "dist_init_addr"}
R = TypeVar("R")
_READ_CONFIG = "import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1])) or {}, default=str))"


@dataclass(frozen=True)
class ServerRef:
    """A worker's server is its unit's. While there is no such unit, it is the one that was given this port."""

    unit: str
    port: int = defaults.PORT


@dataclass
class Server:
    pid: int
    argv: list[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    started: float
    uid: int
    cwd: str
    unit_pids: list[int]
    """With no unit of its own, these are it and its descendants."""
    has_unit: bool = True
    container: Container | None = None
    """Its paths, its user and its Python are then that container's."""
    _config: list[str] | None = field(default=None, repr=False)

    def on_host(self, path: str) -> str:
        """For a file that it names."""
        path = os.path.join(self.cwd, path)
        return self.container.on_host(path) if self.container else path

    def call(self, function: Callable[..., R], *arguments: Any) -> R:
        """Where the server's files are. An argument that is this server is as it sees itself there."""
        if self.container is None:
            return function(*arguments)
        inside = replace(self, container=None, argv=[self.python, *self.argv[1:]])
        arguments = tuple(inside if each is self else each for each in arguments)
        entry = ["exec", "--interactive", "--workdir=/", self.container.id, self.python]
        return sandbox.call(self.container.engine, entry, function, *arguments)

    @property
    def user(self) -> str:
        if self.container:
            return str(self.uid or "root")
        try:
            return pwd.getpwuid(self.uid).pw_name
        except KeyError:
            return str(self.uid)

    @property
    def python(self) -> str:
        """As it was called: /proc/PID/exe has the venv's link resolved, and so loses the venv."""
        called = self.argv[0]
        if "/" in called:
            return os.path.join(self.cwd, called)
        if self.container:
            paths = (os.path.join(folder, called) for folder in self.env.get("PATH", os.defpath).split(":"))
            found = next((path for path in paths if os.path.lexists(f"/proc/{self.pid}/root{path}")), None)
        else:
            found = shutil.which(called, path=self.env.get("PATH"))
        return found or os.readlink(f"/proc/{self.pid}/exe")

    @property
    def arguments(self) -> list[str]:
        return server_arguments(self.argv) or []

    @property
    def config_path(self) -> str | None:
        # SGLang loads the file only for this exact word; --config=FILE parses and does nothing.
        words = self.arguments
        return os.path.join(self.cwd, words[words.index("--config") + 1]) if "--config" in words[:-1] else None

    def flags(self, dests: dict[str, str], source: str = "") -> dict[str, Flag]:
        flags = parse_flags(self.arguments, dests, source)
        if self.config_path and os.path.exists(self.on_host(self.config_path)):
            flags = {**parse_flags(self._config_arguments(self.config_path), dests, self.config_path), **flags}
        return flags

    def _config_arguments(self, path: str) -> list[str]:
        if self._config is None:
            self._config = []
            for key, value in json.loads(self.run_python(_READ_CONFIG, path)).items():
                values = values_of(value)
                if value is not False and value is not None:
                    texts = [json.dumps(each) if isinstance(each, dict) else str(each) for each in values]
                    self._config += [f"--{key}={texts[0]}"] if len(texts) == 1 else [f"--{key}", *texts]
        return self._config

    @cached_property
    def _access_flags(self) -> dict[str, Flag]:
        return self.flags(_ACCESS)

    def option(self, dest: str) -> str | None:
        flag = self._access_flags.get(dest)
        return flag.values[0] if flag and flag.values else None

    @property
    def keys(self) -> list[str]:
        found = (self.option("api_key"), self.option("admin_api_key"), self.env.get("SGLANG_ADMIN_API_KEY"))
        return [key for key in found if key]

    @property
    def rank(self) -> int:
        """Above 0, it is a further node of a server that spans machines."""
        return int(self.option("node_rank") or 0)

    @property
    def own_port(self) -> int:
        return int(self.option("port") or defaults.PORT)

    @property
    def port(self) -> int | None:
        """On the host. None if its container does not publish it."""
        return self.container.outer_port(self.own_port) if self.container else self.own_port

    @property
    def bind(self) -> str:
        """On the host."""
        published = self.container.binding(self.own_port) if self.container else None
        return published.address if published else self.option("host") or "127.0.0.1"

    @property
    def output_file(self) -> str | None:
        """None if its output goes only to the journal, a terminal or some program."""
        target: str | None = dict(table.open_files(self.pid)).get("2")
        if target and target.startswith("pipe:"):
            target = table.teed_to(target)
        return self.on_host(target) if target and os.path.isfile(self.on_host(target)) else None

    def endpoint(self, admin: bool = False) -> Endpoint:
        key = (self.keys or [""])[-1] if admin else self.option("api_key")
        return Endpoint(url_of(self.bind, self.port or 0), key, tuple(self.keys))

    @property
    def first_path(self) -> str:
        """Where its Python looks for a module first: beside its script, or else in its working folder."""
        script = next((word for word in self.argv[1:3] if os.path.isfile(self.on_host(word))), None)
        return os.path.dirname(os.path.realpath(os.path.join(self.cwd, script))) if script else self.cwd

    def run_python(self, source: str, *arguments: str, given: str = "", timeout: float = 60) -> str:
        """Run as the server does (its Python, user, folder and environment), and return the line printed last."""
        if self.container:
            return self.call(_run_python, self, source, arguments, given, timeout)
        result = run_as(self.uid, [self.python, "-B", "-c", source, *arguments], self.env, self.cwd, timeout, given)
        if result.returncode:
            # The rest of a traceback can quote a file that holds keys.
            cause = [line for line in result.stderr.splitlines() if line[:1].strip()][-1:]
            raise Problem(f"{self.python} failed: {''.join(cause).partition(':')[0] or result.returncode}")
        return result.stdout.splitlines()[-1]

    def owns_port(self) -> bool:
        """False if something else, such as a server started by hand, answers in its place."""
        ours, is_taken = {target for pid in self.unit_pids for _, target in table.open_files(pid)}, False
        for listener in listening_beside(self.pid):
            if listener.port == self.own_port:
                if listener.socket in ours:
                    return True
                is_taken = True
        return not is_taken


def _run_python(server: Server, source: str, arguments: tuple[str, ...], given: str, timeout: float) -> str:
    return server.run_python(source, *arguments, given=given, timeout=timeout)


def identity_of(uid: int) -> dict[str, Any]:
    """The options that make `subprocess` run as this user."""
    if os.geteuid() == uid:
        return {}
    try:
        entry = pwd.getpwuid(uid)
    except KeyError:
        return {"user": uid, "group": uid, "extra_groups": []}
    return {"user": uid, "group": entry.pw_gid, "extra_groups": os.getgrouplist(entry.pw_name, entry.pw_gid)}


def run_as(
    uid: int, argv: list[str], env: dict[str, str], cwd: str, timeout: float, given: str = ""
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv,
            env=env,
            cwd=cwd if os.path.isdir(cwd) else "/",
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            **identity_of(uid),
        )
    except subprocess.TimeoutExpired:
        raise Problem(f"{argv[0]} did not finish in {timeout:.0f} s") from None


def _server_at(pid: int, members: list[int]) -> Server | None:
    with contextlib.suppress(*table.GONE):
        argv = table.entries(pid, "cmdline")
        if server_arguments(argv) is not None and "python" in os.path.basename(os.readlink(f"/proc/{pid}/exe")):
            env = dict(entry.split("=", 1) for entry in table.entries(pid, "environ") if "=" in entry)
            uid = int(read_text(f"/proc/{pid}/status").partition("\nUid:")[2].split()[1])
            age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(table.stat(pid)[19]) / os.sysconf("SC_CLK_TCK")
            return Server(pid, argv, env, time.time() - age, uid, os.readlink(f"/proc/{pid}/cwd"), members)
    return None


def all_servers() -> list[Server]:
    """Oldest first, in containers too. A fork has its parent's command line, and is no server of its own.

    `in_its_container` completes each.
    """
    found: list[Server] = []
    for pid in table.pids():
        with contextlib.suppress(PermissionError):
            found += filter(None, [_server_at(pid, [])])
    servers: list[Server] = []
    for server in sorted(found, key=lambda server: (server.started, server.pid)):
        if not any(server.pid in earlier.unit_pids for earlier in servers):
            servers.append(replace(server, unit_pids=table.family(server.pid), has_unit=False))
    return servers


def in_its_container(server: Server) -> Server:
    """Raises if it is in one that cannot be seen into."""
    if not table.is_in_container(server.pid):
        return server
    # Where the engine maps users, the kernel gives us the host's number for one.
    rows = [list(map(int, line.split())) for line in read_text(f"/proc/{server.pid}/uid_map").splitlines()]
    uids = (inner + server.uid - outer for inner, outer, count in rows if 0 <= server.uid - outer < count)
    return replace(server, container=Container.of_process(server.pid), uid=next(uids, server.uid))


def _reachable_servers() -> Iterator[Server]:
    for server in all_servers():
        with contextlib.suppress(Problem, *table.GONE):
            yield in_its_container(server)


def find_server(ref: ServerRef, state: units.UnitState | None = None) -> Server | None:
    """The oldest Python that runs SGLang. Its children are retitled, which wipes part of their environ."""
    state = state or units.state(ref.unit)
    if not state.cgroup and not units.unit_files(ref.unit):
        return without_unit(ref)
    members = table.in_cgroup(state.cgroup)
    servers = filter(None, (_server_at(pid, members) for pid in members))
    server = min(servers, key=lambda server: (server.started, server.pid), default=None)
    starts = owners.what_it_starts(ref.unit) if server is None or table.is_in_container(server.pid) else None
    return _in_a_container_of(ref, starts == "ours") if starts else server


def _in_a_container_of(ref: ServerRef, is_ours: bool) -> Server | None:
    def is_the_one(server: Server) -> bool:
        if server.container is None:
            return False
        return (
            server.container.unit == ref.unit if is_ours else not server.container.is_ours and server.port == ref.port
        )

    return next((replace(server, has_unit=True) for server in _reachable_servers() if is_the_one(server)), None)


def without_unit(ref: ServerRef) -> Server | None:
    """The server on the worker's port, if the worker has no unit."""
    if units.unit_files(ref.unit):
        return None
    return next((server for server in _reachable_servers() if server.port == ref.port), None)


def require_server(ref: ServerRef) -> Server:
    server = find_server(ref)
    if server is None:
        raise Problem(f"{ref.unit} runs no SGLang server")
    return server
