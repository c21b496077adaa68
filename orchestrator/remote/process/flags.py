"""A command line as argparse reads it: with aliases, abbreviations and `=`, and the last repeat winning."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass
class Flag:
    name: str
    values: list[str]
    source: str = ""
    known: bool = True


def server_arguments(argv: Sequence[str]) -> list[str] | None:
    """What follows the program, if this command starts an SGLang server."""
    for index, word in enumerate(argv):
        if word in ("sglang.launch_server", "-msglang.launch_server") or word.endswith("sglang/launch_server.py"):
            return list(argv[index + 1 :])
        if os.path.basename(word) == "sglang" and list(argv[index + 1 : index + 2]) == ["serve"]:
            return list(argv[index + 2 :])
    return None


def split_flags(arguments: Sequence[str]) -> list[Flag]:
    flags: list[Flag] = []
    for word in arguments:
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            flags.append(Flag(name, [value] if equals else []))
        elif flags:
            flags[-1].values.append(word)
        else:
            flags.append(Flag("--model-path", [word]))
    return flags


def parse_flags(arguments: Sequence[str], dests: Mapping[str, str], source: str = "") -> dict[str, Flag]:
    """Flags by the field that they set. `dests` maps each full spelling to its field."""
    parsed = {}
    for flag in split_flags(arguments):
        spellings = [flag.name] if flag.name in dests else [name for name in dests if name.startswith(flag.name)]
        known = len({dests[name] for name in spellings}) == 1
        dest = dests[spellings[0]] if known else flag.name[2:].replace("-", "_")
        parsed[dest] = Flag(spellings[0] if known else flag.name, flag.values, source, known)
    return parsed


def values_text(values: Sequence[str]) -> str:
    """A switch has no value to show."""
    return " ".join(values) if values else "on"


def values_of(setting: Any) -> list[Any]:
    """What follows a flag on a command line, from how YAML or /server_info gives it."""
    if setting is True:
        return []
    return setting if isinstance(setting, list) else [setting]
