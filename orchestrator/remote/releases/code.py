"""Which SGLang a server imports, and whether its files are what the release, or pip, put there."""

from __future__ import annotations

import ast
import base64
import csv
import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.remote.files import read_text
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import Server
from orchestrator.remote.releases.staging import tree_digest

RELEASE_VARIABLE = "DSV4OPS_RELEASE"
# Imports nothing of SGLang's, which would take many seconds and touch the GPU. Importing importlib.metadata would be
# a third of an audit's work on a host, so it is left out where no distribution can have a plugin.
_LOCATE = """
import os, sys
sys.path[0] = sys.argv[1]
specs = (finder.find_spec("sglang", None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
spec = next(filter(None, specs), None)
found = {"package": spec and spec.origin and os.path.dirname(os.path.abspath(spec.origin)), "plugins": {}}
may_have_plugins = any(map(os.path.isfile, sys.path))
may_have_plugins |= sum(hasattr(finder, "find_distributions") for finder in sys.meta_path) > 1
for folder in filter(os.path.isdir, sys.path):
    for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
        if name.lower().endswith((".dist-info", "egg-info")):
            if name.lower().rpartition(".")[0].partition("-")[0] == "sglang":
                found.setdefault("installed", os.path.join(folder, name))
            if os.access(points := os.path.join(folder, name, "entry_points.txt"), os.R_OK):
                with open(points, "rb") as file:
                    may_have_plugins |= b"sglang.srt." in file.read()
if may_have_plugins:
    from importlib import metadata
    for dist in metadata.distributions():
        for point in dist.entry_points:
            if point.group.startswith("sglang.srt."):
                found["plugins"][point.name] = dist.metadata["Name"]
print(ascii(found))
"""


@dataclass
class Location:
    package: str
    installed: str | None = None
    """The dist-info folder that Python finds first."""
    plugins: dict[str, str] = field(default_factory=dict)


@dataclass
class PatchInfo:
    name: str
    env: dict[str, str]


@dataclass
class Difference:
    path: str
    kind: str
    """modified, missing or extra."""
    patches: list[str] = field(default_factory=list)


@dataclass
class Code:
    expected_package: str
    manifest_intact: bool
    differences: list[Difference]
    newer_than_process: list[str]


def locate(server: Server) -> Location:
    script = next((word for word in server.argv[1:3] if os.path.isfile(os.path.join(server.cwd, word))), None)
    first = os.path.dirname(os.path.realpath(os.path.join(server.cwd, script))) if script else server.cwd
    found = ast.literal_eval(server.run_python(_LOCATE, first))
    if not found["package"]:
        raise Problem(f"{server.python} no longer finds the sglang package that the server started from")
    if allowed := server.env.get("SGLANG_PLUGINS", "").strip():
        names = [name.strip() for name in allowed.split(",")]
        found["plugins"] = {name: owner for name, owner in found["plugins"].items() if name in names}
    return Location(**found)


def read_manifest(release_dir: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads(read_text(release_dir / "manifest.json"))
    except (FileNotFoundError, ValueError):
        raise Problem(f"{release_dir}/manifest.json is missing or damaged") from None
    if manifest.get("format") != 1:
        raise Problem(f"{release_dir}/manifest.json has format {manifest.get('format')}: upgrade dsv4ops")
    return manifest


def _pip_record(dist_info: Path) -> dict[str, dict[str, Any]]:
    files = {}
    for path, digest, *_ in filter(None, csv.reader(read_text(dist_info / "RECORD").splitlines())):
        if path.startswith("sglang/") and digest.startswith("sha256=") and "__pycache__" not in path:
            files[path] = {"sha256": base64.urlsafe_b64decode(digest[7:] + "==").hex(), "patches": []}
    if not files:
        raise Problem(f"{dist_info} lists no file hashes (an editable install?), so there is nothing to compare with")
    return files


def compare(top: Path, files: dict[str, dict[str, Any]], walk: Path) -> tuple[list[Difference], dict[str, float]]:
    """The differences, and when each intact file's inode last changed (unlike mtime, that cannot be set)."""
    differences, changed = [], {}
    for name, entry in files.items():
        try:
            digest = hashlib.sha256((top / name).read_bytes()).hexdigest()
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            differences.append(Difference(name, "missing", entry["patches"]))
            continue
        if digest != entry["sha256"]:
            differences.append(Difference(name, "modified", entry["patches"]))
        else:
            changed[name] = (top / name).stat().st_ctime
    for folder, folders, names in os.walk(walk):
        folders[:] = [each for each in folders if each != "__pycache__"]
        links = [each for each in folders if os.path.islink(os.path.join(folder, each))]
        for name in (os.path.relpath(os.path.join(folder, each), top) for each in names + links):
            if name not in files and name != "manifest.json":
                differences.append(Difference(name, "extra"))
    return differences, changed


def verify(server: Server, location: Location, root: str) -> Code:
    release = server.env.get(RELEASE_VARIABLE)
    intact = True
    if release:
        top = walk = Path(root, "releases", release)
        manifest = read_manifest(top)
        files = manifest["files"]
        intact = tree_digest({name: entry["sha256"] for name, entry in files.items()}) == manifest["tree_digest"]
    elif location.installed:
        top = Path(location.installed).parent
        files, walk = _pip_record(Path(location.installed)), top / "sglang"
    else:
        raise Problem(f"{location.package} is neither a release nor installed by pip: nothing to compare it with")
    differences, changed = compare(top, files, walk)
    newer = sorted(name for name, when in changed.items() if when > server.started + 1)
    return Code(os.path.realpath(top / "sglang"), intact, differences, newer)


def edited_files(installed: str) -> dict[str, str | None]:
    """Hand edits of a pip-installed SGLang, in base64; None for a deleted file."""
    top = Path(installed).parent
    differences, _ = compare(top, _pip_record(Path(installed)), top / "sglang")
    return {
        each.path: None if each.kind == "missing" else base64.b64encode((top / each.path).read_bytes()).decode()
        for each in differences
        if not each.path.endswith((".orig", ".rej", ".bak", ".swp", "~")) and not (top / each.path).is_dir()
    }
