"""Which SGLang a server imports, and whether its files are what the release, pip or git put there."""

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
from orchestrator.remote.layout import release_folder
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import Server
from orchestrator.remote.releases.checkout import Checkout, Repository, is_litter, package_files, repository_of
from orchestrator.remote.releases.staging import file_sha256, tree_digest

RELEASE_VARIABLE = "DSV4OPS_RELEASE"
DEPLOYMENT_VARIABLE = "DSV4OPS_DEPLOYMENT"
BUILT_IN = "/opt/dsv4ops-release"
"""Where an image from `build --image` has its manifest."""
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
    copy_digest: str | None = None
    """Of its files, if nothing records what they should be: it is no release, no pip install and no checkout."""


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
    origin: str = ""
    """In a container: how it came to differ."""


@dataclass
class Code:
    expected_package: str
    manifest_intact: bool
    differences: list[Difference]
    newer_than_process: list[str]
    checkout: Checkout | None = None
    own_files: dict[str, str | None] = field(default_factory=dict)
    """The SHA-256 of each file that people have changed, by a commit or by hand. None if they deleted it."""
    in_image: list[str] = field(default_factory=list)
    """Files in which a container's image itself differs from the upstream commit of its clone."""


def locate(server: Server) -> Location:
    found = ast.literal_eval(server.run_python(_LOCATE, server.first_path))
    if not found["package"]:
        raise Problem(f"{server.python} no longer finds the sglang package that the server started from")
    if allowed := server.env.get("SGLANG_PLUGINS", "").strip():
        names = [name.strip() for name in allowed.split(",")]
        found["plugins"] = {name: owner for name, owner in found["plugins"].items() if name in names}
    return Location(**found)


def holds_sglang(folder: str) -> bool:
    """Python looks in its working folder before anywhere else, so such a one would hide a release."""
    return os.path.exists(os.path.join(folder, "sglang/__init__.py"))


def manifest_folder(server: Server, root: str) -> Path:
    """Of the release that it runs. Only a rollout sets the deployment."""
    is_deployed = DEPLOYMENT_VARIABLE in server.env or not os.path.isdir(BUILT_IN)
    return Path(release_folder(root, server.env[RELEASE_VARIABLE])) if is_deployed else Path(BUILT_IN)


def read_manifest(release_dir: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads(read_text(release_dir / "manifest.json"))
    except (FileNotFoundError, ValueError):
        raise Problem(f"{release_dir}/manifest.json is missing or damaged") from None
    if manifest.get("format") != 1:
        raise Problem(f"{release_dir}/manifest.json has format {manifest.get('format')}: upgrade dsv4ops")
    return manifest


def is_intact(manifest: dict[str, Any]) -> bool:
    listed = {name: entry["sha256"] for name, entry in manifest["files"].items()}
    return bool(tree_digest(listed) == manifest["tree_digest"])


def running_digests(package: str) -> dict[str, str]:
    return {name: file_sha256(path) for name, path in package_files(package).items()}


def pip_record(dist_info: Path) -> dict[str, dict[str, Any]]:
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
    if not release and (repository := repository_of(location.package)):
        return _verify_checkout(server, repository)
    if not (release or is_pips(location)):
        location.copy_digest = tree_digest(running_digests(location.package))
    if release:
        top = walk = Path(release_folder(root, release))
        manifest = read_manifest(top)
        files = manifest["files"]
        intact = is_intact(manifest)
    elif location.installed:
        top = Path(location.installed).parent
        files, walk = pip_record(Path(location.installed)), top / "sglang"
    else:
        raise Problem(f"{location.package} is neither a release nor installed by pip: nothing to compare it with")
    differences, changed = compare(top, files, walk)
    newer = sorted(name for name, when in changed.items() if when > server.started + 1)
    own = _hashes(top, [each.path for each in differences if not is_litter(each.path)])
    return Code(os.path.realpath(top / "sglang"), intact, differences, newer, own_files=own)


def is_pips(location: Location) -> bool:
    """Whether the package is the one that a wheel's installation put beside its metadata."""
    if not (location.installed and location.installed.endswith(".dist-info")):
        return False
    return os.path.realpath(Path(location.installed).with_name("sglang")) == os.path.realpath(location.package)


def _verify_checkout(server: Server, repository: Repository) -> Code:
    checkout, edits = repository.describe(), repository.uncommitted
    committed = [path for commit in checkout.commits for path in commit.files if not is_litter(path)]
    newer = [name for name, path in repository.on_disk.items() if path.stat().st_ctime > server.started + 1]
    differences = [Difference(path, kind) for path, kind in edits.items()]
    own = _hashes(repository.package.parent, sorted({*committed, *edits}))
    return Code(str(repository.package), True, differences, newer, checkout, own)


def _hashes(top: Path, names: list[str]) -> dict[str, str | None]:
    paths = {name: top / name for name in names if not (top / name).is_dir()}
    return {name: file_sha256(path) if path.is_file() else None for name, path in paths.items()}


def base_version(server: Server, location: Location | None, root: str) -> str | None:
    """Of the release or the checkout that it runs. Its own word may be that of a build with commits on top."""
    if server.env.get(RELEASE_VARIABLE):
        return str(read_manifest(manifest_folder(server, root))["base"]["version"])
    repository = repository_of((location or locate(server)).package)
    return repository.base_version if repository else None
