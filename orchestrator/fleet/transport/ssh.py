"""Reading hosts over Fabric: one connection for each machine, with its host key verified."""

import base64
import contextlib
import logging
import shlex
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar

import fabric
import paramiko

from orchestrator.errors import HostError, Unreachable
from orchestrator.fleet.model import Machine
from orchestrator.fleet.transport import rpc
from orchestrator.fleet.transport.sshconfig import SshRoute, known_keys, route_to
from orchestrator.remote.rpc import REPLY, SILENCE_LIMIT, call_line

P = ParamSpec("P")
R = TypeVar("R")

# paramiko would print a traceback from its own thread for each failed handshake.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
_CHANNELS = 8  # sshd allows ten to a connection
MOST_CONNECTIONS = 60
_FAILURES = (OSError, EOFError, paramiko.SSHException)


class _KnownKeysOnly(paramiko.MissingHostKeyPolicy):
    """Left alone, Fabric accepts any host key, even one that contradicts known_hosts."""

    def __init__(self, route: SshRoute) -> None:
        self.route, self.keys = route, known_keys(route)

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        if all(base64.b64decode(known) != key.asbytes() for _, known in self.keys):
            raise Unreachable(
                f"its host key ({key.fingerprint}) is not the one in known_hosts",
                f"if the host was reinstalled, check the new key, then: ssh-keygen -R '{self.route.known_as}'",
            )

    def unknown_types(self) -> list[str]:
        """A host has keys of several types, and must be asked for one that we know."""
        types = {kind for kind, _ in self.keys}
        types |= {"rsa-sha2-256", "rsa-sha2-512"} if "ssh-rsa" in types else set()
        offered: tuple[str, ...] = paramiko.Transport._preferred_keys  # type: ignore[attr-defined]
        return [kind for kind in offered if kind not in types]


