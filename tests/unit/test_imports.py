"""The direction of imports, and who may use which library."""

import ast
import sys
from pathlib import Path

import pytest

import orchestrator

ROOT = Path(orchestrator.__file__).parent
LAYERS = [["cli"], ["bisect", "lab"], ["rollout"], ["audit", "trace"], ["encoding", "fleet", "stack"], ["remote"]]
DEPTH = {name: index for index, layer in enumerate(LAYERS) for name in layer}
SHARED = {"errors", "paths", "userfiles", "wording"}
ONLY_FOR = {"git": "stack", "fabric": "fleet", "paramiko": "fleet", "ansible_runner": "fleet", "typer": "cli"}
ONLY_FOR |= {"torch": None, "sglang": None, "tests": None}


def imported(path, source):
    """Dotted names, from anywhere in the file, with relative ones resolved."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = ("orchestrator", *path.parts)[: -node.level] if node.level else ()
            yield from (".".join(filter(None, [*package, node.module, each.name])) for each in node.names)


def is_allowed(home, name):
    top, inner = (*name.split("."), "")[:2]
    if home == "remote":
        return top in sys.stdlib_module_names or (top, inner) == ("orchestrator", "remote")
    if top != "orchestrator":
        return ONLY_FOR.get(top, home) == home
    if inner == home or inner in SHARED:
        return True
    return home not in SHARED and DEPTH[inner] > DEPTH[home]


def violations(path, source):
    return [name for name in imported(path, source) if not is_allowed(path.parts[0].removesuffix(".py"), name)]


def test_imports_point_one_way():
    files = {path.relative_to(ROOT) for path in ROOT.rglob("*.py")} - {Path("__main__.py"), Path("__init__.py")}
    assert {path.parts[0].removesuffix(".py") for path in files} == {*DEPTH, *SHARED}
    # The files in lab/data run inside the lab's runtime.
    found = {path: violations(path, (ROOT / path).read_text()) for path in files if path.parent != Path("lab/data")}
    assert {str(path): names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("audit/run.py", "from orchestrator.rollout.plan import Plan"),
        ("audit/run.py", "def late():\n    from ..trace import search"),
        ("stack/build.py", "from orchestrator import fleet"),
        ("bisect/bench.py", "import orchestrator.lab.hosts"),
        ("remote/collect.py", "import yaml"),
        ("remote/collect.py", "from orchestrator.errors import BadInput"),
        ("errors.py", "from orchestrator.fleet import model"),
        ("rollout/plan.py", "import git"),
        ("cli/main.py", "import torch"),
    ],
)
def test_a_wrong_import_is_caught(path, line):
    assert len(violations(Path(path), line)) == 1
