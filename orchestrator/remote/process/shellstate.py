"""What a shell knows at one line of a script: its variables, its folder and its options."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass

from orchestrator.remote.process.shellsyntax import ANY_OTHER, UNKNOWN


@dataclass
class Shell:
    variables: dict[str, list[str]]
    exported: set[str]
    cwd: str
    depth: int = 0
    exports_all: bool = False
    ends_on_error: bool = False
    venv: str | None = None

    def assign(self, name: str, values: list[str]) -> None:
        self.variables[name] = values
        if self.exports_all:
            self.exported.add(name)

    def forget(self) -> None:
        """After something that may have set any variable."""
        self.variables = {ANY_OTHER: [UNKNOWN], "@": [UNKNOWN]}

    def child(self) -> Shell:
        names = (*self.exported, ANY_OTHER)
        inherited = {name: self.variables[name] for name in names if name in self.variables}
        return Shell(inherited, set(self.exported), self.cwd, self.depth + 1, venv=self.venv)

    def path(self, name: str) -> str:
        path = os.path.join(self.cwd, name)
        # Some versions of Python cut a path at that character.
        return path if UNKNOWN in path else os.path.normpath(path)

    def which(self, program: str) -> str:
        if "/" in program:
            return self.path(program)
        folders = [f"{self.venv}/bin"] if self.venv else []
        search = ":".join([*folders, *self.variables.get("PATH", [])])
        return UNKNOWN if UNKNOWN in search + program else shutil.which(program, path=search) or UNKNOWN
