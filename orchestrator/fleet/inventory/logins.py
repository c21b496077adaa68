"""Hosts as they are named on the command line: USER@HOST, or USER@HOST:PORT."""

import json
import re
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.errors import BadInput
from orchestrator.fleet.inventory.load import machine_from
from orchestrator.fleet.inventory.reading import InventoryReader
from orchestrator.fleet.model import Machine

_TARGET = re.compile(
    r"(?:(?P<user>\w[\w.-]*)@)?(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[\da-fA-F:.]+)\])(?::(?P<port>\d{1,5}))?"
)


@dataclass(frozen=True)
class Login:
    host: str
    """Its name in the inventory."""
    variables: dict[str, Any] = field(compare=False)
    machine: Machine


def logins(targets: Sequence[str], ssh_config: Path | None) -> list[Login]:
    if ssh_config and not ssh_config.is_file():
        raise BadInput(f"--ssh-config: {ssh_config} does not exist")
    shared = {"ansible_ssh_common_args": shlex.join(["-F", str(ssh_config.resolve())])} if ssh_config else {}
    hosts = {name: {**variables, **shared} for name, variables in map(_parse, targets)}
    # Through Ansible, so that ansible.cfg counts now just as it will once there is an inventory.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hosts.json")
        path.write_text(json.dumps({"unified": {"hosts": hosts}}))
        resolved = InventoryReader(path, None, None).result()["hosts"]
    return [Login(name, variables, machine_from(name, resolved[name])) for name, variables in hosts.items()]


def _parse(target: str) -> tuple[str, dict[str, Any]]:
    match = _TARGET.fullmatch(target)
    if match is None:
        raise BadInput(
            f'"{target}" is not a host', "write USER@HOST, USER@HOST:PORT or USER@[IPV6]; an inventory takes -i"
        )
    address, port = match["host"] or match["ipv6"], match["port"] and int(match["port"])
    name = "-".join(filter(None, [re.sub(":+", "-", address).strip("-"), match["port"]]))
    variables = {
        "ansible_host": address if address != name else None,
        "ansible_user": match["user"],
        "ansible_port": port,
    }
    return name, {key: value for key, value in variables.items() if value}
