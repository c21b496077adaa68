"""Loading an Ansible inventory."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.fleet.inventory.doubts import doubts_about
from orchestrator.fleet.inventory.reading import InventoryReader
from orchestrator.fleet.inventory.spans import with_followers
from orchestrator.fleet.model import Inventory, Machine, Router, Worker, nodes_of
from orchestrator.fleet.settings import ROLES, read_settings
from orchestrator.userfiles import shown


def load_inventory(path: Path, limit: str | None = None, stack: str | None = None) -> Inventory:
    """`stack` stands in for dsv4_stack, so that variables may depend on which stack is rolled out."""
    return inventory_from(InventoryReader(path, limit, stack))


def inventory_from(reading: InventoryReader) -> Inventory:
    resolved, path, limit = reading.result(), reading.path, reading.limit
    groups, hosts = resolved["groups"], resolved["hosts"]
    _require_one_shape(path, groups)
    for term in reading.terms:
        if not resolved["matches"][term]:
            raise BadInput(f'--limit: no host or group matches "{term}"', did_you_mean(term, [*hosts, *groups]))
    machines = {host: machine_from(host, variables) for host, variables in hosts.items()}
    workers = with_followers(
        [
            Worker(host, role, machines[host], read_settings(host, hosts[host], role))
            for role in ROLES
            for host in groups.get(role, ())
        ]
    )
    selected = set(resolved["matches"][limit] if limit else hosts)
    spanned = ({node.host for node in worker.nodes} for worker in workers)
    selected = selected.union(*(nodes for nodes in spanned if nodes & selected))
    refuse_clashes(workers)
    stacks = {worker.settings.stack for worker in workers}
    if len(stacks) > 1:
        raise BadInput(f"{shown(path)}: dsv4_stack differs between workers", "set it once, for the group all")
    inventory = Inventory(
        name=path.name if path.is_dir() else path.stem,
        path=path.resolve(),
        workers=tuple(workers),
        routers=tuple(
            Router(host, machines[host], read_settings(host, hosts[host], None)) for host in groups.get("router", ())
        ),
        selected=frozenset(selected),
        canaries=frozenset(groups.get("canary", ())),
        builders=tuple((host, machines[host]) for host in groups.get("builder", ())),
        stack=stacks.pop(),
        doubts=tuple(doubts_about(path, resolved)),
    )
    if reading.stack is None:
        reading.memo.keep([*hosts, *filter(groups.get, groups)], inventory.stack, resolved["stack_is_literal"])
    if not inventory.selected:
        raise BadInput(f'--limit "{limit}" leaves no host')
    return inventory


def _require_one_shape(path: Path, groups: Mapping[str, Sequence[str]]) -> None:
    if groups.get("unified"):
        if other := next((role for role in ("prefill", "decode") if groups.get(role)), None):
            message = f'{shown(path)}: it has both "unified" and "{other}" workers, and a router takes only one kind'
            raise BadInput(message, "give each fleet its own inventory")
        # Taken for a fleet with no router, its workers would be restarted under traffic.
        if "router" not in groups and (near := did_you_mean("router", set(groups) - {"ungrouped"})):
            hint = f'{near.replace("did you mean", "it has")}\nif the fleet has no router, add an empty group "router"'
            raise BadInput(f'{shown(path)}: it has no group "router"', hint)
        return
    for group in ("prefill", "decode", "router"):
        if not groups.get(group):
            near = did_you_mean(group, set(groups) - {group}) or did_you_mean("unified", set(groups) - {"unified"})
            hint = near or "it needs the groups prefill, decode and router; or the group unified"
            raise BadInput(f'{shown(path)}: the group "{group}" has no hosts', hint.replace("did you mean", "it has"))


def machine_from(host: str, variables: Mapping[str, Any]) -> Machine:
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


def refuse_clashes(workers: Sequence[Worker]) -> None:
    seen: dict[tuple[object, ...], Worker] = {}
    for worker in nodes_of(workers):
        machine = (worker.machine.address, worker.machine.port)
        claims = {f"the unit {worker.unit}": machine, f"the address {worker.url}": None}
        if worker.span and worker.followers:
            claims[f"the rendezvous {worker.span.rendezvous} (dsv4_rendezvous)"] = None
        if worker.role == "prefill" and not worker.is_follower:
            claims[f"the bootstrap port {worker.settings.bootstrap_port}"] = machine
        for claim in claims.items():
            other = seen.setdefault(claim, worker)
            if other != worker:
                hint = (
                    "give each its own dsv4_unit, dsv4_port and dsv4_bootstrap_port (dsv4_decode_port sets one role's)"
                )
                raise BadInput(f"inventory: {other.name} and {worker.name} both have {claim[0]}", hint)
