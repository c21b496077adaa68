"""The end of a worker's log, with no user's text and no key."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from orchestrator.remote.masking import scrub
from orchestrator.remote.process.server import find_server
from orchestrator.remote.systemd import journal, units

_PRIVATE = re.compile(r"server_args=|: obj=|\"event\": \"request\.|input_ids=|key_string=|--(admin-)?api")
_LONG_LINE = 2000


@dataclass
class Bookmark:
    cursor: str
    was_long: bool
    """Of the line there."""


@dataclass
class LogPage:
    lines: list[str] = field(default_factory=list)
    end: Bookmark | None = None


def is_private(line: str, follows_long: bool) -> bool:
    # journald splits a long line, and the last piece of a logged request looks like nothing in particular.
    return follows_long or is_long(line) or _PRIVATE.search(line) is not None


def is_long(line: str) -> bool:
    return len(line) >= _LONG_LINE


def read(unit: str, lines: int, after: Bookmark | None, secrets: list[str]) -> LogPage:
    """The last `lines`, or all that came after the bookmark."""
    server = find_server(units.state(unit))
    secrets = [*secrets, *(server.keys if server else ())]
    # One more, since the first may be the end of a long line.
    entries = list(journal.entries(unit, f"--after-cursor={after.cursor}" if after else f"--lines={lines + 1}"))
    page = LogPage(end=after)
    for entry in entries:
        if is_private(entry.text, follows_long=bool(page.end and page.end.was_long)):
            page.lines.append("[a line that may hold a prompt or a key]")
        else:
            page.lines.append(scrub(entry.text, secrets))
        page.end = Bookmark(entry.cursor, is_long(entry.text))
    if after is None:
        del page.lines[: max(len(entries) - lines, 0)]
    return page
