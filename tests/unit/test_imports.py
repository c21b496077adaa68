"""The package's shape: which way imports point, who may use which library, and that a name has one meaning."""

import ast
import graphlib
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import orchestrator

ROOT = Path(orchestrator.__file__).parent
LAYERS = [
    ["cli"],
    ["workspace", "lab"],
    ["bisect", "bench"],
    ["rollout"],
    ["gates"],
    ["adopt", "provision", "audit", "trace"],
    ["probes"],
    ["observe"],
    ["encoding"],
    ["fleet"],
    ["stack"],
    ["remote"],
]
DEPTH = {name: index for index, layer in enumerate(LAYERS) for name in layer}
SHARED = {"errors", "paths", "userfiles", "wording"}
ONLY_FOR = {"git": "stack", "fabric": "fleet", "paramiko": "fleet", "ansible_runner": "fleet", "typer": "cli"}
ONLY_FOR |= {"torch": None, "sglang": None, "tests": None}
BEHIND_THE_SEAMS = ("bisect", "bench", "rollout", "gates", "audit", "adopt", "probes", "observe")
"""These reach hosts only through a Fleet, which is what lets the simulator run them."""
IMPLEMENTATIONS = tuple(
    f"orchestrator.fleet.{name}"
    for name in (
        *("connect", "transport.ssh", "transport.ansible", "transport.rpc", "hosts.over_ssh", "store.on_hosts"),
        *("supervisors.systemd", "supervisors.shipping", "traffic.sglang_router", "topology.PrefillDecode"),
    )
)
# The files in lab/data run inside the lab's runtime.
SOURCES = {
    path.relative_to(ROOT): path.read_text()
    for path in sorted(ROOT.rglob("*.py"))
    if path.parent != ROOT / "lab/data" and path not in (ROOT / "__main__.py", ROOT / "__init__.py")
}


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
    if home in BEHIND_THE_SEAMS and name.startswith(IMPLEMENTATIONS):
        return False
    if inner == home or inner in SHARED:
        return True
    return home not in SHARED and DEPTH[inner] > DEPTH[home]


def violations(path, source):
    return [name for name in imported(path, source) if not is_allowed(path.parts[0].removesuffix(".py"), name)]


def cycle_in(sources):
    """Among the files and folders that stand side by side in any one folder."""
    needs = defaultdict(set)
    for path, source in sources.items():
        mine = ("orchestrator", *path.with_suffix("").parts)
        for name in imported(path, source):
            theirs = name.split(".")
            fork = next((at for at, (one, other) in enumerate(zip(mine, theirs, strict=False)) if one != other), 0)
            if fork:
                needs[".".join(mine[: fork + 1])].add(".".join(theirs[: fork + 1]))
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def defined_twice(sources):
    homes = defaultdict(list)
    for path, source in sources.items():
        for node in ast.parse(source).body:
            name = node.name if isinstance(node, ast.ClassDef) else ""
            name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else name
            if re.fullmatch(r"[A-Z]\w*[a-z]\w*", name):
                homes[name].append(str(path))
    return {name: paths for name, paths in homes.items() if len(paths) > 1}


def test_imports_point_one_way():
    assert {path.parts[0].removesuffix(".py") for path in SOURCES} == {*DEPTH, *SHARED}
    found = {str(path): violations(path, source) for path, source in SOURCES.items()}
    assert {path: names for path, names in found.items() if names} == {}


def test_no_files_or_folders_import_each_other_in_a_cycle():
    assert cycle_in(SOURCES) is None


def test_each_public_type_name_is_defined_once():
    assert defined_twice(SOURCES) == {}


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("audit/run.py", "from orchestrator.rollout.plan.plan import Plan"),
        ("audit/run.py", "def late():\n    from ..trace import search"),
        ("stack/release/build.py", "from orchestrator import fleet"),
        ("bisect/driver.py", "import orchestrator.lab.hosts"),
        ("remote/collect.py", "import yaml"),
        ("remote/collect.py", "from orchestrator.errors import BadInput"),
        ("errors.py", "from orchestrator.fleet import model"),
        ("rollout/survey.py", "import git"),
        ("rollout/run/canary.py", "from orchestrator.fleet.transport.ssh import Sessions"),
        ("gates/builtin/soak.py", "from orchestrator.fleet.supervisors.systemd import rendering"),
        ("cli/main.py", "import torch"),
    ],
)
def test_a_wrong_import_is_caught(path, line):
    assert len(violations(Path(path), line)) == 1


def test_a_cycle_between_folders_is_caught_though_no_two_files_import_each_other():
    sources = {
        Path("stack/one/a.py"): "from orchestrator.stack.other.b import B",
        Path("stack/other/c.py"): "def late():\n    from orchestrator.stack.one import d",
    }
    assert set(cycle_in(sources)) == {"orchestrator.stack.one", "orchestrator.stack.other"}


def test_a_name_with_two_meanings_is_caught():
    sources = {Path("a.py"): "class Step: ...", Path("b.py"): "Step = int\nLIMIT = 1", Path("c.py"): "LIMIT = 2"}
    assert defined_twice(sources) == {"Step": ["a.py", "b.py"]}
