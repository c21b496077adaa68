"""The end of a worker's log, with no user's text and no key."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from orchestrator.remote.containers import keeping, output
from orchestrator.remote.containers.container import Container
from orchestrator.remote.logs.sources import logging_container
from orchestrator.remote.masking import is_credential, scrub
from orchestrator.remote.problems import Problem
from orchestrator.remote.process import by_hand
from orchestrator.remote.process.server import ServerRef, find_server
from orchestrator.remote.process.shellsyntax import UNKNOWN
from orchestrator.remote.process.start import SERVER
from orchestrator.remote.process.unitstart import read_start
from orchestrator.remote.systemd import journal, units

_PRIVATE = re.compile(r"server_args=|: obj=|\"event\": \"request\.|input_ids=|key_string=|--(admin-)?api")
_LONG_LINE = 2000
_FURTHEST_BACK = 64 << 20


@dataclass
class Bookmark:
    cursor: str
    """The journal's, an offset in a file, or a time in a container's log."""
    was_long: bool
    """Of the line there."""
    file: str | None = None


@dataclass
class LogPage:
    lines: list[str] = field(default_factory=list)
    end: Bookmark | None = None


def is_private(line: str, follows_long: bool) -> bool:
    # journald splits a long line, and the last piece of a logged request looks like nothing in particular.
    if follows_long or is_long(line) or _PRIVATE.search(line):
        return True
    # `set -x` in a script prints each assignment.
    return line.startswith("+") and is_credential("", line)


def is_long(line: str) -> bool:
    return len(line) >= _LONG_LINE


def read(ref: ServerRef, lines: int, after: Bookmark | None, secrets: list[str]) -> LogPage:
    """The last `lines`, or all that came after the bookmark."""
    server = find_server(ref)
    if server:
        secrets = [*secrets, *server.keys, *(value for name, value in server.env.items() if is_credential(name, value))]
    path = server.output_file if server else _last_output(ref)
    container = None
    if not path:
        container = logging_container(server) if server else stopped_container(ref)
    if container:
        path = container.id
    elif not (path or units.unit_files(ref.unit)):
        why = "its output goes to no file" if server else "it does not run, so where its output went is not known"
        raise Problem(f"there is no unit {ref.unit}, and {why}")
    # A rollout moves the output from a file to the journal, and a rollback moves it back.
    if after and after.file != path:
        after = None
    # One more, since the first may be the end of a long line.
    if container:
        since = float(after.cursor) if after else 0
        printed = output.printed(container, since and since - 1, None if after else lines + 1)
        entries = [(line.decode(errors="replace"), repr(when)) for when, line in printed if when > since]
    elif path:
        entries = _file_lines(path, int(after.cursor)) if after else last_lines(path, lines + 1)
    else:
        window = f"--after-cursor={after.cursor}" if after else f"--lines={lines + 1}"
        entries = [(entry.text, entry.cursor) for entry in journal.entries(ref.unit, window)]
    page = LogPage(end=after)
    for text, cursor in entries:
        if is_private(text, follows_long=bool(page.end and page.end.was_long)):
            page.lines.append("[a line that may hold a prompt or a key]")
        else:
            page.lines.append(scrub(text, secrets))
        page.end = Bookmark(cursor, is_long(text), path)
    if after is None:
        del page.lines[: max(len(entries) - lines, 0)]
    return page


def stopped_container(ref: ServerRef) -> Container | None:
    """The operator's own, of a worker that has no unit and no server."""
    known = [] if units.unit_files(ref.unit) else keeping.operators_containers(ref.unit, ref.port)
    return next((container for container in known if container.keeps_a_log), None)


def _last_output(ref: ServerRef) -> str | None:
    """The file of a server that has ended."""
    unit = units.read_unit(ref.unit)
    path = read_start(SERVER, ref.unit, unit).output if unit else str(by_hand.last_output(ref))
    return path if path and UNKNOWN not in path and os.path.isfile(path) else None


def last_lines(path: str, count: int) -> list[tuple[str, str]]:
    """Each with the offset of its end."""
    size, window = os.path.getsize(path), (count + 1) * _LONG_LINE
    while True:
        start = max(size - window, 0)
        # Reading begins within a line, whose end alone would not look like a prompt.
        found = _file_lines(path, start)[1 if start else 0 :]
        if len(found) >= count or not start or window > _FURTHEST_BACK:
            return found[-count:]
        window *= 4


def _file_lines(path: str, offset: int) -> list[tuple[str, str]]:
    """Whole lines only. A file that was truncated since is read from its start."""
    found = []
    with open(path, "rb") as file:
        at = file.seek(offset if offset <= os.path.getsize(path) else 0)
        for line in file:
            if line.endswith(b"\n"):
                at += len(line)
                found.append((line.decode(errors="replace").rstrip("\r\n"), str(at)))
    return found
