"""Reading SGLang's source without importing it."""

from __future__ import annotations

import ast
from functools import lru_cache
from pathlib import Path
from typing import Any

COMPUTED = object()


def parse(path: Path) -> ast.Module:
    return _parse_source(path.read_bytes(), str(path))


@lru_cache(maxsize=4)
def _parse_source(source: bytes, name: str) -> ast.Module:
    """server_args.py is read for its flags and again for its overrides, and has thousands of lines."""
    return ast.parse(source, name)


def literal(node: ast.AST | None, otherwise: Any = COMPUTED) -> Any:
    try:
        return ast.literal_eval(node) if node else otherwise
    except (ValueError, TypeError):
        return otherwise


def plain(value: Any) -> Any:
    if value is COMPUTED:
        return None
    return list(value) if isinstance(value, (tuple, set)) else value


def keywords(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


def assigned(statement: ast.stmt) -> tuple[str, ast.expr | None]:
    target = statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "target", None)
    return (target.id, getattr(statement, "value", None)) if isinstance(target, ast.Name) else ("", None)


def class_body(tree: ast.Module, name: str) -> list[ast.stmt]:
    return next((node.body for node in tree.body if isinstance(node, ast.ClassDef) and node.name == name), [])


def argument_sources(package: Path) -> list[Path]:
    return [*package.glob("srt/server_args.py"), *sorted(package.glob("srt/arg_groups/*.py"))]
