"""How a worker was started, and how it would be started now."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Any

from orchestrator.remote.containers.container import Container, variables
from orchestrator.remote.masking import is_credential, masked_env, masked_values, masked_words
from orchestrator.remote.process import by_hand
from orchestrator.remote.process.flags import Flag, parse_flags, server_arguments
from orchestrator.remote.process.server import Server
from orchestrator.remote.process.start import SERVER
from orchestrator.remote.process.unitstart import read_start
from orchestrator.remote.releases.code import RELEASE_VARIABLE, holds_sglang
from orchestrator.remote.sglang import registry
from orchestrator.remote.sglang.arguments import flag_registry
from orchestrator.remote.systemd import scripts, units
from orchestrator.remote.systemd.units import Unit, UnitSetting

_ASSIGNS = re.compile(r"(?:^|[\s;&])(?:unset\s+([A-Za-z_]\w*)|([A-Za-z_]\w*)=)", re.MULTILINE)


@dataclass
class LaunchContext:
    """What a unit, a script or a person gave the server besides its flags and its environment."""

    folder: str = "/"
    folder_holds_sglang: bool = False
    folder_names: list[str] = field(default_factory=list)
    """Also as its unit spells it, which may be through a link."""
    prefix: list[str] = field(default_factory=list)
    before_start: list[str] = field(default_factory=list)
    directives: dict[str, str] = field(default_factory=dict)
    """A script's ulimit and umask, as a [Service] section says them."""
    exported: list[str] = field(default_factory=list)
    """The environment variables that its unit and scripts set."""
    uncarried: list[str] = field(default_factory=list)
    """Each line that does something else, with its place."""


@dataclass
class Launch:
    env: dict[str, str]
    flags: dict[str, Flag]
    disk_flags: dict[str, Flag] | None
    """None if a script or a shell expansion hides them."""
    flag_dests: dict[str, str]
    flag_defaults: dict[str, Any]
    rules: registry.EnvRules
    wrapped: bool
    wrapper_variables: dict[str, str] = field(default_factory=dict)
    """Variables that a wrapper assigns, and where."""
    manager_variables: list[str] = field(default_factory=list)
    newer_files: list[str] = field(default_factory=list)
    """Wrapper scripts and the config file, if written after the process started."""
    keys_in_argv: list[str] = field(default_factory=list)
    surroundings: LaunchContext = field(default_factory=LaunchContext)
    expanded: list[str] = field(default_factory=list)
    """Of its variables, those that its unit's commands or its scripts use themselves."""


def belongs_in_config(flag: str, values: list[str]) -> bool:
    """Whether it holds a secret that SGLang would read from --config just as from the command line."""
    # The file cannot set --lora-paths, and a value in it that starts with a dash is taken for a flag.
    if len(values) != 1 or values[0].startswith("-") or flag.startswith("--lora-p"):
        return False
    return is_credential(flag, values[0])


def _is_exposed(dest: str, flag: Flag) -> bool:
    """Of a flag on the command line: whether it holds a secret that a rollout would hide."""
    if dest in ("model_path", "served_model_name"):
        return False
    return dest in ("api_key", "admin_api_key") or belongs_in_config(flag.name, flag.values)


def _masked(flags: dict[str, Flag], salt: str) -> dict[str, Flag]:
    return {
        dest: Flag(flag.name, masked_values(dest, flag.values, salt), flag.source, flag.known)
        for dest, flag in flags.items()
    }


def _registries(package: str, variables: list[str]) -> tuple[dict[str, dict[str, Any]], registry.EnvRules]:
    return flag_registry(package), registry.env_rules(package, variables)


def _is_newer(server: Server, path: str) -> bool:
    path = server.on_host(path) if path == server.config_path else path
    return not os.path.exists(path) or os.path.getmtime(path) > server.started + 1


def _given_env(server: Server) -> dict[str, str]:
    """NVIDIA's runtime overwrites what it was asked for, and a container that asked for the result would get no GPU."""
    asked = variables(server.container.config) if server.container else {}
    return {**server.env, **{name: value for name, value in asked.items() if name.startswith("NVIDIA_")}}


def _assigned(server: Server, texts: dict[str, str]) -> dict[str, str]:
    """Where each variable comes from that no unit gives."""
    container = server.container
    if container is None or container.is_ours:
        return {"".join(found): path for path, text in texts.items() for found in _ASSIGNS.findall(text)}
    asked, place = variables(container.config), f"the container {container.name}"
    return {name: place if asked.get(name) == value else f"a script in {place}" for name, value in server.env.items()}


