"""What a router has now that a new unit would lack or change. It is worked out on the host, where the secrets are."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from orchestrator.remote import defaults
from orchestrator.remote.files import has_text, read_text
from orchestrator.remote.process import table
from orchestrator.remote.process.flags import Flag, split_flags
from orchestrator.remote.process.sockets import listeners
from orchestrator.remote.process.start import Start
from orchestrator.remote.process.unitstart import PLAIN_TYPES, read_start
from orchestrator.remote.routers import earlier, sglang_router
from orchestrator.remote.routers.diffs import FileChange, conceal, file_change, secrets_in, secrets_of, spellings
from orchestrator.remote.routers.start import ROUTER
from orchestrator.remote.systemd import units, unitsyntax

KEY_VARIABLE = "ROUTER_API_KEY"
SettingKind = Literal["flag", "worker", "variable", "directive", "user", "python"]
_Settings = dict[tuple[SettingKind, str], list[str]]

_METRICS_PORT = "29000"
_BOOTSTRAP_PORT = str(defaults.BOOTSTRAP_PORT)
_COMPARED_APART = ("ExecStart", "Environment", "EnvironmentFile", "User", "Unit.Description")
_UNIT_NAMES = re.compile(r"Install\..*|Unit\.(After|Before|Wants|Requires|Requisite|BindsTo|PartOf|Conflicts|On\w+)")
_ADDS_UP = re.compile(
    rf"{_UNIT_NAMES.pattern}|Exec.*|Unit\.(Condition.*|Assert.*|Documentation|RequiresMountsFor)"
    r"|.*(Paths|Groups|Credential|Environment|Allow|Deny|Filter|Capabilities|BoundingSet|Families|Affinity|ExitStatus)"
    r"|(Runtime|State|Cache|Logs|Configuration)Directory"
)
"""Directives that a drop-in adds to. It overrides any other."""


@dataclass
class NewUnit:
    name: str
    path: str
    text: str = field(repr=False)
    env_path: str
    env_text: str = field(repr=False)
    start: Start
    declared: list[str]
    """The directives that the inventory sets, which no drop-in may override."""


@dataclass
class RouterDifference:
    kind: SettingKind
    name: str
    now: list[str]
    new: list[str] | None
    """None if the new unit lacks it. Secrets are masked in both."""


@dataclass
class RouterComparison:
    differences: list[RouterDifference] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    overriding: list[str] = field(default_factory=list)
    """Drop-ins that would override the new unit."""
    changes: list[FileChange] = field(default_factory=list)
    """Of the files that exist."""
    is_current: bool = False
    """Whether the files are already as they should be."""
    was_provisioned: bool = False
    unit_mode: int = 0o644
    fingerprint: str = ""


def compare(new: NewUnit) -> RouterComparison:
    unit, state = sglang_router.own_unit(new.name), units.state(new.name)
    found = RouterComparison()
    secrets = secrets_of(new.start) | secrets_in(new.text)
    if unit:
        start = read_start(ROUTER, new.name, unit, units.manager_variables())
        for path in (unit.path, *(drop_in.path for drop_in in unit.drop_ins)):
            secrets |= secrets_in(read_text(path))
        secrets |= secrets_of(start)

        found.overriding = [each.path for each in unit.drop_ins if _overrides(each, start, new)]
        now = _current(unit, start, found.overriding)
        _correct_address(now, start, listeners(table.in_cgroup(state.cgroup)), new)
        found.differences = _differences(now, _settings(new.start, [new.text]), spellings(secrets))
        found.doubts = [conceal(doubt, secrets) for doubt in start.doubts]
        found.was_provisioned = sglang_router.is_provisioned(unit) and not found.overriding
        if os.path.isfile(unit.path):
            found.unit_mode = os.stat(unit.path).st_mode & 0o666
    elif state.active not in ("inactive", "failed"):
        found.doubts = [f"{new.name} runs, but has no unit file"]

    texts = {new.path: new.text, new.env_path: new.env_text, **dict.fromkeys(found.overriding)}
    changing = {path: text for path, text in texts.items() if not _holds(path, text)}
    for path, text in changing.items():
        # A unit under /usr stays where it is, but the new one takes its place.
        source = unit.path if unit and path == new.path else path
        if os.path.exists(source):
            found.changes.append(file_change(path, read_text(source), text, secrets))
    found.is_current = not changing
    found.fingerprint = earlier.fingerprint(texts)
    return found


def _holds(path: str, text: str | None) -> bool:
    return text is not None and has_text(path, text)


def _directives(texts: Iterable[str]) -> dict[str, list[str]]:
    """Named as dsv4_router_service names them."""
    found: dict[str, list[str]] = {}
    for text in texts:
        for section, key, value in unitsyntax.directives(text):
            name = key if section == "Service" else f"{section}.{key}"
            if _UNIT_NAMES.fullmatch(name):
                found.setdefault(name, []).extend(value.split())
            elif section in ("Unit", "Service"):
                found[name] = [*found.get(name, []), value] if value else [""]
    return found


def _overrides(drop_in: units.DropIn, start: Start, new: NewUnit) -> bool:
    directives = _directives([read_text(drop_in.path)])
    if "ExecStart" in directives or directives.get("Type", ["simple"])[-1] not in PLAIN_TYPES:
        return True
    for name in {*new.declared, *start.directives} & directives.keys():
        if not _ADDS_UP.fullmatch(name) or "" in directives[name]:
            return True
    # Environment= alone loses to the new unit's environment file.
    beats_file = {"EnvironmentFile", "UnsetEnvironment"} & directives.keys()
    return bool(beats_file and {"*", *new.start.env} & set(drop_in.variables))


def _current(unit: units.Unit, start: Start, overriding: list[str]) -> _Settings:
    """What goes with the old unit: all that the router has, but for what the remaining drop-ins give it."""
    settings = _settings(start, map(read_text, [unit.path, *overriding]))
    for drop_in in unit.drop_ins:
        if drop_in.path in overriding:
            continue
        directives = _directives([read_text(drop_in.path)])
        for name in directives:
            if name == "User":
                settings.pop(("user", "User"), None)
            elif not _ADDS_UP.fullmatch(name):
                settings.pop(("directive", name), None)
        sources = [drop_in.path, *(pattern.lstrip("-") for pattern in directives.get("EnvironmentFile", []))]
        for name, setting in unit.env.items():
            if start.env.get(name) == setting.value and any(fnmatchcase(setting.source, each) for each in sources):
                settings.pop(("variable", name), None)
    return settings


def _settings(start: Start, texts: Iterable[str]) -> _Settings:
    settings: _Settings = {}
    for flag in start.flags:
        settings.update(_from_flag(flag))
    settings["user", "User"] = [start.user]
    if start.python:
        settings["python", "python"] = [start.python]
    for name, value in start.env.items():
        if name != KEY_VARIABLE or [value] != settings.get(("flag", "--api-key")):
            settings["variable", name] = [value]

    directives = _directives(texts)
    for name, values in start.directives.items():
        directives[name] = [*directives.get(name, []), *values] if _ADDS_UP.fullmatch(name) else values
    if directives.get("Type", [""])[-1] != "exec":
        directives.pop("Type", None)
    settings.update({("directive", name): values for name, values in directives.items() if name not in _COMPARED_APART})
    return settings


def _from_flag(flag: Flag) -> _Settings:
    if flag.name == "--worker-urls":
        return {("worker", url.rstrip("/")): ["regular"] for url in flag.values}
    if flag.name == "--decode" and flag.values:
        return {("worker", flag.values[0].rstrip("/")): ["decode"]}
    if flag.name == "--prefill" and flag.values:
        port = next(filter(str.isdigit, flag.values[1:]), _BOOTSTRAP_PORT)
        return {("worker", flag.values[0].rstrip("/")): ["prefill", port]}
    return {("flag", flag.name): flag.values}


def _correct_address(now: _Settings, start: Start, addresses: dict[int, str], new: NewUnit) -> None:
    """Clients use the socket that is open now, even if the files hide it or have been edited since."""
    planned = {flag.name: flag.values for flag in split_flags(new.start.arguments or [])}
    metrics = [_METRICS_PORT, *now.get(("flag", "--prometheus-port"), []), *planned.get("--prometheus-port", [])]
    others = [port for port in addresses if str(port) not in metrics]
    named = [port for port in addresses if [str(port)] in (now.get(("flag", "--port")), planned["--port"])]
    if ports := named or (others if len(others) == 1 else []):
        now["flag", "--port"] = [str(ports[0])]
        # A name in the files may well stand for the address that is bound.
        is_given = ("flag", "--host") in now and any(word.startswith("--host") for word in start.arguments or ())
        if not is_given or addresses[ports[0]] == "0.0.0.0":
            now["flag", "--host"] = [addresses[ports[0]]]


def _differences(now: _Settings, new: _Settings, secrets: set[str]) -> list[RouterDifference]:
    def masked(values: list[str]) -> list[str]:
        return [conceal(value, secrets) for value in values]

    found = []
    for (kind, name), values in now.items():
        planned = new.get((kind, name))
        if planned is None or not _is_kept(kind, name, values, planned):
            shown = None if planned is None else masked(planned)
            found.append(RouterDifference(kind, conceal(name, secrets), masked(values), shown))
    return found


def _is_kept(kind: SettingKind, name: str, values: list[str], planned: list[str]) -> bool:
    if kind != "directive":
        return values == planned
    if _ADDS_UP.fullmatch(name):
        # The new unit waits for network-online.target, which comes later still.
        return set(values) <= {*planned, "network.target"}
    return values[-1] == planned[-1]
