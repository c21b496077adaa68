"""The variables and flags that a copy of SGLang knows, read from its source without importing it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

_COMPUTED = object()
_FEWEST_FLAGS = 150
"""Every SGLang since 0.5.12 has over 400."""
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


@dataclass
class RemovedOptions:
    """What stops this SGLang at its start, each with upstream's advice."""

    flags: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    """By the field that the flag sets."""


def _parse(path: Path) -> ast.Module:
    return _parse_source(path.read_bytes(), str(path))


@lru_cache(maxsize=4)
def _parse_source(source: bytes, name: str) -> ast.Module:
    """server_args.py is read for its flags and again for its overrides, and has thousands of lines."""
    return ast.parse(source, name)


def _literal(node: ast.AST | None, otherwise: Any = _COMPUTED) -> Any:
    try:
        return ast.literal_eval(node) if node else otherwise
    except (ValueError, TypeError):
        return otherwise


def _plain(value: Any) -> Any:
    return None if value is _COMPUTED else list(value) if isinstance(value, (tuple, set)) else value


def _keywords(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


def _assigned(statement: ast.stmt) -> tuple[str, ast.expr | None]:
    target = statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "target", None)
    return (target.id, getattr(statement, "value", None)) if isinstance(target, ast.Name) else ("", None)


def _class_body(tree: ast.Module, name: str) -> list[ast.stmt]:
    return next((node.body for node in tree.body if isinstance(node, ast.ClassDef) and node.name == name), [])


def _registered(tree: ast.Module) -> dict[str, ast.Call]:
    pairs = map(_assigned, _class_body(tree, "Envs"))
    return {name: value for name, value in pairs if isinstance(value, ast.Call)}


def env_registry(package_dir: str) -> dict[str, dict[str, Any]]:
    registry = {}
    for name, call in _registered(_parse(Path(package_dir, "srt/environ.py"))).items():
        default = _literal(call.args[0] if call.args else _keywords(call).get("default"))
        registry[name] = {"type": ast.unparse(call.func), "default": _plain(default), "computed": default is _COMPUTED}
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
    tree = _parse(package / "srt/environ.py")
    rules = EnvRules()
    for name, call in _registered(tree).items():
        rules.types[name] = ast.unparse(call.func)
        if alias := _literal(_keywords(call).get("deprecated_name"), None):
            rules.renamed[alias] = name
    words = (node for statement in _class_body(tree, "EnvBool") for node in ast.walk(statement))
    rules.booleans = [word for node in words if isinstance(node, ast.List) for word in _literal(node, [])]
    _read_retirements(tree, rules)
    for path in [*package.glob("srt/entrypoints/engine.py"), *_argument_sources(package)]:
        source = path.read_bytes()
        if b'startswith("SGL_")' in source:  # it checks for the old prefix only to refuse it
            modern = {name: f"SGLANG_{name[4:]}" for name in names if name.startswith("SGL_")}
            rules.removed.update({name: f"use {new}" for name, new in modern.items() if new in rules.types})
        if any(name.encode() in source for name in names):
            rules.overrides += [found for found in _overrides(_parse(path), None) if found.name in names]
    strangers = {name for name in names if name.startswith("SGL") and name not in rules.types}
    if strangers:
        own = {name.decode() for name in _QUOTED_NAME.findall((package / "srt/environ.py").read_bytes())}
        rules.read_directly = sorted(env_reads(package_dir) | (own - set(rules.removed)))
    return rules


def _read_retirements(tree: ast.Module, rules: EnvRules) -> None:
    for node in ast.walk(tree):
        name, value = _assigned(node) if isinstance(node, (ast.Assign, ast.AnnAssign)) else ("", None)
        if value and name in ("REMOVED_ENVS", "_DEPRECATED_ENVS"):
            for old, fate in _entries(value):
                options = _keywords(fate) if isinstance(fate, ast.Call) else {"note": fate}
                if new := _literal(options.get("replacement"), None):
                    rules.renamed[old] = new
                else:
                    rules.removed[old] = _literal(options.get("note"), "")
        elif name == "_deprecated_ms_to_s":
            rules.renamed.update(_literal(value, {}))
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "_print_deprecated_env":
            old, new = ([_literal(argument, "") for argument in node.args] + [""])[:2]
            (rules.renamed if new else rules.removed)[old] = new


