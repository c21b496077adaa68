"""Compiling a git base's components into wheels, once for each source, command and target."""

import hashlib
import io
import json
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import BadInput, CannotTell, Refused
from orchestrator.paths import cache_dir
from orchestrator.remote.releases import compiling
from orchestrator.stack import layout
from orchestrator.stack.bases.gitbase import GitBase
from orchestrator.stack.bases.gitfiles import SYMLINK
from orchestrator.stack.bases.platforms import Platform
from orchestrator.stack.bases.wheelbase import WheelBase
from orchestrator.stack.config import Component
from orchestrator.stack.locks import cached
from orchestrator.stack.release.builder import Builder
from orchestrator.stack.series.header import compute_capability
from orchestrator.stack.tree import File

Changes = Mapping[str, File | None]
_EPOCH = 315532800  # 1980, the earliest date that a zip file can hold


@dataclass(frozen=True)
class Built:
    component: Component
    source_sha256: str
    gpus: tuple[str, ...]
    wheels: tuple[Path, ...]


@dataclass(frozen=True)
class ComponentBuilder:
    base: GitBase
    platform: Platform
    builder: Builder
    announce: Callable[[str], None]

    def package(self, changes: Changes) -> WheelBase:
        """SGLang's own wheel. It is built without the patches to files that it ships, which are laid over it."""
        compiled = {path: file for path, file in changes.items() if not self.base.in_package(path)}
        wheel = self._package_wheel(compiled)
        unshipped = {
            path: file
            for path, file in changes.items()
            if self.base.in_package(path) and path in self.base.paths and path not in wheel.paths
            if not layout.is_development_only(path)
        }
        # What lies in the package and is not in its wheel can only be there to be compiled.
        return self._package_wheel(compiled | unshipped) if unshipped else wheel

    def kernel(self, component: Component, changes: Changes, gpus: Sequence[str]) -> Built:
        try:
            targets = tuple(sorted(set(map(compute_capability, gpus))))
        except ValueError as error:
            raise BadInput(str(error)) from error
        return self._build(component, changes, targets, _gpu_variables(targets))

    def _package_wheel(self, changes: Changes) -> WheelBase:
        built = self._build(self.base.package, changes, (), {"SETUPTOOLS_SCM_PRETEND_VERSION": self.base.version})
        if len(built.wheels) != 1:
            raise BadInput(f"the component {built.component.name} must yield one wheel, not {len(built.wheels)}")
        return WheelBase(built.wheels[0])

    def _build(self, component: Component, changes: Changes, gpus: tuple[str, ...], env: Mapping[str, str]) -> Built:
        changed = {path: file for path, file in changes.items() if component.reads(path)}
        pristine = [path for path in self.base.paths if component.reads(path) and path not in changed]
        written = [path for path, file in changed.items() if file]
        if not any(layout.is_under(path, component.source) for path in (*pristine, *written)):
            raise BadInput(
                f'the component {component.name} has no source: {self.base.source} lacks "{component.source}"'
            )
        source_sha256 = _digest(
            [(path, self.base.blobs[path]) for path in pristine],
            [
                (path, file and (hashlib.sha256(file.data).hexdigest(), file.executable))
                for path, file in changed.items()
            ],
        )
        variables = {
            "SOURCE_DATE_EPOCH": str(_EPOCH),
            "DSV4OPS_PYTHON": self.platform.python,
            "DSV4OPS_MACHINE": self.platform.machine,
            **env,
            **component.env,
        }
        job = {
            "format": compiling.FORMAT,
            "folder": component.source,
            "command": component.build,
            "env": variables,
            "python": self.platform.python,
            "machine": self.platform.machine,
        }
        entry = cache_dir() / "components" / _digest(source_sha256, job, str(self.platform))[:24]

        def fill(target: Path) -> None:
            self.announce(
                f"building {component.name} for {' '.join((str(self.platform), *gpus))} on {self.builder.name}"
            )
            with tempfile.TemporaryDirectory(prefix="dsv4ops-") as name:
                folder = Path(name).resolve()
                self._write_sources(folder / compiling.SOURCES, pristine, changed)
                (folder / compiling.JOB).write_text(json.dumps({**job, "timeout": component.timeout}))
                self.builder.run(folder)
                for wheel in self._yield(component, folder / compiling.OUT, entry / compiling.LOG):
                    shutil.move(wheel, target)

        done = cached(entry, fill, lambda folder: _are_wheels(list(folder.iterdir())))
        return Built(component, source_sha256, gpus, tuple(sorted(done.iterdir())))

    def _write_sources(self, path: Path, pristine: Sequence[str], changed: Changes) -> None:
        """Only what the cache key covers, so that a build cannot depend on anything else."""
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            for name, file in (*self.base.read_many(pristine), *changed.items()):
                entry = tarfile.TarInfo(name)
                entry.mtime = _EPOCH
                if file and name not in changed and self.base.blobs[name].mode == SYMLINK:
                    entry.type, entry.linkname = tarfile.SYMTYPE, file.data.decode()
                    archive.addfile(entry)
                elif file:
                    entry.size, entry.mode = len(file.data), 0o755 if file.executable else 0o644
                    archive.addfile(entry, io.BytesIO(file.data))

    def _yield(self, component: Component, out: Path, log: Path) -> list[Path]:
        shutil.copyfile(out / compiling.LOG, log)
        status = (out / compiling.STATUS).read_text()
        wheels = sorted(out.glob("*.whl"))
        what = f"the build of {component.name} on {self.builder.name}"
        tail = "\n".join([*log.read_text(errors="replace").splitlines()[-20:], f"the whole log: {log}"])
        if status == compiling.TIMED_OUT:
            raise CannotTell(f"{what} ran past its timeout of {component.timeout} s", tail)
        if status != "0":
            raise Refused(f"{what} failed with status {status}", tail)
        if not _are_wheels(wheels):
            raise Refused(f"{what} left no sound wheel in $OUT or dist/", tail)
        for wheel in wheels:
            if not self.platform.runs(wheel.name):
                hint = "put a host of that platform in the inventory's builder group"
                raise Refused(f"{what} made {wheel.name}, which does not run on {self.platform}", hint)
        return wheels


def _gpu_variables(gpus: Sequence[str]) -> dict[str, str]:
    """The same list, spelled for scripts, CMake and PyTorch."""
    if not gpus:
        return {}
    numbers = [gpu.removeprefix("sm") for gpu in gpus]
    return {
        "DSV4OPS_GPUS": " ".join(gpus),
        "CUDAARCHS": ";".join(numbers),
        "TORCH_CUDA_ARCH_LIST": ";".join(map(_dotted, numbers)),
    }


def _dotted(number: str) -> str:
    """90a is 9.0a."""
    digits = number.rstrip("af")
    return f"{int(digits) / 10}{number.removeprefix(digits)}"


def _are_wheels(paths: Sequence[Path]) -> bool:
    return bool(paths) and all(map(zipfile.is_zipfile, paths))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
