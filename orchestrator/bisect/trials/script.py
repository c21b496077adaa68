"""The operator's own command as the test, with git-bisect's exit codes."""

import re
import subprocess
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from orchestrator.bisect.driver import TrialResult, UnusableTest
from orchestrator.bisect.search.space import GOOD_END, Chosen
from orchestrator.errors import CannotTell
from orchestrator.probes.shell import run_line

_SKIP = 125
_NOT_RUN = (126, 127)
_ABORT = 128
_RESUME = "the same command resumes the bisect"


@dataclass(frozen=True)
class Script:
    line: str
    timeout: float
    on_timeout: Literal["abort", "skip", "bad"] = "abort"

    def require_runnable(self) -> None:
        """Catches a misspelt program before a model is loaded for it. The good end's trial catches the rest."""
        if not self.line.strip():
            raise UnusableTest("--run: the command is empty")
        program = self.line.split()[0]
        if re.fullmatch(r"[\w./][\w./-]*", program) and "()" not in self.line:
            found = subprocess.run(["/bin/sh", "-c", 'command -v "$0"', program], capture_output=True)
            if found.returncode:
                raise UnusableTest(f'the command "{program}" was not found', "give its path, or put it on PATH")

    def judge(
        self, chosen: Chosen, env: Mapping[str, str], secrets: Iterable[str] = (), stop: threading.Event | None = None
    ) -> TrialResult:
        code, last = run_line(self.line, env, self.timeout, stop, secrets)
        if code is None:
            hung = f"the test hangs: it timed out after {self.timeout:g} s, and was killed"
            if self.on_timeout == "abort":
                raise CannotTell(
                    hung, f"raise --timeout, or pass --on-timeout bad if that is the regression\n{_RESUME}"
                )
            return TrialResult(self.on_timeout, hung)
        code = _ABORT - code if code < 0 else code
        evidence = f"exit {code}: {last}".rstrip(": ")
        if code >= _ABORT:
            raise CannotTell(f"the test aborted the bisect, with {evidence}", _RESUME)
        if code in _NOT_RUN and chosen == GOOD_END:
            raise UnusableTest(f"the command was not found or could not be run: {evidence}")
        return TrialResult("good" if code == 0 else "skip" if code == _SKIP else "bad", evidence)
