"""A server's standard output, wherever it is kept: in the journal, or by a container's engine."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.remote.containers import output
from orchestrator.remote.containers.container import Container
from orchestrator.remote.process.server import Server
from orchestrator.remote.systemd import journal

JOURNAL, CONTAINER_LOG = "the journal", "the log of the container"


class OutputLine(NamedTuple):
    place: str
    time: float
    text: str
    invocation: str | None
    """The journal's."""


def logging_container(server: Server | None) -> Container | None:
    """If its engine has the output. A managed worker's goes to the journal."""
    return server.container if server and server.container and server.container.keeps_a_log else None


def journal_end(server: Server | None) -> float | None:
    """A unit that stays attached to its container has a second copy of the output, which must not count twice."""
    container = logging_container(server)
    return container.created if container and server and server.has_unit else None


def output_lines(unit: str, server: Server, since: float | None, pattern: str | None = None) -> Iterator[OutputLine]:
    until = journal_end(server)
    options = [f"--{name}=@{int(when)}" for name, when in (("since", since), ("until", until)) if when]
    options += [f"--grep={pattern}", "--case-sensitive=true"] if pattern else []
    if not (since and until and since > until):
        yield from (
            OutputLine(JOURNAL, each.time, each.text, each.invocation) for each in journal.entries(unit, *options)
        )
    if container := logging_container(server):
        wanted = re.compile((pattern or "").encode())
        for when, line in output.printed(container, since):
            if wanted.search(line):
                yield OutputLine(f"{CONTAINER_LOG} {container.name}", when, line.decode(errors="replace"), None)


def file_lines(path: str, offset: int = 0) -> Iterator[str]:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(offset)
        for line in file:
            yield line.decode(errors="replace")
