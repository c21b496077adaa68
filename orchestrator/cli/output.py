"""Everything that reaches the terminal: results on stdout, progress and errors on stderr."""

import errno
import json
import os
import re
import select
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TextIO

import typer

from orchestrator.cli import advice
from orchestrator.errors import BadInput


class Activity:
    """What the command is doing, and what the operator has seen of it."""

    doing = ""
    shown = 0.0
    advised_no_inventory = False

    def note(self, doing: str | None = None) -> None:
        self.doing, self.shown = doing or self.doing, time.monotonic()


activity = Activity()
asking = threading.Lock()
"""Held while a question waits for its answer, so that nothing is printed into it."""
_CONSENT_SECONDS = 900
_NARROWEST_COLUMN = 16
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from hosts and users must not be able to drive the terminal."""
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def _write(stream: TextIO, text: str, colour: str | None) -> None:
    # Users' text, and DeepSeek's control tokens, need not fit the terminal's encoding.
    encoding = stream.encoding or "utf-8"
    text = printable(text).encode(encoding, "backslashreplace").decode(encoding)
    if colour and stream.isatty() and not os.environ.get("NO_COLOR"):
        text = typer.style(text, fg=colour)
    activity.note()
    activity.advised_no_inventory |= advice.omits_the_inventory(text)
    try:
        print(f"{text}\n", end="", file=stream, flush=True)  # in one piece, since threads write too
    except OSError as error:
        # The terminal was closed. What the command did, and so its exit code, does not change with that.
        if error.errno != errno.EIO:
            raise
        discard_the_rest()


def say(text: str = "", colour: str | None = None) -> None:
    _write(sys.stdout, text, colour)


def progress(text: str, colour: str | None = None) -> None:
    _write(sys.stderr, text, colour)


def error(message: str, hint: str | None = None) -> None:
    progress(f"error: {message}", "red")
    for line in (hint or "").splitlines():
        progress(f"  {line}")


def emit_json(result: Mapping[str, Any]) -> None:
    print(json.dumps({"schema": 1, **result}, indent=2), flush=True)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Into a pipe, a row is always one line."""
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for line in _table_lines(header, rows, columns):
        say(line.rstrip())


def _table_lines(header: Sequence[str], rows: Sequence[Sequence[str]], columns: int) -> Iterator[str]:
    """The last column wraps. If it has no room at all, each row is told as a list of its cells."""
    *widths, last = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    indent = sum(widths) + 2 * len(widths)
    if indent + min(last, _NARROWEST_COLUMN) <= columns:
        for *cells, text in (header, *rows):
            lead = "".join(cell.ljust(width + 2) for cell, width in zip(cells, widths, strict=True))
            yield from _wrapped(text, columns, lead, " " * indent) if len(text) > columns - indent else [lead + text]
        return
    for first, *others in rows:
        told = (f"{title.lower()}: {cell}".lstrip(": ") for title, cell in zip(header[1:], others, strict=True) if cell)
        yield from _wrapped("; ".join(told), columns, f"{first}  ", "    ")


def _wrapped(text: str, columns: int, first: str, later: str) -> list[str]:
    import textwrap

    return textwrap.wrap(text, columns, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def discard_the_rest() -> None:
    """Once the reader has gone: Python would complain of what it cannot flush at exit."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(nowhere, stream.fileno())


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask(question: str, seconds: float) -> str:
    """The answer in lower case. It is empty if none came in time."""
    with asking:
        print(f"{question} ", end="", file=sys.stderr, flush=True)
        is_typed = select.select([sys.stdin], [], [], seconds)[0]
        return sys.stdin.readline().strip().lower() if is_typed else ""


def consent(question: str, yes: bool) -> None:
    """Return only if the user agrees. Without a terminal nothing prompts."""
    if yes:
        return
    if not can_ask():
        raise BadInput("this needs consent, and there is no terminal to ask on", "pass --yes to go ahead")
    # It may be asked under the fleet's lock, and the plan that it is about grows stale.
    if ask(f"{question} [y/N]", _CONSENT_SECONDS) not in ("y", "yes"):
        raise BadInput("not confirmed; nothing was changed")
