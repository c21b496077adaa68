"""The environment variables that a copy of SGLang knows, and what it makes of them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.remote.sglang.source import (
    COMPUTED,
    argument_sources,
    assigned,
    class_body,
    keywords,
    literal,
    parse,
    plain,
)

_QUOTED_NAME = re.compile(rb"""["'](SGL(?:ANG)?_[A-Z0-9_a-z]+)["']""")


@dataclass
class Override:
    """The server assigns this variable whatever the operator set, if every test in `when` holds."""

    name: str
    value: str
    when: list[str]


@dataclass
class EnvRules:
    types: dict[str, str] = field(default_factory=dict)
    booleans: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    """Old names that still work, and what each stands for."""
    removed: dict[str, str] = field(default_factory=dict)
    """Names that do nothing or stop the server, each with upstream's advice if it gives any."""
    overrides: list[Override] = field(default_factory=list)
    read_directly: list[str] = field(default_factory=list)


def _registered(tree: ast.Module) -> dict[str, ast.Call]:
    pairs = map(assigned, class_body(tree, "Envs"))
    return {name: value for name, value in pairs if isinstance(value, ast.Call)}


def env_registry(package_dir: str) -> dict[str, dict[str, Any]]:
    registry = {}
    for name, call in _registered(parse(Path(package_dir, "srt/environ.py"))).items():
        default = literal(call.args[0] if call.args else keywords(call).get("default"))
        registry[name] = {"type": ast.unparse(call.func), "default": plain(default), "computed": default is COMPUTED}
    return registry


def env_reads(package_dir: str) -> set[str]:
    """Names that the code spells out for itself, outside the registry."""
    package = Path(package_dir)
    return {
        name.decode()
        for path in package.rglob("*")
        if path.suffix in (".py", ".cuh", ".cu", ".cpp", ".h") and path.is_file()
        if path != package / "srt/environ.py" and "test" not in path.relative_to(package).parts
        for name in _QUOTED_NAME.findall(path.read_bytes())
    }


def env_rules(package_dir: str, names: list[str]) -> EnvRules:
    """What this SGLang makes of variables. Its whole source is searched only if one of `names` needs that."""
    package = Path(package_dir)
    tree = parse(package / "srt/environ.py")
    rules = EnvRules()
    for name, call in _registered(tree).items():
        rules.types[name] = ast.unparse(call.func)
        if alias := literal(keywords(call).get("deprecated_name"), None):
            rules.renamed[alias] = name
    words = (node for statement in class_body(tree, "EnvBool") for node in ast.walk(statement))
    rules.booleans = [word for node in words if isinstance(node, ast.List) for word in literal(node, [])]
    _read_retirements(tree, rules)
    for path in [*package.glob("srt/entrypoints/engine.py"), *argument_sources(package)]:
        source = path.read_bytes()
        if b'startswith("SGL_")' in source:  # it checks for the old prefix only to refuse it
            modern = {name: f"SGLANG_{name[4:]}" for name in names if name.startswith("SGL_")}
            rules.removed.update({name: f"use {new}" for name, new in modern.items() if new in rules.types})
        if any(name.encode() in source for name in names):
            rules.overrides += [found for found in _overrides(parse(path), None) if found.name in names]
    unknown_names = {name for name in names if name.startswith("SGL") and name not in rules.types}
    if unknown_names:
        own = {name.decode() for name in _QUOTED_NAME.findall((package / "srt/environ.py").read_bytes())}
        rules.read_directly = sorted(env_reads(package_dir) | (own - set(rules.removed)))
    return rules


def _read_retirements(tree: ast.Module, rules: EnvRules) -> None:
    for node in ast.walk(tree):
        name, value = assigned(node) if isinstance(node, (ast.Assign, ast.AnnAssign)) else ("", None)
        if value and name in ("REMOVED_ENVS", "_DEPRECATED_ENVS"):
            for old, fate in _entries(value):
                options = keywords(fate) if isinstance(fate, ast.Call) else {"note": fate}
                if new := literal(options.get("replacement"), None):
                    rules.renamed[old] = new
                else:
                    rules.removed[old] = literal(options.get("note"), "")
        elif name == "_deprecated_ms_to_s":
            rules.renamed.update(literal(value, {}))
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "_print_deprecated_env":
            old, new = ([literal(argument, "") for argument in node.args] + [""])[:2]
            (rules.renamed if new else rules.removed)[old] = new


def _entries(table: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    """Of a mapping by variables, which may be put together from several, and by comprehensions."""
    for node in ast.walk(table):
        if isinstance(node, ast.Dict):
            pairs = [(literal(key, ""), value) for key, value in zip(node.keys, node.values)]
        elif isinstance(node, ast.DictComp):
            pairs = [(name, node.value) for name in literal(node.generators[0].iter, ())]
        else:
            continue
        yield from ((name, value) for name, value in pairs if str(name).startswith("SGL"))


def _overrides(node: ast.AST, when: list[str] | None) -> Iterator[Override]:
    """`when` is None where we cannot tell whether the code runs."""
    if isinstance(node, ast.FunctionDef) and node.name == "_set_envs_and_config":
        when = []
    if isinstance(node, ast.If):
        for child in node.body:
            yield from _overrides(child, [*(when or []), ast.unparse(node.test)])
        is_elif = len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If)
        for child in node.orelse:
            yield from _overrides(child, when if is_elif else [*(when or []), "else"])
        return
    if when is not None and isinstance(node, (ast.Expr, ast.Assign)):
        match = re.fullmatch(r"envs\.(\w+)\.set\((.*)\)|os\.environ\['(\w+)'\] = (.*)", ast.unparse(node))
        if match:
            value = literal(ast.parse(match[2] or match[4] or "x", mode="eval").body)
            if value is not COMPUTED:
                yield Override(match[1] or match[3], str(value), when)
    for inner in ast.iter_child_nodes(node):
        if isinstance(inner, ast.stmt):
            yield from _overrides(inner, when)
