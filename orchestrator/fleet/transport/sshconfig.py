"""What OpenSSH, and so Ansible, would do to reach a machine. Fabric's own reading of ssh_config differs."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass

from orchestrator.errors import HostError, Unreachable
from orchestrator.fleet.model import Machine

STRICT = ("-o", "StrictHostKeyChecking=yes", "-o", "BatchMode=yes")


@dataclass(frozen=True)
class SshRoute:
    hostname: str
    port: int
    user: str
    identities: list[str]
    use_agent: bool
    known_as: str
    known_hosts: list[str]
    proxy: list[str] | None
    timeout: float


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=120
        )
    except subprocess.TimeoutExpired:
        raise Unreachable(f"{command[0]} did not end in 120 s", "is a Match exec in your ssh config waiting?") from None


def route_to(machine: Machine) -> SshRoute:
    given = {"-p": machine.port, "-l": machine.user, "-i": machine.key_file and os.path.expanduser(machine.key_file)}
    options = [str(word) for option, value in given.items() if value for word in (option, value)]
    result = _run("ssh", "-G", *options, *machine.ssh_arguments, "--", machine.address)
    if result.returncode:
        raise HostError(f"ssh cannot read its configuration: {' '.join(result.stderr.split())[:300]}")
    config: dict[str, list[str]] = {}
    for key, _, value in (line.partition(" ") for line in result.stdout.splitlines()):
        config.setdefault(key, []).append(value)
    one = {key: values[0] for key, values in config.items() if values[0] != "none"}
    hostname, port = one["hostname"], int(one["port"])
    tokens = {"%": "%", "h": hostname, "p": str(port), "r": one["user"], "n": machine.address, "d": "~"}

    def expand(text: str) -> str:
        return os.path.expanduser(re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text))

    proxy = None
    if "proxycommand" in one:
        proxy = ["sh", "-c", f"exec {expand(one['proxycommand'])}"]
    elif "proxyjump" in one:
        *earlier, last = one["proxyjump"].split(",")
        files = re.findall(r"(?:^| )-F ?('[^']*'|\S+)", shlex.join(machine.ssh_arguments))
        proxy = ["ssh", *(word for file in files for word in ("-F", shlex.split(file)[0])), *STRICT]
        proxy += ["-J", ",".join(earlier)] if earlier else []
        proxy += ["-W", f"[{hostname}]:{port}", f"ssh://{last}"]
    known_hosts = f"{one.get('userknownhostsfile', '')} {one.get('globalknownhostsfile', '')}".split()
    return SshRoute(
        hostname=hostname,
        port=port,
        user=one["user"],
        identities=[path for path in map(expand, config.get("identityfile", [])) if os.path.isfile(path)],
        use_agent="SSH_AUTH_SOCK" in os.environ,
        known_as=one.get("hostkeyalias") or (hostname if port == 22 else f"[{hostname}]:{port}"),
        known_hosts=[path for path in map(expand, known_hosts) if os.path.isfile(path)],
        proxy=proxy,
        timeout=float(one.get("connecttimeout", 15)),
    )


def known_keys(route: SshRoute) -> list[tuple[str, str]]:
    """(type, base64) of each key trusted for the host. ssh-keygen understands hashed names and wildcards."""
    found = [_run("ssh-keygen", "-F", route.known_as, "-f", file).stdout for file in route.known_hosts]
    rows = [line.split() for text in found for line in text.splitlines() if line.strip() and line[0] != "#"]
    revoked = {row[3] for row in rows if row[0] == "@revoked"}
    keys = [(row[1], row[2]) for row in rows if not row[0].startswith("@") and row[2] not in revoked]
    if not keys:
        trusts_authority = any(row[0] == "@cert-authority" for row in rows)
        why = "host certificates are not supported" if trusts_authority else "it is not in known_hosts"
        raise HostError(
            f"its host key cannot be verified: {why}",
            f"check the key of {route.known_as} by another way, then add it to known_hosts",
        )
    return keys
