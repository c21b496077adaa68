"""How a unit starts a worker or a router. The inventory can say different things of each."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pwd
import re
import shlex
from collections.abc import Iterable

from orchestrator.remote.process.scriptreader import PYTHON, SHELLS, ScriptReader, interpreter_of
from orchestrator.remote.process.shellstate import Shell
from orchestrator.remote.process.shellsyntax import UNKNOWN, Statement
from orchestrator.remote.process.start import SERVER, SYSTEM_PATH, Program, Start
from orchestrator.remote.systemd import units
from orchestrator.remote.systemd.unitsyntax import quote_word

PLAIN_TYPES = ("simple", "exec")
_PREFIXES = ("numactl", "taskset", "nice", "ionice", "chrt", "stdbuf", "prlimit", "setarch")
"""These become the program that follows them."""
_PREFIX_ARGUMENT = re.compile(rf"-.*|[\d+!{UNKNOWN}][\w,:!+{UNKNOWN}-]*|[\da-fA-F]+|all|x86_64|aarch64|L")
_ON_FILES = ("mkdir", "touch", "chmod", "chown", "install", "ln")
_PREPARATIONS = (*_ON_FILES, "sleep", "nvidia-smi", "sysctl", "modprobe")
"""These neither change SGLang's code nor stop a process, so a managed unit may go on running them."""


def read_start(program: Program, name: str, unit: units.Unit, inherited: Iterable[str] = ()) -> Start:
    """`inherited` names the variables that systemd hands to every service."""
    service = {key: setting.value for key, setting in unit.service.items()}
    user, home = _account(service.get("User") or "root")
    ambient = {**dict.fromkeys(inherited, UNKNOWN), "PATH": SYSTEM_PATH}
    if service.get("User"):
        ambient.update(HOME=home, USER=user, LOGNAME=user)
    env = {**{key: units.UnitSetting(value, "") for key, value in ambient.items()}, **unit.env}
    variables = {key: [setting.value] for key, setting in env.items()}
    cwd = service.get("WorkingDirectory", "").lstrip("-") or "/"

    own_env = {key: setting.value for key, setting in unit.env.items()}
    kind = _WorkerReader if program is SERVER else _RouterReader
    reader = kind(program, Start(user, env=own_env, defaults=program.defaults), unit.path)
    line = service.get("ExecStart", "")
    if re.match(r"-?[@+!:]", line) or re.search(r"%[^nNpiIHhtSCLE]", line.replace("%%", "")):
        reader.doubt("ExecStart= has a special prefix or specifier")
    if service.get("Type", "simple") not in PLAIN_TYPES:
        reader.doubt(f"Type={service['Type']} does not suit a server that is started directly")
    for path in unit.missing_env_files:
        reader.doubt(f"{path} does not exist")
    shell = Shell(variables, set(variables), home if cwd == "~" else cwd)
    reader.run(units.command(name, dataclasses.replace(unit, env=env)), shell)
    return reader.finish({key: value for key, value in ambient.items() if key not in unit.env})


def _account(user: str) -> tuple[str, str]:
    """Its name and its home."""
    with contextlib.suppress(KeyError):
        entry = pwd.getpwuid(int(user)) if user.isdigit() else pwd.getpwnam(user)
        return entry.pw_name, entry.pw_dir
    return user, UNKNOWN


class _WorkerReader(ScriptReader):
    """A worker can be given a launch prefix, and commands before a start."""

    def run(self, argv: list[str], shell: Shell) -> None:
        program = os.path.basename(argv[0]) if argv else UNKNOWN
        if program in _PREFIXES and (at := self._program_after_prefix(argv, shell)):
            self._run_prefixed(argv[:at], argv[at:], shell)
        elif program in _PREPARATIONS and UNKNOWN not in "".join(argv):
            self._prepare(argv, shell)
        else:
            super().run(argv, shell)

    def _program_after_prefix(self, argv: list[str], shell: Shell) -> int:
        """Its index; 0 if there is none."""
        programs = {*_PREFIXES, *SHELLS, "env", "nohup", *(command[0] for command in self.program.commands)}
        for index, word in enumerate(argv[1:], 1):
            name = os.path.basename(word)
            if name in programs or PYTHON.fullmatch(name) or ("/" in word and interpreter_of(shell.which(word))):
                return index
            if not _PREFIX_ARGUMENT.fullmatch(word):
                break
        return 0

    def _run_prefixed(self, prefix: list[str], argv: list[str], shell: Shell) -> None:
        self.run(argv, shell)
        words = [shell.which(prefix[0]), *prefix[1:]]
        if UNKNOWN in "".join(words):
            self.doubt(f"what {os.path.basename(prefix[0])} is given is worked out as the server starts")
        elif self.start.arguments is not None:
            self.start.prefix[:0] = words

    def _prepare(self, argv: list[str], shell: Shell) -> None:
        line = shlex.join(argv)
        if os.path.basename(argv[0]) in _ON_FILES and not all(word.startswith(("/", "-")) for word in argv[1:]):
            line = f"cd {shlex.quote(shell.cwd)} && {line}"
        if UNKNOWN in line:
            self.doubt("the folder that it runs in is worked out as the server starts")
        else:
            self.start.preparations.append(line if shell.ends_on_error else f"{line} || true")

    def _follow_plainly(self, statement: Statement, shell: Shell) -> None:
        doubts = len(self.start.doubts)
        super()._follow_plainly(statement, shell)
        runs_a_command = any(re.search(r"\$\((?!\()|`", re.sub("'[^']*'", "", word)) for word in statement.words)
        if runs_a_command and not self.start.doubts[doubts:]:
            self.doubt("it runs a command within $(...)")

    def _send_output(self, operator: str, path: str) -> None:
        self.start.output = path
        self.doubt(f"its output goes to {path}; a managed worker's goes to the journal")


class _RouterReader(ScriptReader):
    """All that a router's scripts do must be said in directives of its unit."""

    def _command(self, argv: list[str], shell: Shell) -> None:
        if argv[:1] in (["mkdir"], ["sleep"]) and UNKNOWN not in "".join([shell.which(argv[0]), *argv[1:]]):
            command = " ".join(quote_word(word) for word in [shell.which(argv[0]), *argv[1:]])
            self.start.directives.setdefault("ExecStartPre", []).append(f"-{command}")
        else:
            super()._command(argv, shell)

    def _send_output(self, operator: str, path: str) -> None:
        how = "append" if operator.endswith(">>") else "truncate"
        key = "StandardError" if operator.startswith("2") else "StandardOutput"
        self._directive(key, "null" if path == "/dev/null" else f"{how}:{path}")
