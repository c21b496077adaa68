"""An image on this host: its digest, and the SGLang in it."""

from __future__ import annotations

import contextlib
import hashlib
import posixpath
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from orchestrator.remote.containers import options, sandbox
from orchestrator.remote.containers.engine import Engine
from orchestrator.remote.problems import Problem

R = TypeVar("R")
OFFICIAL_PACKAGE = "/sgl-workspace/sglang/python/sglang"
IMAGE_REFERENCE = r"[A-Za-z0-9][A-Za-z0-9_.:/-]*(@sha256:[0-9a-f]{64})?"
_FIND = "import importlib.util as u; print(u.find_spec('sglang').submodule_search_locations[0])"
_PULL_SECONDS = 3000


def is_pinned(reference: str) -> bool:
    return re.search(r"(^|@)sha256:[0-9a-f]{64}$", reference) is not None


def _repository(reference: str) -> str:
    return re.sub(r"(:[^/@]*)?(@.*)?$", "", reference, count=1)


@dataclass
class Image:
    engine: Engine
    described: dict[str, Any] = field(repr=False)

    @classmethod
    def named(cls, engine: Engine, reference: str) -> Image | None:
        described = engine.inspect("image", reference)
        return cls(engine, described) if described else None

    @property
    def id(self) -> str:
        return "sha256:" + str(self.described["Id"]).removeprefix("sha256:")

    @property
    def config(self) -> dict[str, Any]:
        return self.described.get("Config") or {}

    def pin(self, reference: str) -> str:
        """A name that cannot move: one that other hosts can pull, or else its id."""
        if is_pinned(reference):
            return reference
        digests = [each for each in self.described.get("RepoDigests") or () if not each.startswith("localhost/")]
        own = [each for each in digests if _repository(each).endswith(_repository(reference))]
        return str((own or digests or [self.id])[0])

    @contextlib.contextmanager
    def opened(self) -> Iterator[ImageFiles]:
        """Its files are read from a container that is made for that, and never started."""
        with self.engine.scratch_name() as name:
            self.engine.run("create", f"--name={name}", "--network=none", "--entrypoint=none", self.id, "none")
            yield ImageFiles(self, name)


@dataclass
class ImageFiles:
    image: Image
    container: str

    def package(self) -> str:
        """Where its SGLang is."""
        with contextlib.suppress(Problem):
            self.read(f"{OFFICIAL_PACKAGE}/__init__.py")
            return OFFICIAL_PACKAGE
        run = ["run", "--rm", "--network=none", "--cap-drop=ALL", "--workdir=/", "--entrypoint=python3"]
        try:
            return self.image.engine.run(*run, self.image.id, "-B", "-c", _FIND).splitlines()[-1]
        except Problem as problem:
            raise Problem(f"the image has no {OFFICIAL_PACKAGE}, and its python3 finds no SGLang: {problem}") from None

    def read(self, path: str) -> bytes:
        return b"".join(data for _, data, _ in self.below(path))

    def version(self, package: str) -> str:
        """Without the part that names a release of ours."""
        for name in ("_version.py", "version.py"):
            with contextlib.suppress(Problem):
                if found := re.search(rb"""(?m)^__version__.*?["'](\d[\w.+]*)["']""", self.read(f"{package}/{name}")):
                    return found[1].decode().partition("+dsv4ops")[0]
        return "0.0.0"

    def below(self, path: str) -> Iterator[tuple[str, bytes, bool]]:
        """Each file but bytecode: its path from there, its contents, and whether it is executable."""
        engine = self.image.engine
        links: list[str] = []
        # Podman always follows a link, and has no option for it.
        options = ["--follow-link"] if engine.name == "docker" else []
        argv = [engine.name, "cp", *options, f"{self.container}:{path}", "-"]
        with tempfile.TemporaryFile() as errors:
            with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as process:
                try:
                    with tarfile.open(fileobj=process.stdout, mode="r|") as archive:
                        for member in archive:
                            name = member.name.partition("/")[2]
                            if {"__pycache__", ".git"} & set(name.split("/")):
                                continue
                            if member.issym() or member.islnk():
                                links += filter(None, [name])
                            elif file := archive.extractfile(member):
                                yield name, file.read(), bool(member.mode & 0o100)
                    is_whole = True
                except tarfile.TarError:
                    is_whole = False
                process.communicate()
            errors.seek(0)
            if process.returncode or not is_whole:
                raise engine.failure("cp", errors.read())
        for link in links:
            with contextlib.suppress(Problem):  # it leads nowhere
                for name, data, executable in self.below(f"{path}/{link}"):
                    yield posixpath.join(link, name).rstrip("/"), data, executable

    def digests(self, package: str) -> dict[str, str]:
        """By installed path."""
        return {f"sglang/{name}": hashlib.sha256(data).hexdigest() for name, data, _ in self.below(package)}


@dataclass
class ImageRuntime:
    """An image, and the options that a worker runs it with."""

    engine: str
    image: str
    options: Sequence[str] = field(default=(), repr=False)

    def find(self) -> Image | None:
        return Image.named(Engine(self.engine), self.image)

    @property
    def why_not_pulled(self) -> str:
        """For an image that is known only by its id."""
        how = f"{self.engine} save and {self.engine} load"
        return f"the image {self.image[:19]} is in no registry, and not on this host; copy it with {how}"

    @contextlib.contextmanager
    def beside(self, program: str, *more: str) -> Iterator[list[str]]:
        """The engine's arguments that run a program as the worker would, and do not disturb it."""
        with Engine(self.engine).scratch_name() as name:
            own = ["--rm", "--interactive", f"--name={name}", "--log-driver=none", "--pull=never"]
            yield ["run", *own, *options.beside_the_worker(self.options), *more, f"--entrypoint={program}", self.image]

    def call(self, python: str, function: Callable[..., R], *arguments: Any) -> R:
        with self.beside(python) as entry:
            return sandbox.call(Engine(self.engine), entry, function, *arguments)


def is_present(runtime: ImageRuntime) -> bool:
    return runtime.find() is not None


def pull(runtime: ImageRuntime) -> None:
    if is_present(runtime):
        return
    if runtime.image.startswith("sha256:"):
        raise Problem(runtime.why_not_pulled)
    Engine(runtime.engine).run("pull", "--quiet", runtime.image, timeout=_PULL_SECONDS)
