"""Whether a host could run a release: what the preflight reads."""

from __future__ import annotations

import json
import os
import pwd
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.remote.containers import options
from orchestrator.remote.containers.container import variables
from orchestrator.remote.containers.engine import Engine
from orchestrator.remote.containers.image import ImageRuntime
from orchestrator.remote.files import has_text
from orchestrator.remote.layout import release_folder
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.start import SYSTEM_PATH
from orchestrator.remote.releases import bytecode
from orchestrator.remote.releases.code import compare, holds_sglang, read_manifest
from orchestrator.remote.releases.pruning import cache_sizes
from orchestrator.remote.releases.staging import tree_digest

_ABOUT_PYTHON = """
import json, os, platform, sys
from importlib import metadata, util
packages = {}
for dist in metadata.distributions():
    packages.setdefault(dist.metadata["Name"] or "", dist.version)
glibc = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
sys.path += filter(None, sys.argv[1].split(":"))
modules = [name for name in sys.argv[2:] if util.find_spec(name)]
print(json.dumps(["%d.%d" % sys.version_info[:2], platform.machine(), glibc, packages, modules]))
"""


@dataclass
class PythonRuntime:
    python: str
    machine: str
    glibc: str
    packages: dict[str, str]
    modules: list[str] = field(default_factory=list)
    """Those that were asked about, and that it can find. One built from source belongs to no package."""


@dataclass
class HostSurvey:
    runtime: PythonRuntime | None
    has_user: bool
    has_model: bool
    free_bytes: int
    obstacles: list[str] = field(default_factory=list)
    """To its launch prefix and its working folder."""
    missing_compilers: list[str] = field(default_factory=list)
    image_pin: str | None = None
    """None for an image that the host has yet to pull."""
    caches: dict[str, int] = field(default_factory=dict)
    """The size of each JIT cache, by name."""


@dataclass
class Tooling:
    """What to look for, and the worker's variables that say where."""

    modules: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)


@dataclass
class StagedRelease:
    has_base: bool
    intact: bool


def about_python(python: str, tooling: Tooling) -> PythonRuntime | None:
    if not shutil.which(python):
        return None
    argv = [python, "-I", "-B", "-c", _ABOUT_PYTHON, tooling.env.get("PYTHONPATH", ""), *tooling.modules]
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True)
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


def _missing_compilers(python: str, runtime: PythonRuntime | None, env: dict[str, str]) -> Iterator[str]:
    """Looked for where SGLang's JIT builds look."""
    path = env.get("PATH") or f"{os.path.dirname(python)}:{SYSTEM_PATH}"
    home = env.get("CUDA_HOME") or env.get("CUDA_PATH")
    from_a_wheel = runtime and any(name.replace("_", "-") == "nvidia-cuda-nvcc" for name in runtime.packages)
    if not (shutil.which("nvcc", path=f"{home}/bin" if home else f"{path}:/usr/local/cuda/bin") or from_a_wheel):
        yield "nvcc"
    if not shutil.which("".join(env.get("CXX", "c++").split()[:1]), path=path):
        yield "c++"


def survey(
    root: str,
    python: str,
    user: str,
    model: str,
    program: str | None = None,
    folder: str | None = None,
    tooling: Tooling | None = None,
) -> HostSurvey:
    try:
        has_user = bool(pwd.getpwnam(user))
    except KeyError:
        has_user = False
    # A name that is no absolute path is a model hub's, which the server resolves.
    has_model = os.path.isdir(model) or not os.path.isabs(model)
    obstacles = list(_launch_obstacles(program, folder))
    tooling = tooling or Tooling()
    runtime = about_python(python, tooling)
    compilers = list(_missing_compilers(python, runtime, tooling.env))
    return HostSurvey(runtime, has_user, has_model, _free_bytes(root), obstacles, compilers, caches=cache_sizes(root))


def survey_image(
    root: str, runtime: ImageRuntime, python: str, model: str, program: str | None, folder: str | None, tooling: Tooling
) -> HostSurvey:
    """As `survey`, in a container like the worker's."""
    found = HostSurvey(
        None, True, True, _free_bytes(root), [f"{what} does not exist; {fix}" for what, fix in _missing(runtime)]
    )
    image = None if found.obstacles else runtime.find()
    if image is None:
        if runtime.image.startswith("sha256:") and not found.obstacles:
            found.obstacles.append(runtime.why_not_pulled)
        return found
    found.image_pin, image_env = image.pin(runtime.image), variables(image.config)
    places = replace(tooling, env={**image_env, **tooling.env})
    try:
        inside = runtime.call(python, survey, "/", python, "root", model, program, folder, places)
    except Problem as problem:
        found.obstacles.append(f"its image does not run {python} with dsv4_container_args: {problem}")
        return found
    if image_env.get("PYTHONPATH") and "PYTHONPATH" not in tooling.env:
        inside.obstacles.append("its image sets PYTHONPATH, which the release's replaces; declare it in dsv4_env")
    return replace(
        inside, has_user=True, free_bytes=found.free_bytes, image_pin=found.image_pin, caches=cache_sizes(root)
    )


def _missing(runtime: ImageRuntime) -> Iterator[tuple[str, str]]:
    if not Engine(runtime.engine).is_installed:
        yield f"the program {runtime.engine}", "install it, or set dsv4_container_engine"
    # Docker would make an empty folder of it.
    for source, _, _ in filter(None, map(options.mount_of, runtime.options)):
        if source.startswith("/") and not os.path.exists(source):
            yield f"{source}, which is to be mounted,", "correct dsv4_container_args"


def _free_bytes(root: str) -> int:
    return shutil.disk_usage(next(filter(Path.exists, (Path(root), *Path(root).parents)))).free


def staged(root: str, release: str, base: str, digest: str) -> StagedRelease:
    folder = Path(release_folder(root, release))
    try:
        listed = read_manifest(folder)["files"]
        intact = tree_digest({name: entry["sha256"] for name, entry in listed.items()}) == digest
        intact = intact and not compare(folder, listed, folder)[0] and all(bytecode.intact(folder).values())
    except Problem:
        intact = False
    return StagedRelease(Path(root, "bases", f"{base}.whl").exists(), intact)


def holds(texts: dict[str, str]) -> bool:
    """Whether each of these files has just this text."""
    return all(has_text(path, text) for path, text in texts.items())
