"""Whole request-log lines out of a journal or a file, however they were split, prefixed or packed."""

from __future__ import annotations

import codecs
import contextlib
import io
import json
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any, NamedTuple

from orchestrator.remote.containers.container import seconds
from orchestrator.remote.containers.output import without_inner_stamps
from orchestrator.remote.logs.packing import LONGEST_LINE, TOO_LONG, ZSTD, Packing, bounded_lines, is_binary, packing_of

LINE_MAX = 49152
"""Where journald splits a line, unless LineMax= says otherwise."""
FIELDS = "MESSAGE,_LINE_BREAK,_PID,_HOSTNAME,CONTAINER_PARTIAL_MESSAGE"
_SAMPLE, _SMALLEST_PIECE = 4096, 8000
_BY_AN_ENGINE = b"engine"
_PREFIX_MAX = 512
_STAMP = re.compile(rb"\[(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)[^\]]{0,60}\] ")
_EVENT = re.compile(rb'(Receive OpenAI|Receive|Finish): obj=|\{"timestamp": "[^"]*", "event": "request\.([a-z.]+)"')
_KINDS = {
    b"Receive OpenAI": "client",
    b"received.openai": "client",
    b"Receive": "received",
    b"received": "received",
    b"Finish": "finished",
    b"finished": "finished",
}
_SUPPRESSED = re.compile(rb"Suppressed (\d{1,12}) messages from ")
_BLOB = re.compile(rb"\[[\d.]+[BKM] blob data\]$")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_OF_CRI = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)) (stdout|stderr) ([FP])(?::\S*)? ?")
_WRITER = re.compile(rb"(\S+) \S+\[(\d+)\]: $")


class LogPiece(NamedTuple):
    """One journal entry, or one line of a file."""

    data: bytes
    time: float | None
    writer: bytes
    """The host and process, where the log tells them."""
    split: bytes = b""
    """journald's _LINE_BREAK, or that a container's engine split the line here."""


@dataclass
class LogLine:
    kind: str
    """client (Receive OpenAI), received or finished."""
    data: bytes
    time: float | None
    writer: bytes
    exact: bool
    """False if bytes may have been lost between its pieces."""


@dataclass
class Tally:
    """What a log held, to explain a search that finds nothing."""

    entries: int = 0
    outside: int = 0
    """Request lines outside the window."""
    request_lines: int = 0
    client_lines: int = 0
    suppressed: int = 0
    withheld: int = 0
    """Entries that journalctl left out of a copy made without --all."""
    oldest: float | None = None
    unread: list[str] = field(default_factory=list)
    """What could not be read, and why."""

    def note_unread(self, why: str) -> None:
        if why not in self.unread:
            self.unread.append(why)


def exported(stream: IO[bytes]) -> Iterator[LogPiece]:
    """`journalctl --output=export`, which journalctl writes several times as fast as JSON."""
    fields: dict[bytes, bytes] = {}
    for line in stream:
        name, equals, value = line.partition(b"=")
        if equals:
            fields[name] = value[:-1]
        elif line != b"\n":
            fields[line[:-1]] = stream.read(min(int.from_bytes(stream.read(8), "little"), 1 << 28) + 1)[:-1]
        elif fields:
            yield _entry(fields)
            fields = {}


def _entry(fields: dict[bytes, bytes]) -> LogPiece:
    micros = fields.get(b"__REALTIME_TIMESTAMP", b"")
    return LogPiece(
        fields.get(b"MESSAGE", b""),
        int(micros) / 1e6 if micros.isdigit() and len(micros) < 18 else None,
        fields.get(b"_HOSTNAME", b"") + b" " + fields.get(b"_PID", b""),
        _BY_AN_ENGINE if fields.get(b"CONTAINER_PARTIAL_MESSAGE") == b"true" else fields.get(b"_LINE_BREAK", b""),
    )


