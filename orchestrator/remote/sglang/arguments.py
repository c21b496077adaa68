"""The flags that a copy of SGLang knows, and those that it refuses."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.remote.sglang.source import (
    argument_sources,
    assigned,
    class_body,
    keywords,
    literal,
    parse,
    plain,
)

_FEWEST_FLAGS = 150
"""Every SGLang since 0.5.12 has over 400."""


@dataclass
class RemovedOptions:
    """What stops this SGLang at its start, each with upstream's advice."""

    flags: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    """By the field that the flag sets."""


def removed_options(package_dir: str) -> RemovedOptions:
    removed = RemovedOptions()
    for path in argument_sources(Path(package_dir)):
        if re.search(rb"(?m)^REMOVED_(FLAGS|CHOICES)\b", path.read_bytes()):
            tables = dict(map(assigned, parse(path).body))
            removed.flags.update(literal(tables.get("REMOVED_FLAGS"), {}))
            choices = tables.get("REMOVED_CHOICES")
            if isinstance(choices, ast.Dict):
                for key, value in zip(choices.keys, choices.values):
                    removed.values[literal(key)] = literal(
                        tables.get(value.id) if isinstance(value, ast.Name) else value, {}
                    )
    return removed


def _annotated_fields(
    package: Path, server_args: ast.Module
) -> Iterator[tuple[str, ast.expr | None, str, dict[str | None, ast.expr] | None]]:
    """Each one's name, default and type, and the options of its flag. With no help text it has no flag.

    From 0.5.14 on, most flags are such fields. From 0.5.20 on they are in files of their own, a few beside a model.
    """
    of_models = (path for path in package.glob("srt/configs/*.py") if b"_NS_PATH" in path.read_bytes())
    for source in (server_args, *map(parse, sorted([*package.glob("srt/arg_groups/fields/*.py"), *of_models]))):
        for node in (each for holder in source.body if isinstance(holder, ast.ClassDef) for each in holder.body):
            if isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation).startswith("A["):
                kind, *notes = getattr(getattr(node.annotation, "slice", None), "elts", [node.annotation])
                described = [note for note in notes if not ast.unparse(note).startswith("NS(")]
                calls = [keywords(note) for note in described if isinstance(note, ast.Call)]
                yield (*assigned(node), ast.unparse(kind), (calls or [{}])[0] if described else None)


def flag_registry(package_dir: str) -> dict[str, dict[str, Any]]:
    """Every spelling of every flag, but for removed ones. Empty if this SGLang declares them in a way that is new."""
    package = Path(package_dir)
    tree = parse(package / "srt/server_args.py")
    defaults = {name: literal(value) for name, value in map(assigned, class_body(tree, "ServerArgs"))}
    flags: dict[str, dict[str, Any]] = {}

    def add(names: list[str], dest: str, default: Any, switch: bool, options: Collection[str | None] = ()) -> None:
        needs_value = not (switch or {"action", "nargs"} & set(options))
        entry = {"dest": dest, "default": plain(default), "switch": switch, "needs_value": needs_value}
        flags.update(dict.fromkeys(names, entry))

    for dest, value, kind, options in _annotated_fields(package, tree):
        defaults[dest] = literal(value)
        if options is not None and not literal(options.get("no_cli"), False):
            name = literal(options.get("cli_name"), None) or "--" + dest.replace("_", "-")
            action = ast.unparse(options["action"]) if "action" in options else ""
            if "BooleanOptional" in action:
                add([f"--no-{name[2:]}"], f"no_{dest}", False, True)
            switch = kind in ("bool", "Optional[bool]", "bool | None") and action != "'store'"
            add([name, *literal(options.get("aliases"), [])], dest, defaults[dest], switch, options)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "add_argument":
            names = [name for name in (literal(argument, "") for argument in node.args) if name.startswith("--")]
            if names:
                options = keywords(node)
                dest = literal(options.get("dest"), None) or names[0][2:].replace("-", "_")
                # --tensor-parallel-size fills the field tp_size, which is what /server_info reports.
                spelled = [name[2:].replace("-", "_") for name in names]
                dest = dest if dest in defaults else next((name for name in spelled if name in defaults), dest)
                action = ast.unparse(options["action"]) if "action" in options else ""
                switch = bool(re.search(r"store_(true|false|const)|StoreTrue|BooleanOptional", action))
                add(names, dest, defaults.get(dest, literal(options.get("default"))), switch, options)
                if "BooleanOptional" in action:
                    add([f"--no-{name[2:]}" for name in names], f"no_{dest}", False, True)
    return {} if len(flags) < _FEWEST_FLAGS and (package / "srt/managers/scheduler.py").exists() else flags
