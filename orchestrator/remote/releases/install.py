"""Putting a release and its deployments on a machine. No unit changes yet."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import shutil
import subprocess
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.remote import files
from orchestrator.remote.containers.image import ImageRuntime, pull
from orchestrator.remote.layout import cache_folder, release_folder
from orchestrator.remote.problems import Problem
from orchestrator.remote.releases import bytecode, set_aside, staging
from orchestrator.remote.releases.code import read_manifest
from orchestrator.remote.releases.deploy import WorkerFolder

_COMPILE = """
import compileall, py_compile, sys
mode = py_compile.PycInvalidationMode.CHECKED_HASH
for path in sys.stdin.read().splitlines():
    compileall.compile_file(path, quiet=2, force=True, invalidation_mode=mode)
"""
_NEVER_SERVED = ("sglang/test/", "sglang/multimodal_gen/")
PRIVATE_UNIT = "# This file holds a secret, so only root may read it.\n"
"""The last line of such a unit."""


@dataclass
class Parts:
    """What a release is made of."""

    root: str
    release: str
    base: str
    sent_wheel: str
    python: str
    overlay: bytes | None = field(repr=False)
    """None if it was large, and was uploaded."""
    runtime: ImageRuntime | None = None


@dataclass
class DeploymentFiles:
    place: WorkerFolder
    id: str
    release: str
    user: str
    texts: dict[str, str] = field(repr=False)
    python: str = ""
    runtime: ImageRuntime | None = None
    cache: str = ""

    def made_cache(self) -> Path:
        """Its time says when it was last wanted, by which old ones are removed."""
        folder = Path(cache_folder(self.place.root, self.cache or self.release))
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        return folder


def install(releases: list[Parts], deployments: list[DeploymentFiles]) -> None:
    for runtime in filter(None, (deployment.runtime for deployment in deployments)):
        pull(runtime)
    for parts in releases:
        _compile(_assemble(parts), parts.python, parts.runtime)
    for deployment in deployments:
        if deployment.runtime:
            _write_for_a_container(deployment, deployment.runtime)
        else:
            _write(deployment)


def _assemble(parts: Parts) -> Path:
    folder, wheel = Path(release_folder(parts.root, parts.release)), Path(parts.root, "bases", f"{parts.base}.whl")
    incoming = Path(parts.root, "incoming", parts.release)
    if (incoming / parts.sent_wheel).exists():
        wheel.parent.mkdir(exist_ok=True)
        os.replace(incoming / parts.sent_wheel, wheel)
    if parts.overlay is not None:
        files.replace(incoming / "overlay.zip", parts.overlay, 0o644)
    set_aside.keep_edits(folder)
    try:
        staging.stage(str(wheel), str(incoming / "overlay.zip"), str(folder))
    except staging.StagingError as error:
        wheel.unlink(missing_ok=True)  # so that the next run sends it again
        raise Problem(str(error)) from None
    kept = overlay_of(parts.root, parts.release)
    kept.parent.mkdir(exist_ok=True)
    shutil.move(incoming / "overlay.zip", kept)
    shutil.rmtree(incoming)
    return folder


def overlay_of(root: str, release: str) -> Path:
    """Kept so that a rollback can put a damaged release together again, with no build and no download."""
    return Path(root, "overlays", f"{release}.zip")


def _base_of(root: str, release: str) -> Path:
    with zipfile.ZipFile(overlay_of(root, release)) as overlay:
        digest = json.loads(overlay.read(staging.RECIPE))["manifest"]["base"]["sha256"]
    return Path(root, "bases", f"{digest}.whl")


def can_rebuild(root: str, release: str) -> bool:
    try:
        return _base_of(root, release).exists()
    except (OSError, zipfile.BadZipFile):
        return False


def rebuild(root: str, release: str, python: str, runtime: ImageRuntime | None = None) -> None:
    folder = Path(release_folder(root, release))
    set_aside.keep_edits(folder)
    try:
        staging.stage(str(_base_of(root, release)), str(overlay_of(root, release)), str(folder))
    except staging.StagingError as error:
        raise Problem(str(error)) from None
    _compile(folder, python, runtime)


def _compile(folder: Path, python: str, runtime: ImageRuntime | None) -> None:
    """The service cannot write bytecode there itself."""
    sources = {name for name in read_manifest(folder)["files"] if name.endswith(".py")}
    pending = sorted(name for name in sources - _borrow_bytecode(folder) if not name.startswith(_NEVER_SERVED))
    shares = max(1, min(8, (os.cpu_count() or 1) // 2))
    with contextlib.ExitStack() as running:
        for index in range(shares):
            argv = ["nice", python]
            if runtime:
                # Without the worker's own mounts of this folder, which are read-only.
                plain = replace(runtime, options=[each for each in runtime.options if str(folder) not in each])
                entry = running.enter_context(plain.beside("nice", "--user=0", f"--volume={folder}:{folder}"))
                argv = [runtime.engine, *entry, python]
            compiler = running.enter_context(subprocess.Popen([*argv, "-I", "-c", _COMPILE], stdin=subprocess.PIPE))
            assert compiler.stdin
            with contextlib.suppress(BrokenPipeError), compiler.stdin:
                compiler.stdin.write("\n".join(str(folder / name) for name in pending[index::shares]).encode())
    bytecode.seal(folder)


def _borrow_bytecode(folder: Path) -> set[str]:
    """Copy it from the newest other release where the source is the same, unless it was edited there."""
    others = [each for each in folder.parent.glob("[!.]*/manifest.json") if each.parent != folder]
    borrowed = set()
    with contextlib.suppress(Problem, ValueError):
        other = max(others, key=os.path.getmtime).parent
        theirs, is_intact = read_manifest(other)["files"], bytecode.intact(other)
        for name, entry in read_manifest(folder)["files"].items():
            if name.endswith(".py") and theirs.get(name, {}).get("sha256") == entry["sha256"]:
                for compiled in (other / name).parent.glob(f"__pycache__/{Path(name).stem}.*.pyc"):
                    if is_intact.get(str(compiled.relative_to(other))):
                        target = folder / compiled.relative_to(other)
                        target.parent.mkdir(exist_ok=True)
                        shutil.copyfile(compiled, target)
                        borrowed.add(name)
    return borrowed


def _write(deployment: DeploymentFiles) -> None:
    """systemd reads `env` as root. Only the service reads `keys.yaml`."""
    account, folder = pwd.getpwnam(deployment.user), deployment.place.deployment(deployment.id)
    for name, text in deployment.texts.items():
        is_private = name in ("env", "keys.yaml") or text.endswith(PRIVATE_UNIT)
        files.replace(folder / name, text.encode(), 0o600 if is_private else 0o644)
    for path in filter(Path.exists, (deployment.made_cache(), folder / "keys.yaml")):
        os.chown(path, account.pw_uid, account.pw_gid)


def _write_for_a_container(deployment: DeploymentFiles, runtime: ImageRuntime) -> None:
    """The container's user need not exist on the host. Its group may read what it needs, and change only its cache."""
    group, folder = runtime.call(deployment.python, os.getgid), deployment.place.deployment(deployment.id)
    for name, text in deployment.texts.items():
        files.replace(folder / name, text.encode(), 0o600)
        if name not in ("unit", "deployment.json"):
            os.chown(folder / name, 0, group)
            (folder / name).chmod(0o640)
        elif not deployment.texts["unit"].endswith(PRIVATE_UNIT):
            (folder / name).chmod(0o644)
    cache = deployment.made_cache()
    os.chown(cache, -1, group)
    cache.chmod(0o775)
