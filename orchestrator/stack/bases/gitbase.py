"""A commit of SGLang's repository as the base of a stack."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from functools import cached_property
from pathlib import Path

from orchestrator.errors import BadInput, CannotTell
from orchestrator.paths import cache_dir
from orchestrator.stack import layout
from orchestrator.stack.bases.gitfiles import SYMLINK, GitFiles
from orchestrator.stack.config import Component, GitSource
from orchestrator.stack.git import Git, GitFailed
from orchestrator.stack.locks import cached, locked
from orchestrator.stack.tree import File

PACKAGE_COMPONENT = "sglang"

_PIP_WHEEL = '"$PYTHON" -m pip wheel --no-deps --wheel-dir "$OUT"'
# A kernel must be linked against the torch that it will run with, not the newest one that pip would fetch for it.
_OWN_TORCH = '$("$PYTHON" -c "import torch, scikit_build_core" 2>/dev/null && echo --no-build-isolation)'
_PACKAGE_INPUTS = ("rust", "proto", "README.md", "LICENSE")


class GitBase(GitFiles):
    def __init__(self, source: GitSource, components: Sequence[Component] | None, pins: Mapping[str, str]) -> None:
        self.source = source
        super().__init__(*_fetch(source, pins.get(source.pin_name)))
        if not any(path.startswith(layout.PACKAGE) for path in self.paths):
            raise BadInput(f"{source} has no {layout.PACKAGE}, so it is not laid out as SGLang is")
        if components is None:
            components = [Component("sgl-kernel")] if self._kernel_source else []
        named = {PACKAGE_COMPONENT: Component(PACKAGE_COMPONENT)}
        named |= {component.name: component for component in components}
        self.package, *self.components = map(self._completed, named.values())

    @property
    def pin(self) -> tuple[str, str]:
        return self.source.pin_name, self.commit

    @property
    def version(self) -> str:
        """What setuptools-scm would make of the tag, were the history there."""
        match = re.fullmatch(r"v?(\d+(\.\d+)+(rc\d+)?(\.post\d+)?)", self.source.ref)
        return match[1] if match else "0.0.0"

    @cached_property
    def identity(self) -> str:
        recipes = [astuple(replace(component, timeout=0)) for component in (self.package, *self.components)]
        return json.dumps([self.version, self.git.text("rev-parse", f"{self.commit}^{{tree}}"), recipes])

    def holds(self, path: str) -> bool:
        """Whether a change to `path` can reach a release."""
        if path in self.blobs and self.blobs[path].mode == SYMLINK:
            return False
        if any(component.reads(path) for component in self.components):
            return True
        return self.package.reads(path) and not any(layout.is_under(path, kernel) for kernel in layout.KERNEL_SOURCES)

    def in_package(self, path: str) -> bool:
        """Whether the file is laid over SGLang's wheel, with no compiler involved."""
        return path.startswith(layout.PACKAGE) and not any(
            layout.is_under(path, component.source) for component in self.components
        )

    def files(self) -> Iterator[tuple[str, File]]:
        return self.read_many([path for path, blob in self.blobs.items() if blob.mode != SYMLINK])

    def _has(self, folder: str) -> bool:
        return any(layout.is_under(path, folder) for path in self.paths)

    @cached_property
    def _kernel_source(self) -> str:
        return next(filter(self._has, layout.KERNEL_SOURCES), "")

    def _completed(self, given: Component) -> Component:
        if given.name == PACKAGE_COMPONENT:
            default = Component(given.name, "python", f"{_PIP_WHEEL} .", tuple(filter(self._has, _PACKAGE_INPUTS)))
        else:
            folder = self._kernel_source if given.name == "sgl-kernel" else ""
            default = Component(given.name, folder or given.name, f"{_PIP_WHEEL} {_OWN_TORCH} .")
        return replace(
            given,
            source=given.source or default.source,
            build=given.build or default.build,
            inputs=given.inputs or default.inputs,
        )


def is_fetched(source: GitSource, pins: Mapping[str, str]) -> bool:
    return source.pin_name in pins and (_mirror(source) / "done").is_dir()


def _mirror(source: GitSource) -> Path:
    return cache_dir() / "git" / hashlib.sha256(source.url.encode()).hexdigest()[:16]


def _fetch(source: GitSource, pinned: str | None) -> tuple[Git, str]:
    """A pinned commit is used wherever the ref has moved since."""
    folder = cached(_mirror(source), lambda new: Git(new).run("init", "--quiet", "--bare"))
    mirror, online = Git(folder), Git(folder, sealed=False)
    with locked(folder.parent):
        # Only a ref proves that a fetch was not cut short.
        if pinned and mirror.commit_id(f"refs/bases/{pinned}") == pinned:
            return mirror, pinned
        for stale in folder.glob("*.lock"):
            stale.unlink()
        fetch = ("--git-dir=.", "fetch", "--quiet", "--no-auto-gc")
        wanted = pinned or source.ref
        if online.attempt(*fetch, "--depth=1", "--", source.url, wanted)[0] == 0:
            commit = mirror.commit_id("FETCH_HEAD")
        else:
            # Servers refuse abbreviated ids, and some refuse any id.
            try:
                online.run(*fetch, "--depth=2147483647", "--", source.url, "+refs/*:refs/upstream/*")
            except GitFailed as error:
                said = error.said.replace(source.url, "the repository")
                raise CannotTell(f"could not fetch {source}", said) from error
            commit = mirror.commit_id(wanted) if re.fullmatch(r"[0-9a-f]{4,}", wanted) else None
        if commit is None or pinned not in (None, commit):
            if pinned:
                hint = "if the history was rewritten on purpose, delete its line from stack.lock"
                raise BadInput(f"the base {source} has the wrong hash: it lacks the pinned commit {pinned}", hint)
            raise BadInput(f'{source}: there is no branch, tag or commit "{source.ref}"')
        mirror.run("update-ref", f"refs/bases/{commit}", commit)
    return mirror, commit
