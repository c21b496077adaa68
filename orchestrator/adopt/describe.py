"""Describing a hand-run fleet as inventory variables. What most workers have is declared; the rest is left as drift."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet.model import Machine, Worker
from orchestrator.fleet.settings import OWN_FLAGS, ROLES, Role, Settings
from orchestrator.observe.observation import FleetObservation, RouterObservation, WorkerObservation
from orchestrator.observe.values import plain
from orchestrator.remote.masking import MASKED, PLACEHOLDER, mask
from orchestrator.remote.sglang.launch import LaunchContext
from orchestrator.wording import some

Key = tuple[str, str | None]
"""A setting, and a name within it if it is a mapping."""

OWN_ADDRESS = "{{ dsv4_address | default(ansible_host | default(inventory_hostname)) }}"
_ADDRESS = "\0address"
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
)
_UNSET = {"port": 30000, "bind": _ADDRESS, "launch_prefix": [], "before_start": [], "working_folder": "/"}
"""What a host must be given, to go without what the others of its role have."""
_CARRIED_DIRECTIVES = (
    "Limit",
    "CPU",
    "NUMA",
    "Memory",
    "Tasks",
    "OOM",
    "Nice",
    "Group",
    "Supplementary",
    "LogRate",
    "UMask",
)
_PER_ROLE = ("env", "flags", "service", "python", "user", "model_path", *_UNSET)
_SCOPES = ("", *(f"{role}_" for role in ROLES))
MAPPINGS = tuple(f"dsv4_{scope}{name}" for scope in _SCOPES for name in ("env", "flags", "service"))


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
    observation: FleetObservation, roles: Sequence[Role], own_names: Mapping[Worker, Sequence[str]]
) -> FleetDescription:
    """`own_names` are the addresses and names of each worker's host."""
    values = [(observed, _read(observed)) for observed in observation.workers]
    found = FleetDescription()
    for key in sorted({key for _, each in values for key in each}, key=lambda key: (key[0], key[1] or "")):
        by_worker = [(observed, each.get(key)) for observed, each in values]
        if _is_an_identity(by_worker, own_names):
            for observed, value in by_worker:
                if value is not None:
                    _set_for_host(found, observed.worker, key, value)
        else:
            _place(found, roles, key, by_worker)
    for observed in observation.workers:
        settings, launch, unit = observed.worker.settings, observed.facts.launch, observed.facts.unit
        for name, secret in (("api_key", settings.api_key), ("admin_api_key", settings.admin_api_key)):
            if (
                secret
                and launch
                and name in launch.flags
                and launch.flags[name].values == [mask(name, secret, observed.salt)]
            ):
                found.kept.add(f"dsv4_{name}")
        if hooks := [key for key in (unit.service if unit else ()) if key.startswith("Exec") and key != "ExecStart"]:
            found.notes.append(
                f"{observed.worker.name}: {some(hooks)} is not adopted; put it in dsv4_service if it matters"
            )
        found.notes += _uncarried(observed)
    found.notes = list(dict.fromkeys(found.notes))
    routers = {observed.router.host: _router(observed) for observed in observation.routers}
    for host, variables in routers.items():
        is_local = any(other != variables for other in routers.values()) or _OUTWARD.search(str(variables))
        (found.by_host.setdefault(host, {}) if is_local and variables else found.shared).update(variables)
    return found


def _uncarried(observed: WorkerObservation) -> Iterator[str]:
    host, around = (
        observed.worker.host,
        observed.facts.launch.surroundings if observed.facts.launch else LaunchContext(),
    )
    for line in around.uncarried:
        yield f"{host}: not carried over: {line}"
    if around.folder_holds_sglang:
        yield f"{host}: not carried over: the working folder {around.folder}, whose sglang/ would hide a release"


def _is_an_identity(values: Sequence[tuple[WorkerObservation, Any]], own_names: Mapping[Worker, Sequence[str]]) -> bool:
    """Whether a value names the host that has it. One that several machines have names a service on one of them."""
    machines: dict[str, set[Machine]] = {}
    for observed, value in values:
        machines.setdefault(json.dumps(value), set()).add(observed.worker.machine)
    if len(machines) == 1 and len(*machines.values()) > 1:
        return False
    return any(_names_in(json.dumps(value)) & {*own_names[observed.worker]} for observed, value in values)


def _names_in(text: str) -> set[str]:
    """Whatever in it could be an address or a host's name."""
    words = re.findall(r"[\w.-]+", text) + re.findall(r"[\da-f]*:[\da-f]*:[\da-f:]+", text)
    return {*words, *(word.partition(".")[0] for word in words)}


