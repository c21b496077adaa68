"""A wheel as the base of a stack."""

import copy
import io
import json
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from packaging.metadata import RawMetadata, parse_email

from orchestrator.errors import BadInput
from orchestrator.paths import cache_dir
from orchestrator.remote.releases import staging
from orchestrator.stack import layout
from orchestrator.stack.bases.pins import own_wheel_pin
from orchestrator.stack.tree import File
from orchestrator.userfiles import shown, write_atomic


class WheelBase:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_named_by_hash = False
        self._read: dict[str, File] = {}
        try:
            self.sha256 = staging.file_sha256(path)
            self.archive = zipfile.ZipFile(path)
            self.entries = dict(staging.installed_files(self.archive))
        except OSError as error:
            raise BadInput(f"{shown(path)}: {error.strerror}") from error
        except (zipfile.BadZipFile, staging.StagingError) as error:
            raise BadInput(f"{shown(path)} is not a usable wheel: {error}") from error
        self._sources = {f"python/{name}": entry for name, entry in self.entries.items() if name.startswith("sglang/")}
        self.dist_info = _dist_info(self.entries)

    @property
    def paths(self) -> Collection[str]:
        return self._sources.keys()

    def read(self, path: str) -> File | None:
        if path in self._sources and path not in self._read:
            self._read[path] = self._unpack(path)
        return self._read.get(path)

    def _unpack(self, path: str) -> File:
        try:
            return File(self.archive.read(self._sources[path]), staging.is_executable(self._sources[path]))
        except (zipfile.BadZipFile, zlib.error) as error:
            raise BadInput(f"{shown(self.path)} is not a usable wheel: {error}") from error

    def files(self) -> Iterator[tuple[str, File]]:
        return ((path, self._unpack(path)) for path in self._sources)

    def holds(self, path: str) -> bool:
        """Whether a change to `path` can reach a release."""
        if path in self._sources:
            return True
        is_kernel_source = any(layout.is_under(path, folder) for folder in layout.KERNEL_SOURCES)
        return path.startswith(layout.PACKAGE) and not is_kernel_source

    def named_by_hash(self) -> "WheelBase":
        """For a wheel that no index vouches for: any number of those can claim one version."""
        named = copy.copy(self)
        named._is_named_by_hash = True
        return named

    @property
    def pin(self) -> tuple[str, str]:
        name = own_wheel_pin(self.path.name) if self._is_named_by_hash else self.path.name
        return name, self.sha256

    @property
    def identity(self) -> str:
        return f"{self.version} {self.sha256}" if self._is_named_by_hash else self.version

    @property
    def version(self) -> str:
        return self._metadata.get("version", "").strip()

    def requirements(self) -> tuple[str, ...]:
        """Without those of extras."""
        lines = ("".join(folded.splitlines()).strip() for folded in self._metadata.get("requires_dist", ()))
        return tuple(line for line in lines if "extra" not in line.partition(";")[2])

    @cached_property
    def _metadata(self) -> RawMetadata:
        """Not validated: a wheel that was repacked by hand is a usable base all the same."""
        if not self.dist_info:
            return {}
        text = self.archive.read(f"{self.dist_info}/METADATA").decode("utf-8-sig", errors="replace")
        fields, unparsed = parse_email(text)
        if "version" in unparsed:  # it is given twice
            fields["version"] = unparsed["version"][0]
        return fields

    def hashes(self) -> dict[str, str]:
        """Each installed file's SHA-256: from its bytes, since nothing keeps a wheel's RECORD honest."""
        memo = cache_dir() / "hashes" / f"{self.sha256}.v1.json"
        try:
            return dict(json.loads(memo.read_bytes()))
        except (OSError, ValueError):
            hashes = {}
            for name, entry in self.entries.items():
                with self.archive.open(entry) as stream:
                    hashes[name] = staging.stream_sha256(stream)
            write_atomic(memo, json.dumps(hashes))
            return hashes


def _dist_info(names: Iterable[str]) -> str:
    for name in names:
        folder, _, inner = name.partition("/")
        if folder.endswith(".dist-info") and inner == "METADATA":
            return folder
    return ""


def wheel_name(version: str, digest: str) -> str:
    # A wheel's name has room for the digest only in its build tag, which must start with a digit.
    return f"sglang-{version}-0{digest[:12]}-py3-none-any.whl"


def as_wheel(archive: bytes, version: str) -> bytes:
    """Of a zip file that holds `sglang/`."""
    packed = io.BytesIO(archive)
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: sglang\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: dsv4ops\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(packed, "a") as wheel:
        for name, text in metadata.items():
            wheel.writestr(zipfile.ZipInfo(f"sglang-{version}.dist-info/{name}"), text)
    return packed.getvalue()


def open_wheel(path: Path) -> WheelBase:
    """The same object while the file is unchanged: hashing and listing a wheel is a fifth of a build."""
    try:
        status = path.stat()
    except OSError as error:
        raise BadInput(f"{shown(path)}: {error.strerror}") from error
    return _opened(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=2)
def _opened(path: Path, _version: tuple[int, ...]) -> WheelBase:
    return WheelBase(path)
