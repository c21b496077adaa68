"""Stacks of patches on a pinned base, and the releases that are built from them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.stack.adopt import add_edits
    from orchestrator.stack.build import build_release
    from orchestrator.stack.model import Stack, open_stack
    from orchestrator.stack.platforms import Platform
    from orchestrator.stack.pypi import fetch_base
    from orchestrator.stack.release import Release, ReleasePatch

__all__ = ["Platform", "Release", "ReleasePatch", "Stack", "add_edits", "build_release", "fetch_base", "open_stack"]

# Loaded on first use: `patch list` must not wait for GitPython.
_HOMES = {
    "Platform": "platforms",
    "Release": "release",
    "ReleasePatch": "release",
    "Stack": "model",
    "add_edits": "adopt",
    "build_release": "build",
    "fetch_base": "pypi",
    "open_stack": "model",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(name)
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
