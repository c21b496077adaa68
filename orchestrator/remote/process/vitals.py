"""Noticing at once that a worker did not survive a request of ours."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.remote.files import read_text
from orchestrator.remote.process import table
from orchestrator.remote.process.server import Server
from orchestrator.remote.web import BodyReader, Endpoint, HttpReply

DIED = "the worker died after our request"
FELL_SILENT = "the worker stopped answering after our request"
_LOOK_EVERY = 0.1
_TIME_TO_EXIT = 2
_SCHEDULER_TIMEOUT = 30


@dataclass(frozen=True)
class WatchedWorker:
    """A worker's endpoint, whose calls end as soon as one of its processes does.

    After a scheduler's crash the server keeps its connections open for up to a minute, which would read as a timeout.
    """

    endpoint: Endpoint
    pids: Sequence[int] = ()
    """Empty for a worker on another host."""

    def get(self, path: str, timeout: float = 10) -> HttpReply:
        return self._while_alive(lambda: self.endpoint.get(path, timeout))

    def post(self, path: str, body: Any, timeout: float = 30) -> HttpReply:
        return self._while_alive(lambda: self.endpoint.post(path, body, timeout))

    def hang_up(self, path: str, body: Any, timeout: float = 30) -> HttpReply:
        return self.stream(path, body, timeout, lambda response: response.readline())

    def stream(self, path: str, body: Any, timeout: float, read: BodyReader) -> HttpReply:
        return self._while_alive(lambda: self.endpoint.call("POST", path, body, timeout, read))

    def info(self) -> HttpReply:
        return self.get("/server_info", _SCHEDULER_TIMEOUT)

    def harm(self) -> str | None:
        """What became of a worker that answered before our requests. None if it is well."""
        # The scheduler answers this itself, so a crash that comes just after a good reply shows too.
        if self.info().status:
            return None
        deadline = time.monotonic() + _TIME_TO_EXIT
        while not self.has_died():
            if time.monotonic() > deadline:
                return DIED if "refused" in self.get("/model_info", 2).problem else FELL_SILENT
            time.sleep(_LOOK_EVERY)
        return DIED

    def has_died(self) -> bool:
        return not all(map(table.is_running, self.pids))

    def _while_alive(self, call: Callable[[], HttpReply]) -> HttpReply:
        if self.has_died():
            return HttpReply(0, DIED)
        replies: queue.Queue[HttpReply] = queue.Queue()

        def send() -> None:
            try:
                replies.put(call())
            except ValueError as error:
                # Its message could quote the key, which is in a header.
                replies.put(HttpReply(0, f"the request could not be sent: {type(error).__name__}"))

        threading.Thread(target=send, daemon=True).start()
        while not self.has_died():
            with contextlib.suppress(queue.Empty):
                return replies.get(timeout=_LOOK_EVERY)
        return HttpReply(0, DIED)


def watched(server: Server) -> WatchedWorker:
    # The unit's other processes, such as a kernel's compiler, come and go.
    schedulers = [pid for pid in server.unit_pids if _proc(pid, "cmdline").startswith("sglang::scheduler")]
    return WatchedWorker(server.endpoint(), [server.pid, *schedulers])


def _proc(pid: int, file: str) -> str:
    try:
        return read_text(f"/proc/{pid}/{file}")
    except (FileNotFoundError, ProcessLookupError):
        return ""
