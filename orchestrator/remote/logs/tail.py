"""The end of a worker's log, with no user's text and no key."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from orchestrator.remote.masking import scrub
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import ServerRef, find_server
from orchestrator.remote.systemd import journal

_PRIVATE = re.compile(r"server_args=|: obj=|\"event\": \"request\.|input_ids=|key_string=|--(admin-)?api")
_LONG_LINE = 2000


@dataclass
class Bookmark:
    cursor: str
    """The journal's, or an offset in a file."""
    was_long: bool
    """Of the line there."""
    file: str | None = None


@dataclass
class LogPage:
    lines: list[str] = field(default_factory=list)
    end: Bookmark | None = None


def is_private(line: str, follows_long: bool) -> bool:
    # journald splits a long line, and the last piece of a logged request looks like nothing in particular.
    return follows_long or is_long(line) or _PRIVATE.search(line) is not None


def is_long(line: str) -> bool:
    return len(line) >= _LONG_LINE


def read(ref: ServerRef, lines: int, after: Bookmark | None, secrets: list[str]) -> LogPage:
    """The last `lines`, or all that came after the bookmark."""
    server = find_server(ref)
    secrets = [*secrets, *(server.keys if server else ())]
    path = server.output_file if server else None
    if server and not (path or server.has_unit):
        raise Problem("it was started by hand, and its output goes to a terminal or a pipe, not to a file")
    # A rollout moves the output from a file to the journal, and a rollback moves it back.
    if after and after.file != path:
        after = None
    # One more, since the first may be the end of a long line.
    if path:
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


def last_lines(path: str, count: int) -> list[tuple[str, str]]:
    """Each with the offset of its end."""
    start = max(os.path.getsize(path) - count * _LONG_LINE, 0)
    # Reading begins within a line, whose end alone would not look like a prompt.
    return _file_lines(path, start)[1 if start else 0 :][-count:]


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
