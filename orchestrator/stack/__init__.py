"""Stacks of patches on a pinned base, and the releases that are built from them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.stack.bases.platforms import Platform
    from orchestrator.stack.bases.pypi import fetch_base
    from orchestrator.stack.imports.adopt import add_edits
    from orchestrator.stack.release.build import build_release
    from orchestrator.stack.release.built import Release, ReleasePatch
    from orchestrator.stack.series.model import Stack, open_stack

__all__ = ["Platform", "Release", "ReleasePatch", "Stack", "add_edits", "build_release", "fetch_base", "open_stack"]

# Loaded on first use: `patch list` must not wait for GitPython.
_HOMES = {
    "Platform": "bases.platforms",
    "Release": "release.built",
    "ReleasePatch": "release.built",
    "Stack": "series.model",
    "add_edits": "imports.adopt",
    "build_release": "release.build",
    "fetch_base": "bases.pypi",
    "open_stack": "series.model",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(name)
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
