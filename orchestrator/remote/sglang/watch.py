"""Watching a worker start, drain and serve."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.remote.masking import scrub
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import find_server, require_server
from orchestrator.remote.systemd import journal, units
from orchestrator.remote.web import Endpoint

_GENERATING = re.compile(r'endpoint="/(generate|v1/(chat/completions|completions|messages|responses))"')
_PRIVATE = re.compile(r"server_args=|: obj=|\"event\": \"request\.|input_ids=|key_string=|--(admin-)?api")
_TELLING = re.compile(r"Error\b|Exception\b|error:|Failed (at|to (locate|execute|load))|out of memory|Killed")
_IDLE_SAMPLES = 4


@dataclass
class StartState:
    ready: bool
    crash: str | None = None


@dataclass
class Counters:
    invocation: str
    requests: float
    errors: float


def await_start(unit: str, wait: float, secrets: list[str]) -> StartState:
    """Neither ready nor crashed after `wait` seconds means that it is still loading."""
    deadline = time.monotonic() + wait
    server = None
    while True:
        state = units.state(unit)
        if state.restarts or state.sub == "auto-restart" or state.active in ("failed", "inactive"):
            return StartState(False, scrub(_last_words(unit), secrets))
        server = server or find_server(state)
        if server and server.endpoint().get("/health", timeout=25).ok and server.owns_port():
            return StartState(True)
        if time.monotonic() > deadline:
            return StartState(False)
        time.sleep(0.5)


def is_healthy(unit: str) -> bool:
    server = find_server(units.state(unit))
    return server is not None and server.endpoint().get("/health", timeout=25).ok


def _last_words(unit: str) -> str:
    journal.sync()
    lines = [entry for entry in journal.entries(unit, "--lines=300") if entry.invocation and len(entry.text) < 2000]
    # Only the newest two starts: the process before them served users.
    recent = list(dict.fromkeys(entry.invocation for entry in lines))[-min(units.state(unit).restarts + 1, 2) :]
    texts = [entry.text[:240] for entry in lines if entry.invocation in recent and not _PRIVATE.search(entry.text)]
    end = max((at + 1 for at, text in enumerate(texts) if _TELLING.search(text)), default=len(texts))
    return "\n".join(texts[max(end - 8, 0) : end]) or "it logged nothing"


def _samples(endpoint: Endpoint) -> Iterator[tuple[str, str, float]]:
    reply = endpoint.get("/metrics")
    for name, labels, value in re.findall(r"(?m)^sglang:(\w+)(\{.*\})? (\S+)$", str(reply.body) if reply.ok else ""):
        yield name, labels, float(value)


def _in_flight(endpoint: Endpoint, strict: bool) -> int:
    reply = endpoint.get("/v1/loads")
    if not reply.ok:
        if "refused" in reply.problem or not strict:
            return 0
        raise Problem(f"/v1/loads: {reply.problem}")
    queued = sum(
        rank["num_running_reqs"]
        + rank["num_waiting_reqs"]
        + (rank.get("disaggregation") or {}).get("prefill_inflight_queue_reqs", 0)
        for rank in reply.body["loads"]
    )
    samples = _samples(endpoint)
    active = sum(
        value for name, labels, value in samples if name == "http_requests_active" and _GENERATING.search(labels)
    )
    return int(max(queued, active))


def await_idle(unit: str, wait: float, strict: bool) -> int:
    """0 once it is idle; else the requests that it still has after `wait` seconds. `strict`: it must answer."""
    server = find_server(units.state(unit))
    deadline, quiet = time.monotonic() + wait, 0
    # A chunked prefill sits in no queue, so one sample proves little.
    while server and quiet < _IDLE_SAMPLES:
        busy = _in_flight(server.endpoint(), strict)
        if busy and time.monotonic() > deadline:
            return busy
        quiet = 0 if busy else quiet + 1
        time.sleep(0.3)
    return 0


def counters(unit: str) -> Counters | None:
    """The worker's own view, since the router's retries hide its errors. None without metrics."""
    found = Counters(units.state(unit).invocation, 0, 0)
    samples = list(_samples(require_server(unit).endpoint()))
    for name, labels, value in samples:
        if name == "http_responses_total" and _GENERATING.search(labels):
            found.requests += value
            found.errors += value * ('status_code="5' in labels)
        elif name in ("num_bootstrap_failed_reqs_total", "num_transfer_failed_reqs_total"):
            found.errors += value
    return found if samples else None
