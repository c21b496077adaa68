"""Print an inventory's groups and resolved variables as JSON. Run as a program: Ansible keeps global state.

`ansible-inventory --list` would leave templates and vault values unresolved.
"""

import json
import sys
from collections.abc import Mapping
from typing import Any

_CONNECTION = ("ansible_host", "ansible_port", "ansible_user", "ansible_ssh_", "ansible_private_key_file")
_WANTED = ("dsv4_", "ansible_become", "ansible_python_interpreter", "ansible_connection", *_CONNECTION)
_GROUPS = ("prefill", "decode", "router", "canary", "builder")


def resolve(source: str, limit: list[str], stack: str | None) -> dict[str, Any]:
    from ansible import constants
    from ansible.cli import CLI
    from ansible.inventory.manager import InventoryManager
    from ansible.parsing.dataloader import DataLoader
    from ansible.plugins.loader import init_plugin_loader
    from ansible.template import Templar
    from ansible.vars.hostvars import HostVars
    from ansible.vars.manager import VariableManager

    init_plugin_loader()
    loader = DataLoader()
    identities = list(constants.DEFAULT_VAULT_IDENTITY_LIST)
    loader.set_vault_secrets(CLI.setup_vault_secrets(loader, vault_ids=identities, auto_prompt=False))
    inventory = InventoryManager(loader=loader, sources=[source])
    manager = VariableManager(loader=loader, inventory=inventory)
    if stack:
        manager.extra_vars["dsv4_stack"] = stack
    HostVars(inventory, manager, loader)
    groups = inventory.get_groups_dict()
    configured = _configured_connection()
    hosts: dict[str, dict[str, Any]] = {}
    for name in dict.fromkeys(name for group in _GROUPS for name in groups.get(group, [])):
        variables = manager.get_vars(host=inventory.get_host(name))
        templar = Templar(loader=loader, variables=variables)
        hosts[name] = dict(configured)
        for key in (key for key in variables if key.startswith(_WANTED)):
            try:
                hosts[name][key] = _plain(templar.template(variables[key]))
            except Exception as error:
                return {"error": f"{name}: {key}: {_cause(error)}"}
    return {
        "groups": groups,
        "hosts": hosts,
        "matches": {term: [host.name for host in inventory.get_hosts(term)] for term in limit},
    }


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


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value if isinstance(value, int | float | None) else str(value)


def _cause(error: BaseException) -> str:
    """The first line only: Ansible goes on to quote the file, which may hold keys."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


if __name__ == "__main__":
    try:
        result = resolve(**json.load(sys.stdin))
    except Exception as failure:
        result = {"error": _cause(failure)}
    print("\n" + json.dumps(result))