def _read(observed: WorkerObservation) -> dict[Key, Any]:
    facts, worker = observed.facts, observed.worker
    launch, process = facts.launch, facts.process
    if launch is None or process is None:
        reason = observed.why_missing("location", "launch")
        raise CannotTell(f"{worker.name}: {reason}", "set dsv4_unit if its unit has another name, or use --limit")
    if process.release:
        raise BadInput(f"{worker.name} already runs a dsv4ops release", "adopt is for hand-run workers; use --limit")

    def value(text: str) -> str:
        is_login_address = text == worker.address == worker.machine.address
        return _ADDRESS if is_login_address else PLACEHOLDER if MASKED.search(text) else text

    found: dict[Key, Any] = {
        ("python", None): process.python,
        ("user", None): process.user,
        ("bind", None): "127.0.0.1",
    }
    for name, text in observed.given_env.items():
        found["env", name] = value(text)
    for dest, flag in launch.flags.items():
        texts = [value(text) for text in flag.values]
        if (setting := OWN_FLAGS.get(flag.name[2:])) and texts:
            found[setting, None] = int(texts[0]) if setting.endswith("port") else texts[0]
        elif dest not in ("disaggregation_mode", "config"):
            found["flags", flag.name[2:]] = True if not texts else texts[0] if len(texts) == 1 else texts
    for key, directive in facts.unit.service.items() if facts.unit else ():
        if key.startswith(_CARRIED_DIRECTIVES):
            found["service", key] = directive.value
    around = launch.surroundings
    found |= {("service", key): text for key, text in around.directives.items()}
    for name, words in (("launch_prefix", around.prefix), ("before_start", around.before_start)):
        if words:
            found[name, None] = [PLACEHOLDER if MASKED.search(word) else word for word in words]
    if around.folder != "/" and not around.folder_holds_sglang:
        found["working_folder", None] = around.folder
    for gpu in (facts.gpus or [])[:1]:
        found.update(
            {
                ("gpu_model", None): gpu.name,
                ("gpu_compute_cap", None): gpu.compute_cap,
                ("gpu_driver", None): gpu.driver,
            }
        )
    found.update({("sampling", name): number for name, number in (facts.model.sampling if facts.model else {}).items()})
    if facts.location and facts.location.plugins:
        found["plugins", None] = sorted(facts.location.plugins)
    if found["bind", None] in (_ADDRESS, worker.address):
        del found["bind", None]
    for name in ("port", "bootstrap_port"):
        if found.get((name, None)) == Settings.model_fields[name].default:
            del found[name, None]
    return found


def _place(
    found: FleetDescription, roles: Sequence[Role], key: Key, values: Sequence[tuple[WorkerObservation, Any]]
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
    if key in _LOCAL:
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
        variables[f"dsv4_{worker.role}_{setting}"] = _written(value or _UNSET[setting])
    elif setting != "bootstrap_port":
        variables[f"dsv4_{setting}"] = _written(value)
    elif worker.role == "prefill":
        variables["dsv4_bootstrap_port"] = value or 8998


def _written(value: Any) -> Any:
    return (
        Template(OWN_ADDRESS)
        if value == _ADDRESS
        else [_written(each) for each in value]
        if isinstance(value, list)
        else value
    )


def _set(variables: dict[str, Any], variable: str, name: str | None, value: Any) -> None:
    if value is not None and name is None:
        variables[variable] = _written(value)
    elif value is not None:
        variables.setdefault(variable, {})[name] = _written(value)


def _router(observed: RouterObservation) -> Mapping[str, Any]:
    facts, settings = observed.facts, observed.router.settings
    own = ("--prefill", "--decode", "--worker-urls", "--pd-disaggregation", "--port", "--api-key")
    flags = {
        name[2:]: True if not values else plain(values[0]) if len(values) == 1 else list(map(plain, values))
        for name, values in facts.flags.items()
        if name not in own and (name, values) != ("--host", [observed.router.address])
    }
    # With no unit to read, where it listens is all that is known.
    flags = flags if facts.flags else {name[2:]: values[0] for name, values in settings.router_flags.items() if values}
    port = facts.flags.get("--port", [""])[0]
    variables = {
        "dsv4_router_flags": flags,
        "dsv4_router_python": facts.python if facts.python and facts.python.startswith("/") else None,
        "dsv4_router_port": int(port) if port.isdigit() and int(port) != settings.router_port else None,
        "dsv4_router_api_key": PLACEHOLDER if "--api-key" in facts.flags and not settings.router_api_key else None,
    }
    return {name: value for name, value in variables.items() if value}
