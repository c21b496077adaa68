"""Having Ansible read an inventory, in a process of its own. That takes most of a second, so it is not waited for."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet.inventory import resolver
from orchestrator.fleet.inventory.outline import OutlineCache
from orchestrator.fleet.transport.environment import ansible_environment
from orchestrator.userfiles import check_yaml, shown

_DEADLINE = 600


class InventoryReader:
    def __init__(self, path: Path, limit: str | None, stack: str | None) -> None:
        if path.is_file() and path.suffix in (".YML", ".YAML", ".JSON"):
            message = f"{shown(path)}: Ansible knows this format only by the ending {path.suffix.lower()}"
            raise BadInput(message, "rename it")
        if limit is not None and not limit.strip(" \t\n,:"):
            raise BadInput("--limit is empty", "leave it out to take every host")
        self.path, self.limit, self.stack, self.memo = path, limit, stack, OutlineCache(path)
        self.terms = [term.strip().lstrip("!&") for term in re.split(r",|:(?![^\[]*\])", limit or "") if term.strip()]
        self._running = ThreadPoolExecutor(1).submit(
            subprocess.run,
            [sys.executable, "-P", resolver.__file__],
            input=json.dumps({"source": str(path), "limit": [*self.terms, *filter(None, [limit])], "stack": stack}),
            capture_output=True,
            text=True,
            encoding="utf-8",
            errors="replace",
            timeout=_DEADLINE,
            # A dynamic inventory or a lookup may need the operator's cloud credentials.
            env={**os.environ, **ansible_environment()},
        )

    def result(self) -> dict[str, Any]:
        """What `resolver.resolve` returned."""
        self._check_files()
        try:
            ended = self._running.result()
        except subprocess.TimeoutExpired:
            message = f"{shown(self.path)}: Ansible did not finish reading it in {_DEADLINE} s"
            raise CannotTell(message, "is a dynamic inventory, a lookup or a vault script waiting?") from None
        try:
            resolved: dict[str, Any] = json.loads(ended.stdout.splitlines()[-1], object_hook=_typed)
        except (IndexError, ValueError):
            resolved = {"error": "".join(ended.stderr.strip().splitlines()[-1:])}
        if "error" in resolved:
            details = re.findall(r"(?m)^\[WARNING\]: (Failed to parse.*)", ended.stderr)
            plugin = "yaml" if "y" in self.path.suffix else "ini"
            relevant = [line for line in details if f"'{plugin}'" in line] or details
            vault = "name a password file in ANSIBLE_VAULT_PASSWORD_FILE" if "ecrypt" in resolved["error"] else None
            raise BadInput(f"{shown(self.path)}: {resolved['error']}", vault or "".join(relevant[-1:]) or None)
        return resolved

    def _check_files(self) -> None:
        folder, own = (self.path, self.path.glob("*")) if self.path.is_dir() else (self.path.parent, [self.path])
        for file in [*folder.glob("*_vars/*"), *folder.glob("*_vars/*/*"), *own]:
            if file.suffix in (".yml", ".yaml") and file.is_file():
                check_yaml(file)


def _typed(mapping: dict[str, Any]) -> Any:
    """A number that is still a number, in JSON too, but whose text is what the operator typed."""
    if resolver.TYPED not in mapping:
        return mapping
    number, text = mapping[resolver.TYPED]
    return type("Typed", (type(number),), {"__str__": lambda self: text})(number)