def describe(name: str, unit: Unit | None, server: Server, package: str, salt: str) -> Launch:
    known, rules = server.call(
        _registries, package, [variable for variable in server.env if "_" in variable.strip("_")]
    )
    dests = {flag: entry["dest"] for flag, entry in known.items()}
    command = units.command(name, unit) if unit else []
    source = unit.service.get("ExecStart", UnitSetting("", "")).source if unit else ""
    is_ours = RELEASE_VARIABLE in (unit.env if unit else ()) and server_arguments(command) is not None
    wrapped = server_arguments(command[:4]) is None and not is_ours
    texts = scripts.texts(command, source) if wrapped else {}
    wrappers = [path for path in texts if path != source]

    disk_flags = None
    for words in units.shell_commands(command):
        arguments = server_arguments(words)
        if arguments is not None and not (words is not command and re.search("[$`]", " ".join(arguments))):
            disk_flags = parse_flags(arguments, dests, source)
    flags = server.flags(dests, source if disk_flags is not None or not wrappers else wrappers[0])
    if disk_flags is not None:
        disk_flags = {**{dest: flag for dest, flag in flags.items() if flag.source == server.config_path}, **disk_flags}
    watched = [*wrappers, *filter(None, [server.config_path])]
    in_argv = parse_flags(server.arguments, dests)
    return Launch(
        env=masked_env(_given_env(server), salt),
        flags=_masked(flags, salt),
        disk_flags=None if disk_flags is None else _masked(disk_flags, salt),
        flag_dests=dests,
        flag_defaults={entry["dest"]: entry["default"] for entry in known.values()},
        rules=rules,
        wrapped=wrapped,
        wrapper_variables=_assigned(server, texts),
        manager_variables=[] if server.container else units.manager_variables(),
        newer_files=[path for path in watched if _is_newer(server, path)],
        keys_in_argv=[flag.name for dest, flag in in_argv.items() if _is_exposed(dest, flag)],
        surroundings=_surroundings(name, unit, server, salt),
        expanded=[
            variable for variable in scripts.expanded_in(_start_text(unit, server, texts)) if variable in server.env
        ],
    )


def _start_text(unit: Unit | None, server: Server, texts: dict[str, str]) -> str:
    commands = [each.value for key, each in unit.service.items() if key.startswith("Exec")] if unit else []
    return "\n".join([*commands, *texts.values(), *(server.container.command if server.container else ())])


def _surroundings(name: str, unit: Unit | None, server: Server, salt: str) -> LaunchContext:
    found = LaunchContext(server.cwd, holds_sglang(server.on_host(server.cwd)))
    if server.container:
        found.folder_names = [server.cwd]
        found.prefix = masked_words(_prefix_within(server, server.container), salt)
        return found
    written = unit.service["WorkingDirectory"].value if unit and "WorkingDirectory" in unit.service else server.cwd
    found.folder_names = [name for name in (server.cwd, written) if os.path.realpath(name) == server.cwd]
    if unit is None:
        found.prefix = by_hand.launch_prefix(server.pid)
        return found
    command = units.command(name, unit)
    if RELEASE_VARIABLE in unit.env and "sglang.launch_server" in command:
        found.prefix = masked_words(command[: command.index("sglang.launch_server") - 2], salt)
        return found
    start = read_start(SERVER, name, unit)
    is_followed = start.arguments is not None
    found.prefix = masked_words(start.prefix, salt)
    if not is_followed or (start.doubts and not start.prefix):
        found.prefix = by_hand.launch_prefix(server.pid)
    found.before_start = masked_words(start.preparations, salt)
    found.directives = {key: values[-1] for key, values in start.directives.items() if key != "WorkingDirectory"}
    found.uncarried = list(dict.fromkeys(start.doubts))
    if found.before_start and start.user != server.user:
        found.uncarried += [f"{line}: it runs as {start.user}, and the server does not" for line in found.before_start]
        found.before_start = []
    found.exported = sorted(start.env)
    return found


def _prefix_within(server: Server, container: Container) -> list[str]:
    if container.is_ours:
        return container.command[2 : container.command.index("sglang.launch_server") - 2]
    # The engine's own --cpuset-cpus looks like taskset.
    skipped = "taskset" if container.host_config.get("CpusetCpus") else ""
    return [word for words in by_hand.effects(server.pid) if words[0] != skipped for word in words]
