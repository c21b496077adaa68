"""The code that a server can load: what its Python can import, and what the dynamic loader gives it."""

from __future__ import annotations

import ast
import contextlib
import glob
import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from orchestrator.remote.closure.filesets import FileSet, entries_of, single, walk
from orchestrator.remote.files import read_text
from orchestrator.remote.process import table
from orchestrator.remote.process.server import Server
from orchestrator.remote.releases import bytecode
from orchestrator.remote.releases.code import RELEASE_VARIABLE

_ABOUT = """
import os, site, sys
sites = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
finders = [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
editable = [path for finder in finders for path in getattr(finder, "MAPPING", {}).values()]
suffix = sys.implementation.cache_tag + (".opt-%d" % sys.flags.optimize if sys.flags.optimize else "")
path, stdlib = [os.path.abspath(each) for each in sys.path if each], os.path.dirname(os.__file__)
version = "%d.%d" % sys.version_info[:2]
print(ascii([path, sites, editable, stdlib, sys.prefix, sys.base_prefix, suffix, sys.pycache_prefix, version]))
"""
_MODULE = (".py", ".pyc", ".so")
_LIBRARY = re.compile(r"\.so(\.[\d.]+)?$")
_NEVER_IMPORTED = ("test", "idlelib", "turtledemo")
"""Of the standard library, of which they are more than half."""
_PRELOADS = "/etc/ld.so.preload"
_METADATA = re.compile(r"([^/-]+)-([^/-]+?)(?:-py[^/]*)?\.(?:dist|egg)-info(?:/|$)")
_HOOK = re.compile(r"\.pth$|/(site|user)customize(\.[^/]+|/.*)$")
_ROUTERS = ("sglang_router", "smg")


@dataclass
class InstalledPackages:
    python: str
    machine: str
    versions: dict[str, str] = field(default_factory=dict)
    of_the_release: list[str] = field(default_factory=list)


@dataclass
class Interpreter:
    path: list[str]
    sites: list[str]
    """With those that do not exist yet."""
    editable: list[str]
    stdlib: str
    prefix: str
    base_prefix: str
    suffix: str
    cache_prefix: str | None
    version: str

    @classmethod
    def of(cls, server: Server) -> Interpreter:
        return cls(*ast.literal_eval(server.run_python(_ABOUT)))

    def compiled_as(self, source: str) -> str:
        folder, _, name = source.rpartition("/")
        folder = self.cache_prefix + folder if self.cache_prefix else f"{folder}/__pycache__"
        return f"{folder}/{name[:-3]}.{self.suffix}.pyc"

    def installed(self) -> InstalledPackages:
        """Of two with one name, the one that comes first on the path."""
        found = InstalledPackages(self.version, os.uname().machine)
        for folder in reversed(self.path):
            packages = dict(filter(None, (package_in(entry.name) for entry in entries_of(folder))))
            found.versions.update(packages)
            found.of_the_release += packages if os.path.exists(f"{folder}/manifest.json") else []
        return found


def package_in(path: str) -> tuple[str, str] | None:
    """The name and the version, if this is the metadata of a package."""
    found = _METADATA.search(path)
    return (re.sub(r"[-_.]+", "-", found[1]).lower(), found[2]) if found else None


def is_hook(path: str) -> bool:
    return bool(_HOOK.search(path))


def _is_code(path: str, _: Collection[str] = ()) -> bool:
    return bool(path.endswith((*_MODULE, ".pth", "/METADATA", "/PKG-INFO")) or _LIBRARY.search(path))


def _importable(folder: str, wanted: Callable[[str], bool], depth: int = 0) -> Iterator[str]:
    """In a folder that may also hold much else. A package counts whole; any other folder, for its modules."""
    if os.path.isfile(folder):  # a zip, an egg, or a module that was installed as editable
        yield folder
    for entry in entries_of(folder):
        stem = entry.name.partition(".")[0]
        if not (stem.isidentifier() and wanted(stem)):
            continue
        if not os.path.isdir(entry):
            if entry.name.endswith(_MODULE):
                yield entry.path
        elif os.path.exists(f"{entry.path}/__init__.py"):
            yield from walk(entry.path)
        elif entry.name == stem and depth < 4:
            yield from _importable(entry.path, bool, depth + 1)


