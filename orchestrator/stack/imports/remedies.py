"""Whether a shipped patch is to be had for a stack, and the commands that bring it to the workers."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from orchestrator.errors import BadInput, Dsv4Error
from orchestrator.stack.series.model import Stack


@dataclass(frozen=True)
class Remedy:
    patch: str | None
    need: Literal["adopt", "add", "enable", "rollout"] = "rollout"
    """The first step that it takes."""
    remark: str = ""
    """Why there is no patch; or what is not known of this one."""


class Remedies:
    """`open_stack` gives the workspace's stack, or None if it has none. `options` choose that stack in a command."""

    def __init__(self, open_stack: Callable[[], Stack | None] = lambda: None, options: Sequence[str] = ()) -> None:
        self._open_stack, self._options = cache(open_stack), options
        self._for_the_stack = cache(self._try)

    def find(self, candidates: Sequence[str], version: str | None = None) -> Remedy:
        """The first of these that is to be had. `version` is the worker's, and counts only if there is no stack."""
        try:
            stack = self._open_stack()
            found = [self._for_the_stack(name) if stack else self._by_version(name, version) for name in candidates]
        except Dsv4Error as error:
            return Remedy(None, remark=f"cannot tell whether a shipped patch applies: {error.message.splitlines()[0]}")
        return next((remedy for remedy in found if remedy.patch), found[0])

    def steps(self, remedies: Sequence[Remedy]) -> str:
        def needing(*needs: str) -> list[str]:
            return list(dict.fromkeys(remedy.patch for remedy in remedies if remedy.patch and remedy.need in needs))

        commands = ["dsv4ops adopt USER@HOST"] if needing("adopt") else []
        if names := needing("enable"):
            commands.append(self._command("patch", "enable", *names, "--cascade"))
        if names := needing("adopt", "add"):
            commands.append(self._command("patch", "add-shipped", *names))
        return ", then: ".join([*commands, self._command("rollout", "--canary")])

    def _try(self, name: str) -> Remedy:
        stack = self._open_stack()
        assert stack
        if own := next((patch for patch in stack.patches if patch.name == name), None):
            return Remedy(name, "rollout" if own.enabled else "enable")
        from orchestrator.stack.imports.shipped import try_shipped  # slow, and most audits need no advice

        try:
            addition, _ = try_shipped(stack, [name])
        except BadInput:
            return Remedy(None, remark=f"no shipped patch for the base of {stack.name} fixes this")
        if name in addition.added:
            return Remedy(name, "add")
        return Remedy(None, remark=f"the shipped patch for this fault does not apply to {stack.name}")

    def _by_version(self, name: str, version: str | None) -> Remedy:
        from orchestrator.stack.imports.shipped import shipped_stacks

        having = [each for each in shipped_stacks() if name in {patch.name for patch in each.patches}]
        versions = [str(each.config.base).removeprefix("sglang==") for each in having]
        if version and version not in versions:
            return Remedy(None, remark=f"no shipped patch is known to fix this on SGLang {version}")
        remark = "" if version else f"for SGLang {' and '.join(versions)}"
        return Remedy(name, "adopt", remark)

    def _command(self, *words: str) -> str:
        return shlex.join(["dsv4ops", *words, *self._options])
