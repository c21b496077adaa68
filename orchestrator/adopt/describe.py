"""Describing a hand-run fleet as inventory variables. What most workers have is declared; the rest is left as drift."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.adopt.live_settings import ADDRESS, Key, of_router, of_worker, uncarried
from orchestrator.fleet.model import Machine, Worker
from orchestrator.fleet.settings import ROLES, Role
from orchestrator.observe.observation import FleetObservation, WorkerObservation
from orchestrator.remote import defaults
from orchestrator.remote.masking import mask
from orchestrator.wording import some

OWN_ADDRESS = "{{ dsv4_address | default(ansible_host | default(inventory_hostname)) }}"
_NAMES_ITS_HOST = re.compile(r"HOST_?(IP|NAME)|BIND_ADDR|LOCAL_(IP|ADDR|HOST)|^bind$")
_NOT_OUTWARD = ("127.0.0.1", "localhost", "0.0.0.0", "::", "::1")
_OUTWARD = re.compile(r"(?<![\d.])(?!127\.|0\.)(\d+\.){3}\d+")
# These differ between workers by design.
_LOCAL = (
    *(("env", name) for name in ("CUDA_VISIBLE_DEVICES", "NCCL_IB_HCA", "NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME")),
    *(
        ("flags", name)
        for name in ("base-gpu-id", "nccl-port", "dist-init-addr", "disaggregation-ib-device", "numa-node")
    ),
    *(("service", name) for name in ("CPUAffinity", "NUMAMask")),
    *((name, None) for name in ("port", "bootstrap_port", "bind", "launch_prefix", "before_start", "working_folder")),
    ("container_args", None),
)
_UNSET = {
    "port": defaults.PORT,
    "bind": ADDRESS,
    "launch_prefix": [],
    "before_start": [],
    "working_folder": "/",
    "container_args": [],
}
"""What a host must be given, to go without what the others of its role have."""
_PER_ROLE = ("env", "flags", "service", "python", "user", "model_path", "image", "container_engine", *_UNSET)
_SCOPES = ("", *(f"{role}_" for role in ROLES))
_REPLACED_WHOLE = (
    "env",
    "flags",
    "service",
    "launch_prefix",
    "before_start",
    "working_folder",
    "image",
    "container_args",
)
REPLACED = tuple(f"dsv4_{scope}{name}" for scope in _SCOPES for name in _REPLACED_WHOLE)
"""What a host no longer has must not stay declared, so these go unless they are found again."""
REPLACED_FOR_A_HOST = tuple(f"dsv4_host_{role}_{name}" for role in ROLES for name in ("env", "flags", "service"))


class Template(str):
    """Text that Ansible is meant to evaluate, unlike anything that was read from a host."""


@dataclass
class FleetDescription:
    shared: dict[str, Any] = field(default_factory=dict)
    by_host: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    kept: set[str] = field(default_factory=set)
    """Variables that already hold the right secret, and must not be replaced by a placeholder."""


def describe(
    observation: FleetObservation,
    roles: Sequence[Role],
    own_names: Mapping[Worker, Sequence[str]],
    image_names: Mapping[str, str] | None = None,
) -> FleetDescription:
    """`own_names` are the addresses and names of each node's host. `image_names` has the stack's tag, by pin."""
    values = [(observed, of_worker(observed, image_names or {})) for observed in observation.nodes]
    found = FleetDescription()
    for key in sorted({key for _, each in values for key in each}, key=lambda key: (key[0], key[1] or "")):
        by_worker = [(observed, each.get(key)) for observed, each in values]
        if key[0] != "image" and _is_an_identity(key, by_worker, own_names):
            for observed, value in by_worker:
                if value is not None:
                    _set_for_host(found, observed.worker, key, value)
        else:
            # With no router, servers need not be replicas of each other.
            is_local = key in _LOCAL or (observation.is_direct and key[0] != "sampling")
            _place(found, roles, key, by_worker, is_local)
    for observed in observation.nodes:
        settings, launch, unit = observed.worker.settings, observed.facts.launch, observed.facts.unit
        for name, secret in (("api_key", settings.api_key), ("admin_api_key", settings.admin_api_key)):
            if (
                secret
                and launch
                and name in launch.flags
                and launch.flags[name].values == [mask(name, secret, observed.salt)]
            ):
                found.kept.add(f"dsv4_{name}")
        directives = unit.service if unit and not observed.facts.container else ()
        if hooks := [key for key in directives if key.startswith("Exec") and key != "ExecStart"]:
            found.notes.append(
                f"{observed.worker.name}: {some(hooks)} is not adopted; put it in dsv4_service if it matters"
            )
        found.notes += uncarried(observed)
    found.notes = list(dict.fromkeys(found.notes))
    for each in observation.routers:
        found.notes += [f"{each.router.host}: the router's flags may be incomplete: {why}" for why in each.facts.unread]
    routers = {observed.router.host: of_router(observed) for observed in observation.routers}
    for host, variables in routers.items():
        is_local = any(other != variables for other in routers.values()) or bool(_OUTWARD.search(str(variables)))
        (found.by_host.setdefault(host, {}) if is_local and variables else found.shared).update(variables)
    return found


def _is_an_identity(
    key: Key, values: Sequence[tuple[WorkerObservation, Any]], own_names: Mapping[Worker, Sequence[str]]
) -> bool:
    """Whether a value names the host that has it. One that several machines have names a service on one of them."""
    machines: dict[str, set[Machine]] = {}
    for observed, value in values:
        machines.setdefault(json.dumps(value), set()).add(observed.worker.machine)
    if len(machines) == 1 and len(*machines.values()) > 1:
        return False
    # An elastic address, or an alias in /etc/hosts, is a host's own though none of its interfaces has it.
    outward = [value for _, value in values if isinstance(value, str) and value not in (ADDRESS, *_NOT_OUTWARD)]
    if outward and (
        _NAMES_ITS_HOST.search(key[1] or key[0]) or (len(machines) > 1 and all(map(_OUTWARD.search, outward)))
    ):
        return True
    return any(_names_in(json.dumps(value)) & {*own_names[observed.worker]} for observed, value in values)


def _names_in(text: str) -> set[str]:
    """Whatever in it could be an address or a host's name."""
    words = re.findall(r"[\w.-]+", text) + re.findall(r"[\da-f]*:[\da-f]*:[\da-f:]+", text)
    return {*words, *(word.partition(".")[0] for word in words)}


