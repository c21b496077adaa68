"""A release as a wheel that pip installs."""

import base64
import csv
import hashlib
import io
import json
import re
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import BadInput
from orchestrator.remote.releases import staging
from orchestrator.stack.bases.wheelbase import WheelBase, open_wheel
from orchestrator.stack.release.built import Release
from orchestrator.userfiles import shown, write_atomic

_UTF8_NAMES = 0x800
_FIRST_DOS_DATE = 0x21


class _Member(NamedTuple):
    name: str
    sha256: str
    size: int
    crc: int
    method: int
    stored: bytes | memoryview
    executable: bool


def write_wheels(release: Release, folder: Path) -> list[Path]:
    """Write SGLang's wheel and then those of the components, and return their paths."""
    base = open_wheel(release.base_wheel)
    separator = "." if "+" in base.version else "+"
    version = f"{base.version}{separator}dsv4ops.r{release.id}"
    dist_info = f"sglang-{version}.dist-info"
    members = list(_members(release, base, version, dist_info))
    members.append(_fresh(f"{dist_info}/RECORD", _record(members, f"{dist_info}/RECORD")))
    # As the base spells them: parsed tags are a set, which has lost their order.
    tags = "-".join(release.base_wheel.name.split("-")[-3:])
    path = folder / f"sglang-{version}-{tags}"
    try:
        write_atomic(path, _zip(members), 0o644)
        return [path, *(shutil.copyfile(wheel, folder / wheel.name) for wheel in release.component_wheels)]
    except OSError as error:
        raise BadInput(f"cannot write to {shown(folder)}: {error.strerror}") from error


def _members(release: Release, base: WheelBase, version: str, dist_info: str) -> Iterator[_Member]:
    with zipfile.ZipFile(release.overlay) as overlay:
        changes = json.loads(overlay.read(staging.RECIPE))["changes"]
    hashes, raw = base.hashes(), memoryview(base.path.read_bytes())
    stem = base.dist_info.removesuffix(".dist-info")
    renamed = (f"{stem}.dist-info/", f"{stem}.data/")
    for path in sorted(base.entries.keys() | changes.keys(), key=lambda path: (path.startswith(base.dist_info), path)):
        entry = base.entries.get(path)
        if path in changes:
            change = changes[path]
            if change["pieces"] is not None:
                old = base.archive.read(entry) if entry else b""
                yield _fresh(path, staging.join_pieces(old, change["pieces"]), change["executable"])
        elif entry and path == f"{base.dist_info}/METADATA":
            metadata = re.sub(
                rb"(?mi)^Version:[^\r\n]*", f"Version: {version}".encode(), base.archive.read(entry), count=1
            )
            yield _fresh(f"{dist_info}/METADATA", metadata)
        elif entry and not path.startswith(f"{base.dist_info}/RECORD"):
            name = f"sglang-{version}{path.removeprefix(stem)}" if path.startswith(renamed) else path
            # Copied still compressed: deflating the whole package again would take most of a build's time.
            start = entry.header_offset + 30 + sum(struct.unpack_from("<HH", raw, entry.header_offset + 26))
            stored = raw[start : start + entry.compress_size]
            executable = staging.is_executable(entry)
            yield _Member(name, hashes[path], entry.file_size, entry.CRC, entry.compress_type, stored, executable)


def _fresh(name: str, data: bytes, executable: bool = False) -> _Member:
    """Not compressed, because builds of zlib differ in their output."""
    sha256 = hashlib.sha256(data).hexdigest()
    return _Member(name, sha256, len(data), zlib.crc32(data), zipfile.ZIP_STORED, data, executable)


def _record(members: Iterable[_Member], own_name: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for member in members:
        digest = base64.urlsafe_b64encode(bytes.fromhex(member.sha256)).rstrip(b"=").decode()
        writer.writerow((member.name, f"sha256={digest}", member.size))
    writer.writerow((own_name, "", ""))
    return text.getvalue().encode()


def _zip(members: list[_Member]) -> bytes:
    """By hand, as zipfile cannot store data that is compressed already."""
    body: list[bytes | memoryview] = []
    directory, offset = bytearray(), 0
    for member in members:
        name, mode = member.name.encode(), 0o100755 if member.executable else 0o100644
        sizes = (member.crc, len(member.stored), member.size, len(name), 0)
        shared = struct.pack("<5H3I2H", 20, _UTF8_NAMES, member.method, 0, _FIRST_DOS_DATE, *sizes)
        directory += b"PK\1\2\x14\3" + shared + struct.pack("<3H2I", 0, 0, 0, mode << 16, offset) + name
        header = b"PK\3\4" + shared + name
        body += [header, member.stored]
        offset += len(header) + len(member.stored)
    end = b"PK\5\6" + struct.pack("<4H2IH", 0, 0, len(members), len(members), len(directory), offset, 0)
    return b"".join((*body, directory, end))
