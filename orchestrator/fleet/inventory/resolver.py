"""Print an inventory's groups and resolved variables as JSON. Run as a program: Ansible keeps global state.

`ansible-inventory --list` would leave templates and vault values unresolved.
"""

import functools
import gc
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

_CONNECTION = ("ansible_host", "ansible_port", "ansible_user", "ansible_ssh_", "ansible_private_key_file")
_WANTED = ("dsv4_", "ansible_become", "ansible_python_interpreter", "ansible_connection", *_CONNECTION)
_ROLES = ("prefill", "decode", "unified")
_GROUPS = (*_ROLES, "router", "canary", "builder")
_NUMBER = re.compile(r"(?:&\S+\s+)?([-+]?[\d.:]+)(?!\w)")
_LAYER = re.compile(r"dsv4_(\w+_)?(env|flags|service)")
TYPED = "dsv4ops: a number as typed"


def resolve(source: str, limit: list[str], stack: str | None) -> dict[str, Any]:
    from ansible import constants
    from ansible.cli import CLI
    from ansible.inventory.manager import InventoryManager
    from ansible.parsing.dataloader import DataLoader
    from ansible.plugins.loader import init_plugin_loader
    from ansible.template import Templar
    from ansible.vars.hostvars import HostVars
    from ansible.vars.manager import VariableManager
    from ansible.vars.plugins import get_vars_from_inventory_sources

    init_plugin_loader()
    loader = DataLoader()
    identities = list(constants.DEFAULT_VAULT_IDENTITY_LIST)
    loader.set_vault_secrets(CLI.setup_vault_secrets(loader, vault_ids=identities, auto_prompt=False))
    inventory = InventoryManager(loader=loader, sources=[source])
    manager = VariableManager(loader=loader, inventory=inventory)
    if stack:
        manager.extra_vars["dsv4_stack"] = stack
    HostVars(inventory, manager, loader)
    groups = dict(inventory.get_groups_dict())
    configured = _configured_connection()
    hosts: dict[str, dict[str, Any]] = {}
    is_literal = True

    @functools.cache
    def lines_of(path: str) -> list[str]:
        return str(loader.get_text_file_contents(path)).splitlines() if os.path.isfile(path) else []

    @functools.cache
    def layers_of(group: Any) -> dict[str, Mapping[str, Any]]:
        given = {**group.get_vars(), **get_vars_from_inventory_sources(loader, [source], [group], "task")}
        return {key: value for key, value in given.items() if _LAYER.fullmatch(key) and isinstance(value, Mapping)}

    misspelled: dict[str, None] = {}
    replaced = []
    names = list(dict.fromkeys(name for group in _GROUPS for name in groups.get(group, [])))
    for name in names:  # grows as further nodes are found
        variables = manager.get_vars(host=inventory.get_host(name))
        templar = Templar(loader=loader, variables=variables)
        hosts[name] = dict(configured)
        for key in (key for key in variables if key.startswith(_WANTED)):
            try:
                value = variables[key]
                hosts[name][key] = _plain(templar.template(value) if _has_template(value) else value, lines_of)
            except Exception as error:
                return {"error": f"{name}: {key}: {_cause(error)}"}
        misspelled |= dict.fromkeys(key for key in variables if key[:4].lower() == "dsv4" and key[:5] != "dsv4_")
        for group in inventory.get_host(name).get_groups():
            for key, layer in layers_of(group).items():
                if isinstance(final := hosts[name].get(key) or {}, dict) and (lost := _lost(layer, final)):
                    replaced.append([name, key, group.name, lost])
        for role, node in _further_nodes(name, hosts[name], groups):
            inventory.add_host(node, group=role)  # so that it has that group's variables
            groups[role] = [*groups[role], node]
            names.append(node)
        is_literal &= "{" not in str(variables.get("dsv4_stack"))
    return {
        "groups": groups,
        "hosts": hosts,
        "misspelled": list(misspelled),
        "replaced": replaced,
        "stack_is_literal": is_literal,
        "matches": {term: [host.name for host in inventory.get_hosts(term)] for term in limit},
    }


def _lost(layer: Mapping[str, Any], final: Mapping[str, Any]) -> list[str]:
    def spelled(name: object) -> str:
        return str(name).lstrip("-").replace("_", "-")

    return [
        str(name) for name, value in layer.items() if value is not None and spelled(name) not in map(spelled, final)
    ]


def _further_nodes(leader: str, variables: Mapping[str, Any], groups: Mapping[str, list[str]]) -> list[tuple[str, str]]:
    """(role, host) of those that dsv4_nodes names, and that are in no group of workers."""
    workers = {name for role in _ROLES for name in groups.get(role, [])}
    found = []
    for role in (role for role in _ROLES if leader in groups.get(role, [])):
        nodes = variables.get(f"dsv4_{role}_nodes") or variables.get("dsv4_nodes")
        listed = map(str, nodes if isinstance(nodes, list) else [nodes] if nodes else [])
        found += [(role, node) for node in dict.fromkeys(listed) if node in groups["all"] and node not in workers]
    return found


def _has_template(value: Any) -> bool:
    """True unless it plainly has none: Ansible is slow to find that out."""
    if isinstance(value, dict | list):
        return any(map(_has_template, [*value, *value.values()] if isinstance(value, dict) else value))
    return "{" in value or "#jinja2" in value if isinstance(value, str) else not isinstance(value, int | float | None)


def _configured_connection() -> dict[str, Any]:
    """What ansible.cfg and ANSIBLE_* variables say about logging in. An inventory's own variables win."""
    from ansible import constants
    from ansible.plugins.loader import connection_loader

    connection_loader.get("ssh", class_only=True)
    options = {"remote_user": "user", "private_key_file": "private_key_file", "port": "port"}
    found = {}
    for option in (*options, "ssh_args", "ssh_common_args", "ssh_extra_args"):
        value, origin = constants.config.get_config_value_and_origin(
            option, plugin_type="connection", plugin_name="ssh"
        )
        if origin != "default":
            found[f"ansible_{options.get(option, option)}"] = _plain(value)
    return found


def _plain(value: Any, lines_of: Callable[[str], list[str]] = lambda path: []) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each, lines_of) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, lines_of) for each in value]
    if isinstance(value, int | float) and (text := _as_typed(value, lines_of)):
        return {TYPED: [value, text]}
    return value if isinstance(value, int | float | None) else str(value)


def _as_typed(number: float, lines_of: Callable[[str], list[str]]) -> str | None:
    """Its text in the file, if that is not how it prints: YAML makes 1.1 of 1.10, 8 of 010 and 750 of 12:30."""
    import yaml
    from ansible._internal._datatag._tags import Origin

    origin = Origin.get_tag(number)
    if not (origin and origin.path and origin.line_num and origin.col_num):
        return None
    line = "".join(lines_of(origin.path)[origin.line_num - 1 : origin.line_num])
    typed = _NUMBER.match(line, origin.col_num - 1)
    return typed[1] if typed and typed[1] != str(number) and yaml.safe_load(typed[1]) == number else None


def _cause(error: BaseException) -> str:
    """The first line only: Ansible goes on to quote the file, which may hold keys."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


if __name__ == "__main__":
    gc.disable()  # it lives for a second, a fifth of which would go to looking for garbage
    try:
        result = resolve(**json.load(sys.stdin))
    except Exception as failure:
        result = {"error": _cause(failure)}
    print("\n" + json.dumps(result))