def _place(
    found: FleetDescription,
    roles: Sequence[Role],
    key: Key,
    values: Sequence[tuple[WorkerObservation, Any]],
    is_local: bool,
) -> None:
    setting, name = key
    overall = Counter(json.dumps(value) for _, value in values)

    def usual(among: Sequence[tuple[WorkerObservation, Any]]) -> Any:
        counts = Counter(json.dumps(value) for _, value in among) or overall
        return json.loads(max(counts, key=lambda text: (counts[text], overall[text], text == "null")))

    by_role = {role: usual([entry for entry in values if entry[0].worker.role == role]) for role in roles}
    if setting == "bootstrap_port":
        by_role = dict.fromkeys(roles, by_role[roles[0]])
    elif setting not in _PER_ROLE:
        by_role = dict.fromkeys(roles, usual(values))
    if by_role[roles[0]] == by_role[roles[-1]]:
        _set(found.shared, f"dsv4_{setting}", name, by_role[roles[0]])
    else:
        for role, value in by_role.items():
            _set(found.shared, f"dsv4_{role}_{setting}", name, value)
    odd = [(observed.worker, value) for observed, value in values if value != by_role[observed.worker.role]]
    if is_local:
        for worker, value in odd:
            _set_for_host(found, worker, key, value)
    elif odd:
        subject = f"--{name}" if setting == "flags" else name or setting
        found.notes.append(
            f"the hosts disagree on {subject}; the audit will show {some([each.name for each, _ in odd])}"
        )


def _set_for_host(found: FleetDescription, worker: Worker, key: Key, value: Any) -> None:
    setting, name = key
    variables = found.by_host.setdefault(worker.host, {})
    if name:
        variables.setdefault(f"dsv4_host_{worker.role}_{setting}", {})[name] = _written(value)
    elif setting in _PER_ROLE:
        variables[f"dsv4_{worker.role}_{setting}"] = _written(value or _UNSET.get(setting))
    elif setting != "bootstrap_port":
        variables[f"dsv4_{setting}"] = _written(value)
    elif worker.role == "prefill":
        variables["dsv4_bootstrap_port"] = value or defaults.BOOTSTRAP_PORT


def _written(value: Any) -> Any:
    if isinstance(value, list):
        return [_written(each) for each in value]
    return Template(OWN_ADDRESS) if value == ADDRESS else value


def _set(variables: dict[str, Any], variable: str, name: str | None, value: Any) -> None:
    if value is not None and name is None:
        variables[variable] = _written(value)
    elif value is not None:
        variables.setdefault(variable, {})[name] = _written(value)
