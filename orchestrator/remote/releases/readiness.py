"""Whether a host could run a release: what the preflight reads."""

from __future__ import annotations

import json
import os
import pwd
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.remote.problems import Problem
from orchestrator.remote.process.start import SYSTEM_PATH
from orchestrator.remote.releases.code import compare, holds_sglang, read_manifest
from orchestrator.remote.releases.staging import tree_digest

_ABOUT_PYTHON = """
import json, os, platform, sys
from importlib import metadata
packages = {}
for dist in metadata.distributions():
    packages.setdefault(dist.metadata["Name"] or "", dist.version)
glibc = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
print(json.dumps(["%d.%d" % sys.version_info[:2], platform.machine(), glibc, packages]))
"""


@dataclass
class PythonRuntime:
    python: str
    machine: str
    glibc: str
    packages: dict[str, str]


@dataclass
class HostSurvey:
    runtime: PythonRuntime | None
    has_user: bool
    has_model: bool
    free_bytes: int
    obstacles: list[str] = field(default_factory=list)
    """To its launch prefix and its working folder."""


@dataclass
class StagedRelease:
    has_base: bool
    intact: bool


def about_python(python: str) -> PythonRuntime | None:
    if not shutil.which(python):
        return None
    result = subprocess.run([python, "-I", "-B", "-c", _ABOUT_PYTHON], stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        raise Problem(f"{python} does not run: {result.stderr.decode(errors='replace').strip()[-200:]}")
    return PythonRuntime(*json.loads(result.stdout.splitlines()[-1]))


def _launch_obstacles(program: str | None, folder: str | None) -> Iterator[str]:
    if program and not shutil.which(program, path=SYSTEM_PATH):
        yield f"there is no program {program}; install it, or change dsv4_launch_prefix"
    if folder and not os.path.isdir(folder):
        yield f"the working folder {folder} does not exist; make it, or change dsv4_working_folder"
    elif folder and holds_sglang(folder):
        yield f"Python would import {folder}/sglang in place of the release; change dsv4_working_folder"


def survey(
    root: str, python: str, user: str, model: str, program: str | None = None, folder: str | None = None
) -> HostSurvey:
    try:
        has_user = bool(pwd.getpwnam(user))
    except KeyError:
        has_user = False
    existing = next(filter(Path.exists, (Path(root), *Path(root).parents)))
    # A name that is no absolute path is a model hub's, which the server resolves.
    has_model = os.path.isdir(model) or not os.path.isabs(model)
    obstacles = list(_launch_obstacles(program, folder))
    return HostSurvey(about_python(python), has_user, has_model, shutil.disk_usage(existing).free, obstacles)


def staged(root: str, release: str, base: str, digest: str) -> StagedRelease:
    folder = Path(root, "releases", release)
    try:
        listed = read_manifest(folder)["files"]
        intact = tree_digest({name: entry["sha256"] for name, entry in listed.items()}) == digest
        intact = intact and not compare(folder, listed, folder)[0]
    except Problem:
        intact = False
    return StagedRelease(Path(root, "bases", f"{base}.whl").exists(), intact)


def holds(texts: dict[str, str]) -> bool:
    """Whether each of these files has just this text."""
    return all(os.path.isfile(path) and Path(path).read_bytes() == text.encode() for path, text in texts.items())
