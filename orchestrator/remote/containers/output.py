"""What a container has printed, from its engine, whichever log driver keeps it."""

from __future__ import annotations

import heapq
import re
import subprocess
from collections.abc import Iterator

from orchestrator.remote.containers.container import Container, seconds

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:)\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d) ")
_REST_OF_A_STAMP = rb"\d\d\.\d{9}(?:Z|[+-]\d\d:\d\d) "


def printed(container: Container, since: float | None = None, last: int | None = None) -> Iterator[tuple[float, bytes]]:
    """Whole lines, each with its time."""
    window = [f"--since={since:.3f}"] if since else []
    window += [] if last is None else [f"--tail={last}"]
    # Through one pipe, a line of stdout could land within a long line of stderr.
    return heapq.merge(*(_stream(container, window, name) for name in ("stdout", "stderr")), key=lambda line: line[0])


def without_inner_stamps(line: bytes) -> bytes:
    """Of `docker logs --timestamps`. The engine keeps a long line in pieces, and stamps each."""
    stamp = _STAMP.search(line, 0, 200)  # compose puts the service's name before it
    if stamp is None:
        return line
    return line[: stamp.end()] + re.sub(re.escape(stamp[1]) + _REST_OF_A_STAMP, b"", line[stamp.end() :])


def _stream(container: Container, window: list[str], name: str) -> Iterator[tuple[float, bytes]]:
    argv = [container.engine.name, "logs", "--timestamps", *window, container.id]
    stdout, stderr = (subprocess.PIPE if name == each else subprocess.DEVNULL for each in ("stdout", "stderr"))
    complaint = b""
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr) as process:
        for line in process.stdout or process.stderr or ():
            if stamp := _STAMP.match(line):
                yield seconds(stamp[0].decode().rstrip()), without_inner_stamps(line)[stamp.end() :].rstrip(b"\r\n")
            else:
                complaint = line
    if process.returncode and name == "stderr":
        raise container.engine.failure("logs", complaint)
