"""A systemd unit: its state, and what its files say now, whether or not systemd has reloaded them."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import shlex
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.remote.files import read_text
from orchestrator.remote.problems import Problem
from orchestrator.remote.systemd import unitsyntax

UNIT_FOLDER = Path("/etc/systemd/system")
TRANSIENT_FOLDER = "/run/systemd/transient"
CONTAINER_ENV_FILE = "X-ContainerEnvironmentFile"
"""In a unit of ours: the file that its container reads. systemd would give the variables to the engine's client."""
_SEARCH_PATH = [
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    TRANSIENT_FOLDER,
    str(UNIT_FOLDER),
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
]
_OWN_VARIABLE = re.compile(
    r"PATH|LANG|LANGUAGE|LC_.*|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|PIDFILE|MAINPID"
    r"|NOTIFY_SOCKET|WATCHDOG_.*|LISTEN_.*|MEMORY_PRESSURE_.*"
    r"|(RUNTIME|STATE|CACHE|LOGS|CONFIGURATION|CREDENTIALS)_DIRECTORY"
)
_PROPERTIES = "ActiveState,SubState,NRestarts,MainPID,InvocationID,ControlGroup,UnitFileState"


@dataclass
class UnitSetting:
    value: str
    source: str


@dataclass
class DropIn:
    path: str
    keys: list[str]
    variables: list[str]


@dataclass
class UnitState:
    active: str
    sub: str
    restarts: int
    main_pid: int
    invocation: str
    cgroup: str
    enabled: bool


@dataclass
class Unit:
    path: str
    sha256: str
    drop_ins: list[DropIn] = field(default_factory=list)
    env: dict[str, UnitSetting] = field(default_factory=dict)
    service: dict[str, UnitSetting] = field(default_factory=dict)
    """The last value of every other [Service] directive, as written."""
    missing_env_files: list[str] = field(default_factory=list)


