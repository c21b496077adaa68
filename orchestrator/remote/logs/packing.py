"""The lines of a log file, which may be compressed, damaged, or no text at all."""

from __future__ import annotations

import contextlib
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

LONGEST_LINE = 64 << 20
"""A request of a million tokens is logged in about 20 MB."""
TOO_LONG = f"a line of more than {LONGEST_LINE >> 20} MiB was passed over"
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Packing:
    name: str
    magic: bytes | tuple[bytes, ...]
    open: Callable[[Any], Any] | None
    """None where there is no library for it."""
    errors: tuple[type[Exception], ...] = ()


ZSTD = Packing("zstd", (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), None)
_GZIP = Packing("gzip", b"\x1f\x8b", gzip.open, (zlib.error, gzip.BadGzipFile))
_XZ = Packing("xz", b"\xfd7zXZ\0", None)
_BZIP2 = Packing("bzip2", b"BZh", None)
# A Python that was built from source often lacks these two.
with contextlib.suppress(ImportError):
    import lzma

    _XZ = replace(_XZ, open=lzma.open, errors=(lzma.LZMAError,))
with contextlib.suppress(ImportError):
    import bz2

    _BZIP2 = replace(_BZIP2, open=bz2.open, errors=(OSError,))


def packing_of(file: io.BufferedReader, zstd: Packing) -> Packing | None:
    return next((each for each in (_GZIP, _XZ, _BZIP2, zstd) if file.peek(8).startswith(each.magic)), None)


def is_binary(start: bytes) -> bool:
    """A log that was truncated under its writer, as logrotate's copytruncate does, begins with zeros."""
    return b"\0" in start.strip(b"\0")


def bounded_lines(stream: IO[bytes], on_too_long: Callable[[], None]) -> Iterator[bytes]:
    parts: list[bytes] = []
    size = 0
    for chunk in iter(lambda: stream.readline(_CHUNK), b""):
        if not size and chunk[0] and chunk.endswith(b"\n"):
            yield chunk
            continue
        text = chunk if size else chunk.lstrip(b"\0")
        if size <= LONGEST_LINE < size + len(text):
            on_too_long()
        size += len(text)
        parts = [*parts, text] if size <= LONGEST_LINE else []
        if chunk.endswith(b"\n"):
            yield b"".join(parts)
            parts, size = [], 0
    yield b"".join(parts)
