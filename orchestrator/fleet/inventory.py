"""Loading an Ansible inventory."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.fleet.environment import ansible_environment
from orchestrator.fleet.model import Inventory, Machine, Router, Worker
from orchestrator.fleet.outline import Memo
from orchestrator.fleet.resolver import TYPED
from orchestrator.fleet.settings import ROLES, read_settings
from orchestrator.userfiles import check_yaml, shown


def load_inventory(path: Path, limit: str | None = None, stack: str | None = None) -> Inventory:
    """`stack` stands in for dsv4_stack, so that variables may depend on which stack is rolled out."""
    if path.is_file() and path.suffix in (".YML", ".YAML", ".JSON"):
        raise BadInput(
            f"{shown(path)}: Ansible knows this format only by the ending {path.suffix.lower()}", "rename it"
        )
    folder = path if path.is_dir() else path.parent
    candidates = [*folder.glob("*_vars/*"), *folder.glob("*_vars/*/*"), *(path.glob("*") if path.is_dir() else [path])]
    for file in candidates:
        if file.suffix in (".yml", ".yaml") and file.is_file():
            check_yaml(file)
    if limit is not None and not limit.strip():
        raise BadInput("--limit is empty", "leave it out to take every host")
    terms = [term.strip().lstrip("!&") for term in re.split(r",|:(?![^\[]*\])", limit or "") if term.strip()]
    memo = Memo(path)
    resolved = _resolve(path, [*terms, *filter(None, [limit])], stack)
    groups, hosts = resolved["groups"], resolved["hosts"]
    for group in (*ROLES, "router"):
        if not groups.get(group):
            hint = did_you_mean(group, set(groups) - {group}) or "it needs the groups prefill, decode and router"
            raise BadInput(f'{shown(path)}: the group "{group}" has no hosts', hint.replace("did you mean", "it has"))
    for term in terms:
        if not resolved["matches"][term]:
            raise BadInput(f'--limit: no host or group matches "{term}"', did_you_mean(term, [*hosts, *groups]))
    machines = {host: _machine(host, variables) for host, variables in hosts.items()}
    workers = [
        Worker(host, role, machines[host], read_settings(host, hosts[host], role))
        for role in ROLES
        for host in groups[role]
    ]
    _refuse_clashes(workers)
    stacks = {worker.settings.stack for worker in workers}
    if len(stacks) > 1:
        raise BadInput(f"{shown(path)}: dsv4_stack differs between workers", "set it once, for the group all")
    inventory = Inventory(
        name=path.name if path.is_dir() else path.stem,
        path=path.resolve(),
        workers=tuple(workers),
        routers=tuple(
            Router(host, machines[host], read_settings(host, hosts[host], None)) for host in groups["router"]
        ),
        selected=frozenset(resolved["matches"][limit] if limit else hosts),
        canaries=frozenset(groups.get("canary", ())),
        builders=tuple((host, machines[host]) for host in groups.get("builder", ())),
        stack=stacks.pop(),
    )
    if stack is None:
        memo.keep([*hosts, *filter(groups.get, groups)], inventory.stack, resolved["stack_is_literal"])
    if not inventory.selected:
        raise BadInput(f'--limit "{limit}" leaves no host')
    return inventory


def _resolve(path: Path, limit: Sequence[str], stack: str | None) -> dict[str, Any]:
    result = subprocess.run(
        [sys.executable, "-P", str(Path(__file__).with_name("resolver.py"))],
        input=json.dumps({"source": str(path), "limit": limit, "stack": stack}),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        # A dynamic inventory or a lookup may need the operator's cloud credentials.
        env={**os.environ, **ansible_environment()},
    )
    try:
        resolved: dict[str, Any] = json.loads(result.stdout.splitlines()[-1], object_hook=_typed)
    except (IndexError, ValueError):
        resolved = {"error": "".join(result.stderr.strip().splitlines()[-1:])}
    if "error" in resolved:
        details = re.findall(r"(?m)^\[WARNING\]: (Failed to parse.*)", result.stderr)
        relevant = [line for line in details if f"'{'yaml' if 'y' in path.suffix else 'ini'}'" in line] or details
        vault = "name a password file in ANSIBLE_VAULT_PASSWORD_FILE" if "ecrypt" in resolved["error"] else None
        raise BadInput(f"{shown(path)}: {resolved['error']}", vault or "".join(relevant[-1:]) or None)
    return resolved


def _typed(mapping: dict[str, Any]) -> Any:
    """A number that is still a number, in JSON too, but whose text is what the operator typed."""
    if TYPED not in mapping:
        return mapping
    number, text = mapping[TYPED]
    return type("Typed", (type(number),), {"__str__": lambda self: text})(number)


def _machine(host: str, variables: Mapping[str, Any]) -> Machine:
    def first(*names: str) -> Any:
        return next(
            (variables[f"ansible_{name}"] for name in names if variables.get(f"ansible_{name}") is not None), None
        )

    if first("connection") not in (None, "ssh", "smart", "ansible.builtin.ssh"):
        raise BadInput(f'inventory: {host}: ansible_connection is "{first("connection")}"', "dsv4ops needs ssh")
    address, port, become = str(first("host", "ssh_host") or host), first("ssh_port", "port"), first("become")
    if not re.fullmatch(r"\w[\w.:%-]*|::[\w:.]*", address):
        raise BadInput(f'inventory: {host}: "{address}" is not a host name or an address')
    try:
        arguments = [
            word for name in ("args", "common_args", "extra_args") for word in shlex.split(first(f"ssh_{name}") or "")
        ]
        port = port and int(port)
    except ValueError as error:
        raise BadInput(f"inventory: {host}: ansible_port or ansible_ssh_*_args: {error}") from error
    python = first("python_interpreter") or "auto"
    return Machine(
        address=address,
        port=port,
        user=first("ssh_user", "user"),
        key_file=first("ssh_private_key_file", "private_key_file"),
        ssh_arguments=tuple(arguments),
        python="python3" if python.startswith("auto") else python,
        become=None if become is None else str(become).lower() in ("true", "yes", "on", "1"),
        become_password=first("become_password", "become_pass"),
    )


def _refuse_clashes(workers: Sequence[Worker]) -> None:
    seen: dict[tuple[object, ...], Worker] = {}
    for worker in workers:
        machine = (worker.machine.address, worker.machine.port)
        claims = {f"the unit {worker.unit}": machine, f"the address {worker.url}": None}
        if worker.role == "prefill":
            claims[f"the bootstrap port {worker.settings.bootstrap_port}"] = machine
        for claim in claims.items():
            other = seen.setdefault(claim, worker)
            if other != worker:
                hint = (
                    "give each its own dsv4_unit, dsv4_port and dsv4_bootstrap_port (dsv4_decode_port sets one role's)"
                )
                raise BadInput(f"inventory: {other.name} and {worker.name} both have {claim[0]}", hint)
