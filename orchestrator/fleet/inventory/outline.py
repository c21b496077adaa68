"""An inventory's names, remembered: Ansible takes a second to load one, too long for `patch list` or a key press."""

import contextlib
import hashlib
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from orchestrator.paths import cache_dir
from orchestrator.userfiles import write_atomic

_PLUGIN = re.compile(rb"""(?m)^\W*plugin["']?\s*:""")


class Outline(NamedTuple):
    names: list[str]
    """Of its hosts and groups."""
    stack: str | None
    is_certain: bool
    """Whether its files alone decide `stack`, with no template or dynamic source involved."""


class OutlineCache:
    """For an inventory's files as they are now. It holds no variable but the stack's name, and so no secret."""

    def __init__(self, inventory: Path) -> None:
        inventory = inventory.resolve()
        tops = [inventory] if inventory.is_dir() else [inventory, *inventory.parent.glob("*_vars")]
        digest, self._is_static = hashlib.sha256(), True
        for file in sorted(file for top in tops for file in _files(top)):
            data = file.read_bytes() if os.access(file, os.R_OK) else b""
            digest.update(bytes(file) + hashlib.sha256(data).digest())
            is_script = data.startswith((b"#!", b"\x7fELF")) and os.access(file, os.X_OK)
            self._is_static &= not (is_script or _PLUGIN.search(data))
        self._key = digest.hexdigest()
        self._path = cache_dir() / "outlines" / f"{hashlib.sha256(bytes(inventory)).hexdigest()[:16]}.v1.json"

    def recall(self) -> Outline | None:
        try:
            key, *fields = json.loads(self._path.read_bytes())
            return Outline(*fields) if key == self._key else None
        except (OSError, ValueError, TypeError):
            return None

    def keep(self, names: list[str], stack: str | None, is_literal: bool) -> None:
        with contextlib.suppress(OSError):
            write_atomic(self._path, json.dumps([self._key, names, stack, is_literal and self._is_static]), 0o600)


def _files(top: Path) -> list[Path]:
    # group_vars is often a link to a folder that several inventories share.
    found = (Path(folder, name) for folder, _, names in os.walk(top, followlinks=True) for name in names)
    return [path for path in (top, *found) if path.is_file()]
