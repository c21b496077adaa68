"""How a worker was started, and how it would be started now."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Any

from orchestrator.remote.files import read_text
from orchestrator.remote.masking import is_credential, mask
from orchestrator.remote.process import by_hand
from orchestrator.remote.process.flags import Flag, parse_flags, server_arguments
from orchestrator.remote.process.server import Server
from orchestrator.remote.process.start import SERVER, read_start
from orchestrator.remote.releases.code import RELEASE_VARIABLE, holds_sglang
from orchestrator.remote.sglang import registry
from orchestrator.remote.systemd import units
from orchestrator.remote.systemd.units import Unit, UnitSetting

_ASSIGNS = re.compile(r"(?:^|[\s;&])(?:unset\s+([A-Za-z_]\w*)|([A-Za-z_]\w*)=)", re.MULTILINE)
_SOURCES = re.compile(r"""(?:^|[;&]|\bthen|\s-[a-z]*c)\s*(?:source|\.)\s+["']?(/[^\s"';&]+)""", re.MULTILINE)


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
        dest: Flag(flag.name, [mask(dest, value, salt) for value in flag.values], flag.source, flag.known)
        for dest, flag in flags.items()
    }


def _wrapper_texts(command: list[str], source: str) -> dict[str, str]:
    texts = {source: " ".join(command)}
    pending = [word for words in units.shell_commands(command) for word in words[:2]]
    pending += _SOURCES.findall(texts[source])
    for path in pending:  # grows as scripts name the files that they source
        if path not in texts and os.path.isabs(path) and os.path.isfile(path) and os.path.getsize(path) < 1 << 18:
            text = read_text(path)
            if "\0" not in text and "python" not in text.partition("\n")[0]:
                texts[path] = re.sub(r"(?m)^\s*#.*", "", text)
                pending += _SOURCES.findall(texts[path])
    return texts


def describe(name: str, unit: Unit | None, server: Server, package: str, salt: str) -> Launch:
    known = registry.flag_registry(package)
    dests = {flag: entry["dest"] for flag, entry in known.items()}
    command = units.command(name, unit) if unit else []
    source = unit.service.get("ExecStart", UnitSetting("", "")).source if unit else ""
    is_ours = RELEASE_VARIABLE in (unit.env if unit else ()) and server_arguments(command) is not None
    wrapped = server_arguments(command[:4]) is None and not is_ours
    texts = _wrapper_texts(command, source) if wrapped else {}
    scripts = [path for path in texts if path != source]

    disk_flags = None
    for words in units.shell_commands(command):
        arguments = server_arguments(words)
        if arguments is not None and not (words is not command and re.search("[$`]", " ".join(arguments))):
            disk_flags = parse_flags(arguments, dests, source)
    flags = server.flags(dests, source if disk_flags is not None or not scripts else scripts[0])
    if disk_flags is not None:
        disk_flags = {**{dest: flag for dest, flag in flags.items() if flag.source == server.config_path}, **disk_flags}
    watched = [*scripts, *filter(None, [server.config_path])]
    in_argv = parse_flags(server.arguments, dests)
    return Launch(
        env={variable: mask(variable, value, salt) for variable, value in server.env.items()},
        flags=_masked(flags, salt),
        disk_flags=None if disk_flags is None else _masked(disk_flags, salt),
        flag_dests=dests,
        flag_defaults={entry["dest"]: entry["default"] for entry in known.values()},
        rules=registry.env_rules(package, [variable for variable in server.env if "_" in variable.strip("_")]),
        wrapped=wrapped,
        wrapper_variables={"".join(found): path for path, text in texts.items() for found in _ASSIGNS.findall(text)},
        manager_variables=units.manager_variables(),
        newer_files=[
            path for path in watched if not os.path.exists(path) or os.path.getmtime(path) > server.started + 1
        ],
        keys_in_argv=[flag.name for dest, flag in in_argv.items() if _is_exposed(dest, flag)],
        surroundings=_surroundings(name, unit, server, salt),
    )


def _surroundings(name: str, unit: Unit | None, server: Server, salt: str) -> LaunchContext:
    found = LaunchContext(server.cwd, holds_sglang(server.cwd))
    written = unit.service["WorkingDirectory"].value if unit and "WorkingDirectory" in unit.service else server.cwd
    found.folder_names = [name for name in (server.cwd, written) if os.path.realpath(name) == server.cwd]
    if unit is None:
        found.prefix = by_hand.launch_prefix(server.pid)
        return found
    command = units.command(name, unit)
    if RELEASE_VARIABLE in unit.env and "sglang.launch_server" in command:
        found.prefix = [mask("", word, salt) for word in command[: command.index("sglang.launch_server") - 2]]
        return found
    start = read_start(SERVER, name, unit)
    is_followed = start.arguments is not None
    found.prefix = [mask("", word, salt) for word in start.prefix]
    if not is_followed or (start.doubts and not start.prefix):
        found.prefix = by_hand.launch_prefix(server.pid)
    found.before_start = [mask("", line, salt) for line in start.preparations]
    found.directives = {key: values[-1] for key, values in start.directives.items() if key != "WorkingDirectory"}
    found.uncarried = list(dict.fromkeys(start.doubts))
    if found.before_start and start.user != server.user:
        found.uncarried += [f"{line}: it runs as {start.user}, and the server does not" for line in found.before_start]
        found.before_start = []
    found.exported = sorted(start.env)
    return found