def _entries(table: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    """Of a mapping by variables, which may be put together from several, and by comprehensions."""
    for node in ast.walk(table):
        if isinstance(node, ast.Dict):
            pairs = [(_literal(key, ""), value) for key, value in zip(node.keys, node.values)]
        elif isinstance(node, ast.DictComp):
            pairs = [(name, node.value) for name in _literal(node.generators[0].iter, ())]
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
            value = _literal(ast.parse(match[2] or match[4] or "x", mode="eval").body)
            if value is not _COMPUTED:
                yield Override(match[1] or match[3], str(value), when)
    for inner in ast.iter_child_nodes(node):
        if isinstance(inner, ast.stmt):
            yield from _overrides(inner, when)


def _argument_sources(package: Path) -> list[Path]:
    return [package / "srt/server_args.py", *sorted(package.glob("srt/arg_groups/*.py"))]


def removed_options(package_dir: str) -> RemovedOptions:
    removed = RemovedOptions()
    for path in _argument_sources(Path(package_dir)):
        if path.is_file() and re.search(rb"(?m)^REMOVED_(FLAGS|CHOICES)\b", path.read_bytes()):
            tables = dict(map(_assigned, _parse(path).body))
            removed.flags.update(_literal(tables.get("REMOVED_FLAGS"), {}))
            choices = tables.get("REMOVED_CHOICES")
            for key, value in zip(choices.keys, choices.values) if isinstance(choices, ast.Dict) else ():
                removed.values[_literal(key)] = _literal(tables.get(getattr(value, "id", ""), value), {})
    return removed


def _annotated_fields(
    package: Path, server_args: ast.Module
) -> Iterator[tuple[str, ast.expr | None, str, dict[str | None, ast.expr] | None]]:
    """Each one's name, default and type, and the options of its flag. With no help text it has no flag.

    From 0.5.14 on, most flags are such fields. From 0.5.20 on they are in files of their own, a few beside a model.
    """
    of_models = (path for path in package.glob("srt/configs/*.py") if b"_NS_PATH" in path.read_bytes())
    for source in (server_args, *map(_parse, sorted([*package.glob("srt/arg_groups/fields/*.py"), *of_models]))):
        for node in (each for holder in source.body if isinstance(holder, ast.ClassDef) for each in holder.body):
            if isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation).startswith("A["):
                kind, *notes = getattr(getattr(node.annotation, "slice", None), "elts", [node.annotation])
                described = [note for note in notes if not ast.unparse(note).startswith("NS(")]
                calls = [_keywords(note) for note in described if isinstance(note, ast.Call)]
                yield (*_assigned(node), ast.unparse(kind), (calls or [{}])[0] if described else None)


def flag_registry(package_dir: str) -> dict[str, dict[str, Any]]:
    """Every spelling of every flag, but for removed ones. Empty if this SGLang declares them in a way that is new."""
    package = Path(package_dir)
    tree = _parse(package / "srt/server_args.py")
    defaults = {name: _literal(value) for name, value in map(_assigned, _class_body(tree, "ServerArgs"))}
    flags: dict[str, dict[str, Any]] = {}

    def add(names: list[str], dest: str, default: Any, switch: bool, options: Collection[str | None] = ()) -> None:
        needs_value = not (switch or {"action", "nargs"} & set(options))
        entry = {"dest": dest, "default": _plain(default), "switch": switch, "needs_value": needs_value}
        flags.update(dict.fromkeys(names, entry))

    for dest, value, kind, options in _annotated_fields(package, tree):
        defaults[dest] = _literal(value)
        if options is not None and not _literal(options.get("no_cli"), False):
            name = _literal(options.get("cli_name"), None) or "--" + dest.replace("_", "-")
            action = ast.unparse(options["action"]) if "action" in options else ""
            if "BooleanOptional" in action:
                add([f"--no-{name[2:]}"], f"no_{dest}", False, True)
            switch = kind in ("bool", "Optional[bool]", "bool | None") and action != "'store'"
            add([name, *_literal(options.get("aliases"), [])], dest, defaults[dest], switch, options)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "add_argument":
            names = [name for name in (_literal(argument, "") for argument in node.args) if name.startswith("--")]
            if names:
                options = _keywords(node)
                dest = _literal(options.get("dest"), None) or names[0][2:].replace("-", "_")
                # --tensor-parallel-size fills the field tp_size, which is what /server_info reports.
                spelled = [name[2:].replace("-", "_") for name in names]
                dest = dest if dest in defaults else next((name for name in spelled if name in defaults), dest)
                action = ast.unparse(options["action"]) if "action" in options else ""
                switch = bool(re.search(r"store_(true|false|const)|StoreTrue|BooleanOptional", action))
                add(names, dest, defaults.get(dest, _literal(options.get("default"))), switch, options)
                if "BooleanOptional" in action:
                    add([f"--no-{name[2:]}" for name in names], f"no_{dest}", False, True)
    return {} if len(flags) < _FEWEST_FLAGS and (package / "srt/managers/scheduler.py").exists() else flags
