"""Running docker or podman."""

from __future__ import annotations

import contextlib
import json
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orchestrator.remote.problems import Problem

ENGINES = ("docker", "podman")
_ABSENT = ("no such", "not known", "failed to find")


@dataclass(frozen=True)
class Engine:
    name: str

    @property
    def is_installed(self) -> bool:
        return shutil.which(self.name) is not None

    def run(self, *arguments: str, timeout: float = 60) -> str:
        if not self.is_installed:
            raise Problem(f"{self.name} is not installed")
        argv = [self.name, *arguments]
        try:
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout)
        except subprocess.TimeoutExpired:
            raise Problem(f"{self.name} {arguments[0]} did not finish in {timeout:.0f} s") from None
        if done.returncode:
            raise self.failure(arguments[0], done.stderr)
        return done.stdout.decode(errors="replace")

    def failure(self, command: str, stderr: bytes) -> Problem:
        lines = stderr.decode(errors="replace").strip().splitlines()
        cause = next((line for line in reversed(lines) if "rror" in line and "level=" not in line), "".join(lines[-1:]))
        return Problem(f"{self.name} {command}: {cause[:400]}")

    def inspect(self, kind: str, name: str) -> dict[str, Any] | None:
        """Of a container or an image. None if there is none such."""
        try:
            return dict(json.loads(self.run(kind, "inspect", "--", name))[0])
        except Problem as problem:
            if any(words in str(problem).lower() for words in _ABSENT) and "connect" not in str(problem):
                return None
            raise

    @contextlib.contextmanager
    def scratch_name(self) -> Iterator[str]:
        """For a container of ours that must not outlive the block, as it would if only its client were killed."""
        name = f"dsv4ops-scratch-{secrets.token_hex(4)}"
        try:
            yield name
        finally:
            with contextlib.suppress(Problem):
                self.run("rm", "--force", "--volumes", name)
