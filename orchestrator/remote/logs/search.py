"""Searching one worker's journal and log files on its host, so that only the matches travel."""

from __future__ import annotations

import contextlib
import fcntl
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

from orchestrator.remote.containers import keeping, output
from orchestrator.remote.containers.container import Container
from orchestrator.remote.logs import lines, sources, state
from orchestrator.remote.logs.join import Joiner, Logged, Search
from orchestrator.remote.logs.lines import LogPiece, Tally
from orchestrator.remote.logs.state import Logging
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import Server, ServerRef, find_server
from orchestrator.remote.systemd import journal

_BUFFER = 1 << 20
_SET_PIPE_SIZE = 1031  # fcntl names it only from Python 3.10


@dataclass
class Found:
    requests: list[Logged] = field(default_factory=list)
    omitted: int = 0
    tally: Tally = field(default_factory=Tally)
    gaps: list[str] = field(default_factory=list)
    """What could not be searched, and why."""
    since: float | None = None
    logging: Logging | None = None
    """Looked up only if the window held no client's text, and a server runs."""


def search(ref: ServerRef, wanted: Search, declared_folders: list[str]) -> Found:
    unit, joiner, found = ref.unit, Joiner(wanted), Found()

    @contextlib.contextmanager
    def part() -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            found.gaps.append(f"access to {error.filename or 'the server'} was denied: log in as root, or with sudo")
        except (Problem, OSError) as error:
            found.gaps.append(str(error))
        joiner.finish()

    server, tally = None, found.tally
    with part():
        server = find_server(ref)
    with part():
        for path in state.files(server, declared_folders):
            if path.stat().st_mtime < (joiner.since or 0):
                tally.outside += 1
                continue
            with open(path, "rb", _BUFFER) as file:
                pieces = lines.saved(file, tally, str(path))  # type: ignore[arg-type]
                joiner.read(lines.request_lines(pieces, tally), tally)
    with part():
        journal.require_access()
        journal.sync()
        until = min(filter(None, (joiner.until, sources.journal_end(server))), default=None)
        window = [f"--{name}=@{when:.6f}" for name, when in (("since", joiner.since), ("until", until)) if when]
        if not (joiner.since and until and joiner.since > until):
            joiner.read(lines.request_lines(_journal(unit, *window), tally), tally)
        if joiner.since and not joiner.found:
            with contextlib.closing(_journal(unit)) as whole:
                first = next(whole, None)
            tally.oldest = min(filter(None, (tally.oldest, first and first.time)), default=None)
    with part():
        for container in _containers(ref, server):
            pieces = (LogPiece(line, when, b"") for when, line in output.printed(container, joiner.since))
            joiner.read(lines.request_lines(pieces, tally), tally)
    found.gaps += tally.unread
    if server and not (joiner.found or tally.client_lines or found.gaps):
        with part():
            found.logging = state.current(unit, server)
    found.requests, found.omitted, found.since = joiner.found, joiner.omitted, joiner.since
    return found


def _containers(ref: ServerRef, server: Server | None) -> list[Container]:
    """The one that serves, or else the operator's own, which has the log from before a crash or a first rollout."""
    if container := sources.logging_container(server):
        return [container]
    ended = [keeping.taken_over_by(ref.unit)] if server else keeping.operators_containers(ref.unit, ref.port)[:1]
    return [container for container in ended if container and container.keeps_a_log]


def _journal(unit: str, *window: str) -> Generator[LogPiece, None, None]:
    argv = ["journalctl", "--quiet", "--all", "--output=export", f"--output-fields={lines.FIELDS}"]
    argv += [f"--unit={unit}.service", *window]
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(argv, _BUFFER, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as child:
            assert child.stdout
            with contextlib.suppress(OSError):
                fcntl.fcntl(child.stdout, _SET_PIPE_SIZE, _BUFFER)
            yield from lines.exported(child.stdout)
        if child.returncode:
            errors.seek(0)
            raise Problem(f"journalctl: {errors.read().decode(errors='replace').strip()[:200] or child.returncode}")