def systemctl(*arguments: str) -> str:
    result = subprocess.run(["systemctl", *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise Problem(f"systemctl {arguments[0]}: {result.stderr.strip()}")
    return result.stdout


def state(name: str) -> UnitState:
    shown = dict(line.split("=", 1) for line in systemctl("show", "-p", _PROPERTIES, f"{name}.service").splitlines())
    return UnitState(
        shown["ActiveState"],
        shown["SubState"],
        int(shown.get("NRestarts") or 0),
        int(shown.get("MainPID") or 0),
        shown.get("InvocationID", ""),
        shown.get("ControlGroup", ""),
        shown.get("UnitFileState") == "enabled",
    )


def sets_itself(variable: str) -> bool:
    """Whether systemd gives a service this variable without being asked."""
    return _OWN_VARIABLE.fullmatch(variable) is not None


def manager_variables() -> list[str]:
    return [line.partition("=")[0] for line in systemctl("show-environment").splitlines()]


def how_to_unset(variable: str) -> str:
    return f"run systemctl unset-environment {variable} (or take it out of DefaultEnvironment= in system.conf)"


def drop_in_paths(name: str) -> list[str]:
    stem, at, _ = name.partition("@")
    prefixes = [stem[: dash.end()] for dash in re.finditer("-", stem)]
    owners = [f"{owner}.service" for owner in (name, stem + at, *reversed(prefixes))]
    found: dict[str, str] = {}
    for folder in _SEARCH_PATH:
        for owner in (*owners, "service"):
            for path in Path(folder, f"{owner}.d").glob("*.conf"):
                found.setdefault(path.name, str(path))
    return [found[file] for file in sorted(found) if os.path.isfile(found[file])]


def read_unit(name: str, without: str = "") -> Unit | None:
    """None if there is no such unit, or it is masked. `without` is a drop-in to leave out."""
    paths = unit_files(name)
    if not paths or is_masked(name):
        return None
    return parse_unit(name, paths[0], Path(paths[0]).read_bytes(), without)


def is_masked(name: str) -> bool:
    """By a link to /dev/null, or by an empty file."""
    return any(os.path.getsize(path) == 0 for path in unit_files(name)[:1])


def wanted_by(name: str) -> list[str]:
    """The units whose links pull it in. Those under /run are gone after a reboot, unless a generator makes them."""
    lasting = [folder for folder in _SEARCH_PATH if not folder.startswith("/run/") or folder.endswith("generator")]
    links = (link for folder in lasting for link in glob.glob(f"{folder}/*/{glob.escape(name)}.service"))
    folders = (os.path.basename(os.path.dirname(link)).rpartition(".") for link in links)
    return sorted({owner for owner, _, kind in folders if kind in ("wants", "requires", "upholds")})


def unit_files(name: str) -> list[str]:
    """The first is the one that counts."""
    names = dict.fromkeys([name, re.sub("@.*", "@", name)])
    return list(filter(os.path.exists, (f"{folder}/{each}.service" for each in names for folder in _SEARCH_PATH)))


def parse_unit(name: str, path: str, data: bytes, without: str = "") -> Unit:
    """As it would be if its file held this, with the drop-ins that it has now."""
    unit = Unit(path, hashlib.sha256(data).hexdigest())
    lists: dict[str, list[tuple[str, str]]] = {"Environment": [], "EnvironmentFile": [], "UnsetEnvironment": []}
    for source in [path, *(each for each in drop_in_paths(name) if each != without)]:
        drop_in = DropIn(source, [], [])
        text = data.decode(errors="replace") if source == path else read_text(source)
        for section, key, value in unitsyntax.directives(text):
            key = "EnvironmentFile" if key == CONTAINER_ENV_FILE else key
            drop_in.keys.append(key)
            if section == "Service" and key in lists:
                items = [value] if key == "EnvironmentFile" else unitsyntax.words(value)
                items = [_specify(item, name) for item in items]
                lists[key] = [*lists[key], *((item, source) for item in items)] if value else []
                drop_in.variables += _variables(key, items) if value else ["*"]
            elif section == "Service":
                unit.service[key] = UnitSetting(value, source)
        if source != path:
            unit.drop_ins.append(drop_in)
    for item, source in lists["Environment"]:
        variable, equals, value = item.partition("=")
        if equals and unitsyntax.VARIABLE_NAME.fullmatch(variable):
            unit.env[variable] = UnitSetting(value, source)
    # Files win over Environment=, whatever the order.
    for item, _ in lists["EnvironmentFile"]:
        if not _env_files(item) and not item.startswith("-"):
            unit.missing_env_files.append(item)
        for file in _env_files(item):
            unit.env.update(
                {key: UnitSetting(value, file) for key, value in unitsyntax.env_file(read_text(file)).items()}
            )
    for item, _ in lists["UnsetEnvironment"]:
        unit.env.pop(item.partition("=")[0], None)
    return unit


def _env_files(pattern: str) -> list[str]:
    return sorted(glob.glob(pattern.lstrip("-")))


def _variables(key: str, items: list[str]) -> list[str]:
    if key == "EnvironmentFile":
        return [variable for file in _env_files(items[0]) for variable in unitsyntax.env_file(read_text(file))]
    return [item.partition("=")[0] for item in items]


def _specify(text: str, name: str) -> str:
    prefix, _, instance = name.partition("@")
    known = {"%": "%", "n": f"{name}.service", "N": name, "p": prefix, "i": instance, "I": instance}
    known.update(H=socket.gethostname(), h="/root", t="/run", S="/var/lib", C="/var/cache", L="/var/log", E="/etc")
    return re.sub("%(.)", lambda match: known.get(match[1], match[0]), text)


def command(name: str, unit: Unit) -> list[str]:
    """The argv that the unit would start now."""
    line = unit.service.get("ExecStart", UnitSetting("", "")).value.lstrip("@-:+!")
    env = {variable: setting.value for variable, setting in unit.env.items()}
    argv: list[str] = []
    for word in unitsyntax.words(line):
        word = _specify(word, name)
        if re.fullmatch(r"\$\w+", word):
            argv += unitsyntax.words(env.get(word[1:], ""))
        else:
            argv.append(re.sub(r"\$\$|\$\{(\w+)\}", lambda match: env.get(match[1], "") if match[1] else "$", word))
    return argv


def shell_commands(argv: list[str]) -> list[list[str]]:
    """The simple commands inside `sh -c '...'`, or else just this one."""
    script = next((argv[at + 1] for at, word in enumerate(argv[:-1]) if re.fullmatch(r"-[a-z]*c", word)), None)
    if script is None or os.path.basename(argv[0]) not in ("sh", "bash", "dash", "zsh"):
        return [argv]
    lexer = shlex.shlex(re.sub(r"(?<=\s)\d(?=>)", "", script), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and set(word) <= set(lexer.punctuation_chars):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:
        return [argv]
    return commands