class Session:
    """Connects on first use, and again after the connection was lost."""

    def __init__(self, machine: Machine, pool: "_Pool | None" = None) -> None:
        self.machine = machine
        self._pool = pool or _Pool()
        self._connection: Any = None
        self._proxy: subprocess.Popen[bytes] | None = None
        self._route: SshRoute | None = None
        self._refusal: tuple[float, HostError] | None = None
        self._idle: list[tuple[float, paramiko.Channel]] = []
        self._connecting = threading.Lock()
        self._channels = threading.Semaphore(_CHANNELS)

    @property
    def needs_sudo(self) -> bool:
        self._route = self._route or route_to(self.machine)
        return self._route.user != "root" and self.machine.become is not False

    def call(self, function: Callable[P, R], /, *arguments: P.args, **options: P.kwargs) -> R:
        return self.within(120, function, *arguments, **options)

    def within(self, seconds: float, function: Callable[P, R], /, *arguments: P.args, **options: P.kwargs) -> R:
        with self._channels, self._pool.using(self):
            channel, output = self._ask(call_line(function, arguments, options, seconds), seconds)
            self._idle.append((time.monotonic(), channel))
        return rpc.reply(function, output)

    def hold(self, function: Callable[P, R], /, *arguments: P.args, **options: P.kwargs) -> tuple[R, paramiko.Channel]:
        """The remote process lives on until the channel closes, or this process dies or falls silent."""
        self._pool.take(self)  # and never given back
        channel, output = self._ask(call_line(function, arguments, options, 60), 60)

        def beat() -> None:
            with contextlib.suppress(*_FAILURES):
                while not channel.closed:
                    channel.send(b"\n")
                    time.sleep(5)

        threading.Thread(target=beat, daemon=True).start()
        return rpc.reply(function, output), channel

    def close(self) -> None:
        if self._connection:
            self._connection.client.close()
        if self._proxy:
            self._proxy.kill()
            self._proxy.communicate()
        self._connection = self._proxy = None

    def _idle_channel(self) -> paramiko.Channel | None:
        """Starting Python costs more than most calls do, so a process that has answered is asked again."""
        with contextlib.suppress(IndexError):
            while True:
                since, channel = self._idle.pop()
                if time.monotonic() - since < SILENCE_LIMIT / 2 and not (channel.closed or channel.eof_received):
                    return channel
                channel.close()
        return None

    def _start(self, client: Any, seconds: float) -> tuple[paramiko.Channel, str]:
        """A new process, and what it must be sent first."""
        command, greeting, password = rpc.command(self.machine.python), rpc.greeting(), self.machine.become_password
        if self.needs_sudo:
            command = ["sudo", *(["-S", "-p", ""] if password else ["-n"]), "--", *command]
            greeting = f"{password}\n{greeting}" if password else greeting
        # Connection.run() feeds stdin at 90 bytes a second and corrupts multi-byte characters.
        channel = client.get_transport().open_session(timeout=min(seconds, 20))
        channel.set_combine_stderr(True)
        channel.exec_command(shlex.join(command))
        return channel, greeting

    def _ask(self, line: str, seconds: float) -> tuple[paramiko.Channel, str]:
        deadline = time.monotonic() + seconds
        client, received = self._connect(seconds), bytearray()
        channel = None
        try:
            idle = self._idle_channel()
            channel, greeting = (idle, "") if idle else self._start(client, seconds)
            channel.settimeout(seconds)
            with contextlib.suppress(OSError):  # if sudo refused, its words say more
                channel.sendall((greeting + line).encode())
            while not (received.endswith(b"\n") and REPLY.encode() in received and received.rstrip().endswith(b"}")):
                channel.settimeout(max(deadline - time.monotonic(), 0.01))
                if not (chunk := channel.recv(1 << 20)) or (greeting and chunk.startswith(b"Sorry, try again")):
                    channel.close()
                    raise self._died(received.decode(errors="replace") + chunk.decode(errors="replace"))
                received += chunk
        except _FAILURES as error:
            is_late = isinstance(error, TimeoutError)
            if is_late and channel:
                # The connection may be sound, and another of its channels may hold the fleet's lock.
                channel.close()
            else:
                self.close()
            raise Unreachable(f"no answer in {seconds:.0f} s" if is_late else f"connection lost: {error}") from error
        return channel, received.decode(errors="replace")

    def _died(self, output: str) -> HostError:
        last = "".join(output.strip().splitlines()[-1:])[:300]
        if "sudo" in last or "Sorry" in last:
            return HostError(
                f"sudo failed: {last}", "allow sudo, set ansible_become_password, or set ansible_become: false"
            )
        if not last:
            return Unreachable("connection lost")
        return HostError(f"running {self.machine.python} failed: {last}", "hosts need Python 3.9 or newer")

    def _connect(self, seconds: float) -> Any:
        asked = time.monotonic()
        with self._connecting:
            # Callers that queued behind a failed attempt share its result: a dead machine costs one timeout.
            if self._refusal and self._refusal[0] > asked:
                raise self._refusal[1]
            if self._connection is None or not self._connection.is_connected:
                self.close()
                self._route = self._route or route_to(self.machine)
                try:
                    self._connection = self._open(replace(self._route, timeout=min(self._route.timeout, seconds)))
                except HostError as error:
                    self._refusal = time.monotonic(), error
                    raise
            return self._connection.client

    def _open(self, route: SshRoute) -> Any:
        policy = _KnownKeysOnly(route)
        try:
            options = {
                "sock": self._socket(route),
                "key_filename": route.identities,
                "allow_agent": route.use_agent,
                "look_for_keys": False,
                "banner_timeout": route.timeout,
                "auth_timeout": route.timeout,
                "disabled_algorithms": {"keys": policy.unknown_types()},
            }
            config = fabric.Config(lazy=True, overrides={"load_ssh_configs": False})
            connection = fabric.Connection(
                route.hostname, route.user, route.port, config, connect_timeout=route.timeout, connect_kwargs=options
            )
            connection.client.set_missing_host_key_policy(policy)
            try:
                connection.open()
            except BaseException:
                connection.client.close()
                raise
        except _FAILURES as error:
            raise self._explain(route, error) from error
        connection.transport.set_keepalive(5)
        return connection

    def _socket(self, route: SshRoute) -> socket.socket:
        if not route.proxy:
            direct = socket.create_connection((route.hostname, route.port), route.timeout)
            direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if hasattr(socket, "TCP_USER_TIMEOUT"):
                # With the keep-alives, a host that is cut off is noticed long before a call's deadline.
                direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 30_000)
            return direct
        ours, theirs = socket.socketpair()
        with theirs:
            # Its own session, so that Ctrl-C does not cut the way that the clean-up needs.
            self._proxy = subprocess.Popen(
                route.proxy,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        return ours

    def _explain(self, route: SshRoute, error: Exception) -> Unreachable:
        where = f"{route.hostname}:{route.port}"
        if self._proxy:
            self._proxy.kill()
            said = self._proxy.communicate()[1].decode(errors="replace").strip().splitlines()
            self._proxy = None
            if said:
                return Unreachable(f"the jump to {where} failed: {' '.join(said[-2:])}")
        if "host key" in str(error):
            return Unreachable(f"{where} has no host key of a type that known_hosts lists for it")
        if isinstance(error, paramiko.AuthenticationException) or _is_about_keys(error):
            hint = "check ansible_user and the key; a key with a passphrase must be in ssh-agent"
            return Unreachable(f"{where} did not accept a key for {route.user}", hint)
        return Unreachable(f"cannot reach {where}: {getattr(error, 'strerror', None) or error}")


def _is_about_keys(error: Exception) -> bool:
    """After a refusal paramiko tries the file as every other type of key, and reports the last of those errors."""
    return isinstance(error, paramiko.SSHException) and any(word in str(error) for word in ("key", "authentication"))


class _Pool:
    """Each connection costs a socket, a thread and a Python on its host. So those that were idle longest are closed."""

    def __init__(self) -> None:
        self._users: dict[Session, int] = {}
        self._lock = threading.Lock()

    def take(self, session: Session) -> None:
        with self._lock:
            self._users[session] = self._users.pop(session, 0) + 1
            idle = [each for each, users in self._users.items() if not users]
            for each in idle[: max(len(self._users) - MOST_CONNECTIONS, 0)]:
                each.close()
                del self._users[each]

    @contextlib.contextmanager
    def using(self, session: Session) -> Iterator[None]:
        self.take(session)
        try:
            yield
        finally:
            with self._lock:
                self._users[session] -= 1


class Sessions:
    def __init__(self) -> None:
        self._pool = _Pool()
        self._sessions: dict[Machine, Session] = {}

    def __getitem__(self, machine: Machine) -> Session:
        return self._sessions.setdefault(machine, Session(machine, self._pool))

    def __enter__(self) -> "Sessions":
        return self

    def __exit__(self, *_: object) -> None:
        for session in list(self._sessions.values()):
            session.close()
