"""Which of a fleet's variables and flags another base drops, or gives a new default."""

import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.errors import CannotTell
from orchestrator.remote.sglang import registry
from orchestrator.remote.sglang.arguments import flag_registry, removed_options
from orchestrator.stack.bases.base import Base
from orchestrator.stack.layout import PACKAGE

_SOURCES = (".py", ".cuh", ".cu", ".cpp", ".h")


@dataclass(frozen=True)
class SettingChange:
    name: str
    change: str  # "dropped", "new-default", or "unknown" where the source does not tell
    old: Any = None
    new: Any = None
    advice: str = ""


@dataclass
class _Known:
    """Of the names that were asked for."""

    defaults: dict[str, Any]
    """`...` is a default that reading the source does not tell."""
    refused: dict[str, str]
    """With upstream's advice. A value is named with its flag."""
    has_flags: bool


def setting_changes(old: Base, new: Base, variables: Collection[str], flags: Collection[str]) -> list[SettingChange]:
    """A flag may be given once more with its value: "--attention-backend triton"."""
    if not (variables or flags):
        return []
    flags = flags if f"{PACKAGE}srt/server_args.py" in old.paths else ()
    before, after = _known(old, variables, flags), _known(new, variables, flags)
    changes = [SettingChange(name, "dropped", advice=advice) for name, advice in after.refused.items()]
    if flags and not (before.has_flags and after.has_flags):
        advice = "reading the source found too few to be all; a rollout asks the release's own parser"
        changes.append(SettingChange("the flags", "unknown", advice=advice))
        before.defaults = {name: default for name, default in before.defaults.items() if name not in flags}
    changes += (each for each in _compare(before.defaults, after.defaults) if each.name not in after.refused)
    return sorted(changes, key=lambda each: each.name)


def _compare(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[SettingChange]:
    for name, default in before.items():
        if name not in after:
            yield SettingChange(name, "dropped")
        elif ... not in (default, after[name]) and default != after[name]:
            yield SettingChange(name, "new-default", default, after[name])


def _known(base: Base, variables: Collection[str], flags: Collection[str]) -> _Known:
    with tempfile.TemporaryDirectory(prefix="dsv4ops-") as package:
        for path, file in base.files():
            if path.startswith(PACKAGE) and path.endswith(_SOURCES):
                target = Path(package, path.removeprefix(PACKAGE))
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(file.data)
        known = _Known(dict.fromkeys(registry.env_reads(package), ...), {}, has_flags=False)
        try:
            if Path(package, "srt/environ.py").exists():
                _add_variables(known, package, variables)
            if flags:
                _add_flags(known, package)
        except (OSError, SyntaxError) as error:
            cause = str(error).replace(package, "sglang")
            raise CannotTell(
                f"cannot read the environment variables and flags of sglang {base.version}: {cause}"
            ) from error
    asked = {*variables, *flags}
    known.defaults = {name: default for name, default in known.defaults.items() if name in asked}
    known.refused = {name: advice for name, advice in known.refused.items() if name in asked}
    return known


def _add_variables(known: _Known, package: str, variables: Collection[str]) -> None:
    rules = registry.env_rules(package, list(variables))
    known.defaults |= dict.fromkeys(rules.renamed, ...)
    for name, entry in registry.env_registry(package).items():
        known.defaults[name] = ... if entry["computed"] else entry["default"]
    known.refused |= {name: advice for name, advice in rules.removed.items() if name not in rules.types}


def _add_flags(known: _Known, package: str) -> None:
    flags, removed = flag_registry(package), removed_options(package)
    known.has_flags = bool(flags)
    known.refused |= removed.flags
    for flag, entry in flags.items():
        known.defaults[flag] = entry["default"]
        known.refused |= {f"{flag} {old}": f"use {new}" for old, new in removed.values.get(entry["dest"], {}).items()}
