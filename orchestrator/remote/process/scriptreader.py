"""Following a command to the server that it starts, through any shell or script.

Nothing is run. Whatever is not plain enough to follow becomes a doubt, and never a guess.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from orchestrator.remote.files import read_text
from orchestrator.remote.process import shellsyntax
from orchestrator.remote.process.shellstate import Shell
from orchestrator.remote.process.shellsyntax import ANY_OTHER, ASSIGNMENT, UNKNOWN, Statement, expand, expand_whole
from orchestrator.remote.process.start import Program, Start

SHELLS = ("sh", "bash", "dash")
PYTHON = re.compile(r"python[\d.]*")
_OPENERS = ("if", "for", "while", "until", "case", "{")
_CLOSERS = ("fi", "done", "esac", "}")
_SETTERS = (".", "source", "eval", "read", "mapfile", "readarray", "shift", "unset")
_LIMITS = {"-n": "LimitNOFILE", "-u": "LimitNPROC", "-l": "LimitMEMLOCK", "-c": "LimitCORE", "-s": "LimitSTACK"}
_DEEPEST = 8


@dataclass
class ScriptReader(ABC):
    program: Program
    start: Start
    place: str
    """The file and line being read. A doubt names it and quotes no argument, since that may be a key."""

    def doubt(self, what: str) -> None:
        self.start.doubts.append(f"{self.place}: {what}".replace(UNKNOWN, "..."))

    def finish(self, ambient: dict[str, str]) -> Start:
        start = self.start
        if start.arguments is None and not start.doubts:
            self.doubt(f"no command that starts {self.program.name} was found")
        for name, value in list(start.env.items()):
            if ambient.get(name) == value:
                del start.env[name]
            elif UNKNOWN in value:
                start.doubts.append(f"the environment variable {name} is worked out as the server starts")
                del start.env[name]
        return start

    def run(self, argv: list[str], shell: Shell) -> None:
        """Follow a program that is not one of the shell's own commands."""
        program = os.path.basename(argv[0]) if argv else UNKNOWN
        if shell.depth > _DEEPEST:
            self.doubt("the scripts call each other too deeply")
        elif program == "nohup":
            self.run(argv[1:], shell)
        elif program == "env":
            self._run_env(argv[1:], shell.child())
        elif program in SHELLS:
            self._run_shell(argv, shell.child())
        elif PYTHON.fullmatch(program):
            self._run_python(argv, shell)
        elif [program, *argv[1:2]] in self.program.commands:
            self.start.scripts.append(shell.which(argv[0]))
            python = interpreter_of(shell.which(argv[0]))[:1]
            self._found(python[0] if python and "python" in python[0] else UNKNOWN, argv[2:], shell)
        elif argv and (interpreter := interpreter_of(shell.which(argv[0]))):
            self.run([*interpreter, shell.which(argv[0]), *argv[1:]], shell.child())
        else:
            self._run_other(argv, shell)

    def _run_other(self, argv: list[str], shell: Shell) -> None:
        self.doubt(f"what {os.path.basename(''.join(argv[:1])) or 'it'} does cannot be told")
        # After a prefix such as numactl the flags are still plain.
        for index, word in enumerate(argv[1:], 1):
            if PYTHON.fullmatch(os.path.basename(word)) and "-m" in argv[index:]:
                self._run_python(argv[index:], shell)
                return

    def _run_env(self, words: list[str], shell: Shell) -> None:
        while words and (assignment := ASSIGNMENT.fullmatch(words[0])):
            shell.assign(assignment["name"], [assignment["value"]])
            shell.exported.add(assignment["name"])
            words = words[1:]
        self.run(words, shell)

    def _run_python(self, argv: list[str], shell: Shell) -> None:
        words = argv[1:]
        while words and words[0].startswith("-") and words[0] != "-m":
            if words[0] == "-u":
                shell.assign("PYTHONUNBUFFERED", ["1"])
                shell.exported.add("PYTHONUNBUFFERED")
            else:
                self.doubt(f"Python has the option {words[0][:2]}")
            words = words[1:]
        for entry in self.program.python_arguments:
            if words[: len(entry)] == entry:
                self._found(shell.which(argv[0]), words[len(entry) :], shell)
                return
        self.doubt(f"Python runs something other than {self.program.name}")

    def _found(self, python: str, arguments: list[str], shell: Shell) -> None:
        start = self.start
        start.arguments = arguments
        start.python = None if UNKNOWN in python else python
        exported = {name: shell.variables[name][0] for name in sorted(shell.exported) if shell.variables.get(name)}
        # Where the script was lost track of, the unit's own variables most likely still reach the server.
        start.env = {**start.env, **exported} if ANY_OTHER in shell.variables else exported
        if start.python is None:
            self.doubt("which Python runs the server cannot be told")
        if UNKNOWN in "".join(arguments):
            self.doubt("some of the server's flags are worked out as it starts")

    def _run_shell(self, argv: list[str], shell: Shell) -> None:
        options, words = "", argv[1:]
        while words and words[0].startswith("-") and "c" not in options:
            options += words[0].lstrip("-")
            words = words[2:] if words[0].endswith("o") else words[1:]
        if set(options) - set("ceuxo") or not words:
            self.doubt("the shell reads a profile, or has an unusual option")
        is_inline = "c" in options
        positional = (words[1:] or argv[:1]) if is_inline else words
        shell.variables.update({str(index): [word] for index, word in enumerate(positional)})
        shell.variables["@"] = positional[1:]
        shell.ends_on_error = "e" in options
        before = dict(self.start.directives)
        if words and is_inline:
            self._read(words[0], f"{self.place}, in {os.path.basename(argv[0])} -c", shell)
        elif words:
            self.start.scripts.append(shell.path(words[0]))
            self._read_file(shell.path(words[0]), shell)
        if self.start.arguments is None and not self.start.doubts:
            # This script only prepared something. Its folder and its limits ended with it.
            prepared = {key: values for key, values in self.start.directives.items() if key == "ExecStartPre"}
            self.start.directives = {**before, **prepared}

    def _read_file(self, path: str, shell: Shell) -> None:
        if UNKNOWN in path or shell.depth > _DEEPEST or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            self.doubt(f"{path} cannot be read")
            shell.forget()
        else:
            self._read(read_text(path), path, shell)

    def _read(self, script: str, source: str, shell: Shell) -> None:
        outer, nesting, was_plain = self.place, 0, True
        try:
            for statement in shellsyntax.statements(script):
                self.place = f"{source}, line {statement.line}"
                doubts = len(self.start.doubts)
                keywords = [word for word in statement.words[:2] if word in (*_OPENERS, *_CLOSERS)]
                nesting += sum(1 if word in _OPENERS else -1 for word in keywords)
                is_optional = statement.follows == "||" or (statement.follows == "&&" and not was_plain)
                if statement.follows == "||" and statement.words[:1] in (["exit"], ["true"], [":"]):
                    continue
                if nesting or keywords or is_optional or statement.ends_with in ("(", ")"):
                    self._pass_over(statement, shell)
                elif self.start.arguments is None:
                    self._follow_plainly(statement, shell)
                elif statement.words[:1] not in (["exit"], ["wait"]):
                    self.doubt("the script goes on after the server")
                was_plain = len(self.start.doubts) == doubts
        except shellsyntax.ShellSyntaxError as error:
            self.place = f"{source}, line {error}"
            self.doubt("the script cannot be followed from here")
            shell.forget()
        self.place = outer

    def _pass_over(self, statement: Statement, shell: Shell) -> None:
        """It may or may not run, so whatever it sets is unknown."""
        self.doubt("a condition, a loop or a function")
        for word in statement.words:
            if assignment := ASSIGNMENT.fullmatch(word):
                shell.assign(assignment["name"], [UNKNOWN])
            elif word in _SETTERS:
                shell.forget()

    def _follow_plainly(self, statement: Statement, shell: Shell) -> None:
        """A line that is only partly understood is not carried: without its `&`, a monitor would block the start."""
        start = self.start
        doubts, preparations = len(start.doubts), len(start.preparations)
        self._follow(statement, shell)
        if start.doubts[doubts:] and all(each.startswith(f"{self.place}:") for each in start.doubts[doubts:]):
            del start.preparations[preparations:]

    def _follow(self, statement: Statement, shell: Shell) -> None:
        words = list(statement.words)
        assignments = []
        while words and ASSIGNMENT.fullmatch(words[0]):
            assignments.append(words.pop(0))
        if statement.ends_with in ("|", "&"):
            self.doubt("a pipe, or a command in the background")
        argv = [argument for word in words for argument in expand(word, shell.variables)]
        if words and assignments:
            shell = dataclasses.replace(shell, variables=dict(shell.variables), exported=set(shell.exported))
        for word in assignments:
            self._assign(word, statement.array, shell, exports=bool(words))

        if words[:1] == ["export"] and not any(word.startswith("-") for word in words):
            for word in words[1:]:
                self._assign(word, statement.array, shell, exports=True)
        elif words or statement.redirections:
            may_fail = shell.ends_on_error and statement.ends_with == "||"
            shell.ends_on_error &= not may_fail
            self._command(argv, shell)
            shell.ends_on_error |= may_fail
            self._redirect(statement, shell, lasts=argv == ["exec"] or self.start.arguments is not None)

    def _assign(self, word: str, array: list[str] | None, shell: Shell, exports: bool) -> None:
        assignment = ASSIGNMENT.fullmatch(word)
        name = assignment["name"] if assignment else word
        if name == "IFS" or not name.isidentifier():
            self.doubt("an assignment that cannot be followed")
            return
        if exports:
            shell.exported.add(name)
        if assignment is None:
            return
        earlier = shell.variables.get(name, shell.variables.get(ANY_OTHER, [])) if assignment["appends"] else []
        if array is not None and not assignment["value"]:
            shell.assign(name, [*earlier, *(value for item in array for value in expand(item, shell.variables))])
        else:
            shell.assign(name, ["".join(earlier[:1]) + expand_whole(assignment["value"], shell.variables)])

    def _command(self, argv: list[str], shell: Shell) -> None:
        name, *words = argv or [":"]
        if name in (":", "true", "echo") or argv == ["exec"]:
            return
        if name == "exec":
            self.run(words, shell)
        elif name in (".", "source") and len(words) == 1:
            self._source(shell.path(words[0]), shell)
        elif name == "set" and all(re.fullmatch(r"[-+][aeuxEo]+|pipefail|errexit|nounset", word) for word in words):
            for word in (word for word in words if re.fullmatch(r"[-+]\w*a\w*", word)):
                shell.exports_all = word.startswith("-")
            for word in (word for word in words if re.fullmatch(r"[-+]\w*e\w*", word)):
                shell.ends_on_error = word.startswith("-")
        elif name == "unset" and all(word.isidentifier() for word in words):
            for word in words:
                shell.variables.pop(word, None)
        elif name == "cd" and len(words) == 1:
            shell.cwd = shell.path(words[0])
            self._directive("WorkingDirectory", shell.cwd)
        elif name == "umask" and len(words) == 1 and words[0].isdigit():
            self._directive("UMask", words[0])
        elif name == "ulimit" and words and len(words) % 2 == 0 and set(words[::2]) <= _LIMITS.keys():
            for option, value in zip(words[::2], words[1::2]):
                self._limit(option, value)
        else:
            self.run(argv, shell)
            if name in (*_SETTERS, "set", "declare", "readonly", "export"):
                shell.forget()

    def _source(self, path: str, shell: Shell) -> None:
        venv = path.removesuffix("/bin/activate")
        if venv != path:
            self.start.scripts.append(path)
        if UNKNOWN not in path and os.path.isfile(f"{venv}/pyvenv.cfg"):
            shell.venv = venv
            return
        shell.depth += 1
        self._read_file(path, shell)
        shell.depth -= 1

    def _limit(self, option: str, value: str) -> None:
        if value == "unlimited":
            self._directive(_LIMITS[option], "infinity")
        elif value == "0" or (value.isdigit() and option in ("-n", "-u")):
            self._directive(_LIMITS[option], value)
        elif value.isdigit() and option in ("-l", "-s"):
            self._directive(_LIMITS[option], f"{value}K")
        else:
            self._directive(_LIMITS[option], UNKNOWN)

    def _redirect(self, statement: Statement, shell: Shell, lasts: bool) -> None:
        """`lasts` says whether the server's own output goes there."""
        for operator, word in statement.redirections:
            target = expand_whole(word, shell.variables)
            if operator.endswith("&") and target in ("1", "2"):
                continue
            if target == "/dev/null" and (operator == "<" or not lasts):
                continue
            if lasts and re.fullmatch(r"[12&]?>>?", operator):
                self._send_output(operator, shell.path(target))
            else:
                self.doubt("a redirection that cannot be followed")

    @abstractmethod
    def _send_output(self, operator: str, path: str) -> None: ...

    def _directive(self, key: str, value: str) -> None:
        if UNKNOWN in value or "\n" in value:
            self.doubt(f"its {key} is worked out as the server starts")
        else:
            self.start.directives[key] = [value.replace("%", "%%")]


def interpreter_of(path: str) -> list[str]:
    """The words of a script's #! line. Empty for any other program."""
    if UNKNOWN in path or not os.path.isfile(path):
        return []
    with contextlib.suppress(OSError), open(path, "rb") as file:
        first = file.readline(512).decode(errors="replace")
        if first.startswith("#!"):
            return first[2:].split()
    return []