def python_sets(server: Server, python: Interpreter, package: str) -> Iterator[FileSet]:
    """`package` is the SGLang that it imports, which hides any other."""

    def of(folder: str, list_files: Callable[[], Iterator[str]]) -> FileSet:
        return FileSet("runtime", folder, list_files, _is_code, python.compiled_as)

    own = _sglang(server, python, package)
    yield own
    for folder in python.sites:
        yield of(folder, partial(walk, folder, ["sglang"]))
    yield of(python.stdlib, partial(_importable, python.stdlib, lambda name: name not in _NEVER_IMPORTED))
    first = server.first_path.removesuffix(" (deleted)")
    # PYTHONPATH=$PYTHONPATH:/x leaves an empty entry, which is the working folder though nobody meant that.
    is_meant = first in python.path and "" not in server.env.get("PYTHONPATH", "/").split(":")
    for folder in python.path:
        if folder not in (*python.sites, python.stdlib, own.name) and (folder != first or is_meant):
            yield of(folder, partial(_importable, folder, lambda name: name != "sglang"))
    for folder in python.editable:
        if os.path.basename(folder) != "sglang":
            yield of(folder, partial(walk, folder) if os.path.isdir(folder) else partial(_importable, folder, bool))
    # People keep their own scripts there. One that has the name of a module is imported in its place.
    taken = {entry.name.partition(".")[0] for each in python.path if each != first for entry in entries_of(each)}
    taken |= {"sitecustomize", "usercustomize"}
    if not is_meant:
        yield of(first, partial(_importable, first, lambda name: name in taken and name != "sglang"))
    yield FileSet("runtime", server.python, partial(_programs, server, python))


def _sglang(server: Server, python: Interpreter, package: str) -> FileSet:
    top = os.path.dirname(package)
    if RELEASE_VARIABLE not in server.env or not os.path.exists(f"{top}/manifest.json"):
        return FileSet("sglang", package, partial(walk, package), _is_code, python.compiled_as)
    sealed = {f"{top}/{name}": digest for name, digest in bytecode.sealed(Path(top)).items()}
    return FileSet("sglang", top, partial(walk, top), _is_code, python.compiled_as, True, sealed)


def _programs(server: Server, python: Interpreter) -> Iterator[str]:
    """The bin/ of a virtual environment comes first on PATH, and so gives the JIT builds their tools."""
    yield server.python
    if python.prefix != python.base_prefix:
        yield f"{python.prefix}/pyvenv.cfg"
        yield from walk(f"{python.prefix}/bin")


def router_sets(python: Interpreter) -> Iterator[FileSet]:
    """Its runtime may be a worker's, of which it imports next to nothing."""

    def files(folder: str) -> Iterator[str]:
        for entry in entries_of(folder):
            if entry.name.startswith(_ROUTERS) or is_hook(entry.path):
                yield from walk(entry.path) if entry.is_dir() else [entry.path]

    for folder in python.sites:
        yield FileSet("runtime", folder, partial(files, folder), _is_code)


def mapped_libraries(pids: Collection[int]) -> list[str]:
    found: set[str] = set()
    for pid in pids:
        with contextlib.suppress(*table.GONE):
            found.update(re.findall(r"(?m) (/\S*\.so[\d.]*)(?: \(deleted\))?$", read_text(f"/proc/{pid}/maps")))
    return sorted(found)


def native_sets(server: Server, python: Interpreter, mapped: Collection[str]) -> Iterator[FileSet]:
    yield FileSet("hook", _PRELOADS, partial(_preloads, _PRELOADS))
    for path in filter(os.path.isabs, re.split(r"[:\s]+", server.env.get("LD_PRELOAD", ""))):
        yield single("hook", path)
    for folder in filter(os.path.isabs, server.env.get("LD_LIBRARY_PATH", "").split(":")):
        yield FileSet("library", folder, partial(_libraries_in, folder))
    yield FileSet("library", "/etc/ld.so.conf", _loader_settings)
    installed = ("/usr/", "/lib", "/opt/", f"{python.base_prefix}/")
    elsewhere = (*(f"{folder}/" for folder in python.path if folder != "/"), f"{python.stdlib}/")
    lasting = [path for path in mapped if path.startswith(installed) and not path.startswith(elsewhere)]
    lasting = [path for path in lasting if not re.search(r"cache|\bjit\b|/releases/", path, re.IGNORECASE)]
    yield FileSet("library", f"the libraries of {server.python}", lambda: lasting, _takes_the_place_of_one)


def _loader_settings() -> list[str]:
    """NVIDIA's toolkit adds files with new random names to each container."""
    paths = ["/etc/ld.so.conf", *glob.glob("/etc/ld.so.conf.d/*.conf")]
    return [path for path in paths if not re.search(r"[/-](nvcr|compat)-\w+\.conf$", path)]


def _preloads(listing: str) -> list[str]:
    return [listing, *filter(os.path.isabs, re.split(r"[:\s]+", read_text(listing)))] if os.path.isfile(listing) else []


def _libraries_in(folder: str) -> list[str]:
    return [entry.path for entry in entries_of(folder) if _LIBRARY.search(entry.name)]


def _takes_the_place_of_one(path: str, recorded: Collection[str]) -> bool:
    """A server loads further libraries as it first needs them, which is no change."""
    stems = {os.path.basename(each).partition(".so")[0] for each in recorded}
    return os.path.basename(path).partition(".so")[0] in stems