def saved(file: io.BufferedReader, tally: Tally, name: str = "", zstd: Packing = ZSTD) -> Iterator[LogPiece]:
    """A log in any form in which people keep one. What of it cannot be read goes in the tally."""

    def unread(why: str) -> None:
        tally.note_unread(f"{name}: {why}" if name else why)

    packing = packing_of(file, zstd)
    if packing and not packing.open:
        unread(f"{packing.name} cannot be read on a host; copy the file, and give it to --file")
        return
    damage: tuple[type[Exception], ...] = (EOFError, *packing.errors) if packing else ()
    try:
        stream: Any = packing.open(file) if packing and packing.open else file
        start = stream.peek(_SAMPLE)[:_SAMPLE]
        if start.startswith(b"__CURSOR="):
            yield from exported(stream)
        elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield from _printed((line.encode() for line in io.TextIOWrapper(stream, "utf-16", "replace")), tally)
        else:
            if is_binary(start):
                unread("it is not text; unpack an archive first, and read a journal's file with journalctl -o export")
            yield from _printed(bounded_lines(stream, lambda: unread(TOO_LONG)), tally)
    except damage:
        unread(f"the {packing and packing.name} stream is cut short or damaged; only its start was searched")


def _rows(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Lines without their endings and colours, and each entry of --output=json-pretty as one."""
    pretty: list[bytes] = []
    for line in lines:
        line = line.removeprefix(codecs.BOM_UTF8)
        # Neither log format leaves a carriage return unescaped, so one can only end a line.
        for row in (_COLOUR.sub(b"", line) if b"\x1b" in line else line).splitlines():
            if row == b"{" or (pretty and row[:1] in b"\t }"):
                pretty.append(row)
                if row != b"}":
                    continue
                row = b"".join(pretty)
            pretty = []
            yield row


def _printed(lines: Iterable[bytes], tally: Tally) -> Iterator[LogPiece]:
    unfinished: dict[bytes, re.Pattern[bytes]] = {}
    for row in _rows(lines):
        if row[:1] in b"{2" and (wrapped := _of_an_engine(row)):
            yield wrapped
            continue
        if len(row) > _SMALLEST_PIECE:
            row = without_inner_stamps(row)
        if row.lstrip(b"\x1e \t").startswith((b"{", b"data: {")) and b'"MESSAGE"' in row:
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                yield _json_entry(json.loads(row[row.index(b"{") :]), tally)
                continue
        tally.withheld += row.endswith(b" blob data]") and bool(_BLOB.search(row))
        # Text output does not mark a split. The next piece has a prefix like the first, and no time stamp after it.
        for writer, shape in unfinished.items():
            if (prefix := shape.match(row)) and not _STAMP.match(row, prefix.end()):
                piece = LogPiece(row[prefix.end() :], None, writer)
                break
        else:
            start = _STAMP.search(row, 0, _PREFIX_MAX) or _EVENT.search(row, 0, _PREFIX_MAX)
            before = row[: start.start()] if start else b""
            named = _WRITER.search(before)
            when = _local_time(start[1]) if start and start.re is _STAMP else None
            unnamed = b"" if start else b"-"
            piece = LogPiece(row[len(before) :], when, b" ".join(named.groups()) if named else unnamed)
            if _looks_split(piece.data):
                unfinished[piece.writer] = _shape(before, bool(named))
        if _looks_split(piece.data):
            yield piece._replace(split=b"line-max")
        else:
            unfinished.pop(piece.writer, None)
            yield piece


def _of_an_engine(row: bytes) -> LogPiece | None:
    """A row of Docker's json-file, or of the CRI format that Podman and Kubernetes write. Each holds up to 16 KiB."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if cri := _OF_CRI.match(row):
            return LogPiece(row[cri.end() :], seconds(cri[1].decode()), cri[2], _BY_AN_ENGINE * (cri[3] == b"P"))
        if row.startswith(b'{"log":'):
            entry = json.loads(row)
            text = entry["log"].encode(errors="replace")
            split = _BY_AN_ENGINE * (not text.endswith(b"\n"))
            return LogPiece(text.rstrip(b"\r\n"), seconds(entry["time"]), entry["stream"].encode(), split)
    return None


def _looks_split(data: bytes) -> bool:
    return len(data) == LINE_MAX or (LINE_MAX - 1024 < len(data) < LINE_MAX and not data.endswith((b")", b"}")))


def _shape(prefix: bytes, names_writer: bool) -> re.Pattern[bytes]:
    """The prefix with any time in it."""
    kept = len(b" ".join(prefix.split(b" ")[-3:])) if names_writer else 0
    clock, writer = prefix[: len(prefix) - kept], prefix[len(prefix) - kept :]
    return re.compile(re.sub(rb"\d+", rb"\\d+", re.escape(clock)) + re.escape(writer))


def _json_entry(entry: dict[str, Any], tally: Tally) -> LogPiece:
    tally.withheld += entry.get("MESSAGE") is None
    names = ("__REALTIME_TIMESTAMP", *FIELDS.split(","))
    # A value that is not valid text, such as a piece that ends inside a character, is a list of bytes.
    values = {name: entry[name] for name in names if entry.get(name) is not None}
    return _entry(
        {
            name.encode(): bytes(value) if isinstance(value, list) else str(value).encode(errors="replace")
            for name, value in values.items()
        }
    )


@lru_cache(maxsize=64)
def _local_time(stamp: bytes) -> float | None:
    try:
        year, month, day, hour, minute, second = map(int, re.split(rb"\D", stamp))
        return time.mktime((year, month, day, hour, minute, second, 0, 0, -1)) if 1970 < year < 9000 else None
    except (ValueError, OverflowError):
        return None


def request_lines(pieces: Iterable[LogPiece], tally: Tally) -> Iterator[LogLine]:
    """Joins the pieces of each request line, and passes over everything else."""
    unfinished: dict[bytes, tuple[LogLine, list[bytes]]] = {}
    for data, when, writer, split in pieces:
        tally.entries += 1
        if tally.oldest is None:
            tally.oldest = when
        stamp = _STAMP.match(data)
        # A line of exactly the limit is marked as split, and has no closing piece.
        if stamp and writer in unfinished:
            yield _joined(*unfinished.pop(writer))
        if split == b"line-max":
            # journald strips the spaces that end a piece, and the piece's length tells how many there were.
            data += b" " * (LINE_MAX - len(data) if LINE_MAX // 2 < len(data) < LINE_MAX else -len(data) % 1024)
        if writer in unfinished:
            line, parts = unfinished[writer]
            parts.append(data)
        elif (event := _EVENT.match(data, stamp.end() if stamp else 0)) and (event[1] or event[2]) in _KINDS:
            line, parts = LogLine(_KINDS[event[1] or event[2]], b"", when, writer, True), [data[event.start() :]]
            unfinished[writer] = line, parts
        else:
            if not stamp and (notice := _SUPPRESSED.search(data, 0, _PREFIX_MAX)):
                tally.suppressed += int(notice[1])
                for line, _ in unfinished.values():
                    line.exact = False
            continue
        # Docker's json-file loses a character that it splits.
        if split == b"pid-change" or (split == _BY_AN_ENGINE and data.endswith("\ufffd".encode())):
            line.exact = False
        if len(parts) % 256 == 0 and sum(map(len, parts)) > LONGEST_LINE:
            tally.note_unread(TOO_LONG)
            del unfinished[writer]
        elif split not in (b"pid-change", b"line-max", _BY_AN_ENGINE):
            yield _joined(*unfinished.pop(writer))
    for line, parts in unfinished.values():
        yield _joined(line, parts)


def _joined(line: LogLine, parts: list[bytes]) -> LogLine:
    line.data = b"".join(parts).rstrip()
    return line
