"""Calling a function of `orchestrator.remote` on a host where nothing is installed.

The package's source travels on stdin and is imported from memory. Calls go out pickled; replies come
back as JSON and are checked against the function's return type, so a host cannot make the controller run anything.
"""

import ast
import importlib.util
import json
import marshal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError

from orchestrator import remote
from orchestrator.errors import HostError
from orchestrator.remote import rpc
from orchestrator.remote.rpc import PYTHON_ARGUMENTS, REPLY, call_line, pack

R = TypeVar("R")
# Every host's thread misses a cache at the same moment, and each would do the same work.
_preparing = threading.Lock()


def command(python: str) -> list[str]:
    return [*python.split(), *PYTHON_ARGUMENTS]


@cache
def _modules() -> dict[str, Path]:
    """By dotted name."""
    top = Path(remote.__file__).parent
    paths = (path for path in top.rglob("*.py") if path.stem != "__init__")
    return {".".join([remote.__name__, *path.relative_to(top).with_suffix("").parts]): path for path in paths}


def _needed_by(module: str) -> set[str]:
    needed = [rpc.__name__, module]
    for name in needed:  # grows as imports are found
        needed += _imported_by(name) - set(needed)
    return set(needed)


def _imported_by(module: str) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(_modules()[module].read_bytes())):
        if isinstance(node, ast.ImportFrom):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            names |= {parent, *(f"{parent}.{each.name}" for each in node.names)}
    return names & _modules().keys()


def greeting(only_for: str | None = None) -> str:
    """What a new process must be sent before its first call: every module, or one and those that it imports."""
    with _preparing:
        return _greeting(only_for)


@cache
def _greeting(only_for: str | None) -> str:
    names = sorted(_needed_by(only_for) if only_for else _modules())
    sources = {name: _modules()[name].read_bytes() for name in names}
    packages = dict.fromkeys(["orchestrator", *(name.rpartition(".")[0] for name in names)], b"")
    words = [pack(marshal.dumps(packages | sources, 4))]
    if not only_for:
        # What this command has imported, a host will too. Compiling it there would be a third of an audit's work,
        # so it also travels compiled, for hosts whose Python is our version.
        loaders = [SourceFileLoader(name, str(path)) for name, path in _modules().items() if name in sys.modules]
        compiled = dict.fromkeys(packages, b"") | {loader.name: loader.get_code(loader.name) for loader in loaders}
        words += [importlib.util.MAGIC_NUMBER.hex(), pack(marshal.dumps(compiled))]
    return f"dsv4ops {' '.join(words)}\n"


def request(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    timeout: float = 3600,
) -> str:
    """All the input of a process that makes one call, as in a playbook."""
    return greeting(function.__module__) + call_line(function, arguments, options or {}, timeout)


@cache
def _adapter(function: Callable[..., R]) -> TypeAdapter[R]:
    return TypeAdapter(get_type_hints(function)["return"])


def reply(function: Callable[..., R], output: str) -> R:
    # A login script may have printed something first.
    answer = json.loads(output.rpartition(REPLY)[2].partition("\n")[0])
    if "problem" in answer:
        raise HostError(answer["problem"])
    with _preparing:
        adapter = _adapter(function)
    try:
        result: R = adapter.validate_python(answer["result"])
    except ValidationError as invalid:
        place = ".".join(map(str, invalid.errors()[0]["loc"]))
        raise HostError(f"its answer to {function.__name__} makes no sense at {place}") from None
    return result
