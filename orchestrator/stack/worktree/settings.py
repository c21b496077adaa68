"""Which of a fleet's variables and flags another base drops, or gives a new default."""

import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.errors import CannotTell
from orchestrator.remote.sglang import registry
from orchestrator.stack.bases.base import Base
from orchestrator.stack.layout import PACKAGE

_SOURCES = (".py", ".cuh", ".cu", ".cpp", ".h")


@dataclass(frozen=True)
class SettingChange:
    name: str
    change: str  # "dropped" or "new-default"
    old: Any = None
    new: Any = None


def setting_changes(old: Base, new: Base, variables: Collection[str], flags: Collection[str]) -> list[SettingChange]:
    if not (variables or flags):
        return []
    flags = flags if f"{PACKAGE}srt/server_args.py" in old.paths else ()
    return list(_compare(_defaults(old, variables, flags), _defaults(new, variables, flags)))


def _compare(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[SettingChange]:
    for name, default in sorted(before.items()):
        if name not in after:
            yield SettingChange(name, "dropped")
        elif ... not in (default, after[name]) and default != after[name]:
            yield SettingChange(name, "new-default", default, after[name])


def _defaults(base: Base, variables: Collection[str], flags: Collection[str]) -> dict[str, Any]:
    """Those of the names that the base knows. `...` is a default that reading the source does not tell."""
    with tempfile.TemporaryDirectory(prefix="dsv4ops-") as package:
        for path, file in base.files():
            if path.startswith(PACKAGE) and path.endswith(_SOURCES):
                target = Path(package, path.removeprefix(PACKAGE))
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(file.data)
        try:
            known: dict[str, Any] = dict.fromkeys(registry.env_reads(package), ...)
            if Path(package, "srt/environ.py").exists():
                for name, entry in registry.env_registry(package).items():
                    known[name] = ... if entry["computed"] else entry["default"]
            if flags:
                for flag, entry in registry.flag_registry(package).items():
                    known[flag] = entry["default"]
        except (OSError, SyntaxError) as error:
            cause = str(error).replace(package, "sglang")
            raise CannotTell(f"cannot read the variables and flags of sglang {base.version}: {cause}") from error
    return {name: known[name] for name in (*variables, *flags) if name in known}
