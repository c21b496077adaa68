"""The one boundary to git. What it computes must not depend on the user's configuration or environment."""

import os
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import CannotTell
from orchestrator.stack.diffs.diff import decode

if TYPE_CHECKING:
    import git

_SEALED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_EDITOR": "true",
    **{f"GIT_{who}_{what}": "dsv4ops" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}
_SEALED_OPTIONS = ("core.attributesFile", "core.excludesFile", "core.hooksPath")
_HARMLESS = ("GIT_EXEC_PATH", "GIT_PYTHON")
_ACCESS = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG", "GIT_PROXY", "GIT_HTTP", "GIT_ALLOW_PROTOCOL")


Input = bytes | Iterable[bytes]


class GitFailed(CannotTell):
    def __init__(self, verb: str, said: str) -> None:
        super().__init__(f"git {verb} failed: {said}")
        self.said = said


class Git:
    """`sealed=False` is for the user's own repositories and remotes, which need their credentials and trust."""

    def __init__(self, folder: Path, sealed: bool = True) -> None:
        self.folder = folder
        kept = _HARMLESS if sealed else _HARMLESS + _ACCESS
        # GitPython can add variables but not remove them, and a hook's GIT_DIR would send us to another repository.
        stray = [f"-u{name}" for name in os.environ if name.startswith("GIT_") and not name.startswith(kept)]
        self._unset = ["env", *stray] if stray else []
        self._env = {"GIT_TERMINAL_PROMPT": "0"}
        self._options = []
        if sealed:
            self._env |= {**_SEALED, "GIT_CEILING_DIRECTORIES": str(folder.resolve().parent)}
            self._options = [word for option in _SEALED_OPTIONS for word in ("-c", f"{option}={os.devnull}")]

    @cached_property
    def _git(self) -> "git.Git":
        try:
            import git
        except ImportError as error:
            raise CannotTell("git is not installed, or not on PATH", "install git 2.32 or later") from error
        return git.Git(self.folder)

    def attempt(self, *arguments: str, stdin: Input = b"") -> tuple[int, bytes, str]:
        """The exit status, the output and the complaints."""
        prefix = [*self._unset, *(f"{name}={value}" for name, value in self._env.items())] if self._unset else []
        with tempfile.TemporaryFile() as source:
            source.writelines([stdin] if isinstance(stdin, bytes) else stdin)
            source.seek(0)
            status, output, said = self._git.execute(
                [*prefix, "git", *self._options, *arguments],
                istream=source,
                env=self._env,
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
            )
        return status, output, said.strip()

    def run(self, *arguments: str, stdin: Input = b"") -> bytes:
        status, output, said = self.attempt(*arguments, stdin=stdin)
        if status:
            raise GitFailed(arguments[0], said or decode(output).strip())
        return output

    def text(self, *arguments: str, stdin: Input = b"") -> str:
        return decode(self.run(*arguments, stdin=stdin)).strip()

    def commit_id(self, revision: str) -> str | None:
        status, output, _ = self.attempt("rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return None if status else decode(output).strip()
