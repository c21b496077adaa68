"""Watching a worker start, drain and serve."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from orchestrator.remote.containers.output import printed
from orchestrator.remote.logs.tail import is_long, is_private, last_lines, stopped_container
from orchestrator.remote.masking import scrub
from orchestrator.remote.problems import Problem
from orchestrator.remote.process import by_hand, table
from orchestrator.remote.process.server import Server, ServerRef, find_server, require_server
from orchestrator.remote.systemd import journal, units
from orchestrator.remote.web import Endpoint

_GENERATING = re.compile(r'endpoint="/(generate|v1/(chat/completions|completions|messages|responses))"')
_TELLING = re.compile(r"Error\b|Exception\b|error:|Failed (at|to (locate|execute|load))|out of memory|Killed")
_ENDING = re.compile(r"Main process exited, code=\w+, status=[\w/]+|killed by the OOM killer")
_IDLE_SAMPLES = 4


@dataclass
class StartState:
    ready: bool
    crash: str | None = None


Health = Literal["healthy", "doubtful", "down"]
"""Only a worker that is down is known to serve nobody. One whose /health fails may still be answering clients."""


@dataclass
class Condition:
    health: Health
    invocation: str = ""
    """Differs for each start."""
    has_crashed: bool = False
    """Since it was last started on purpose."""
    release: str | None = None
    deployment: str | None = None
    has_server: bool = True
    fault: str | None = None
    """Why it is not healthy, if more is known than that."""


@dataclass
class Counters:
    invocation: str
    requests: float
    errors: float
    """Replies with a status of 500 or more."""
    transfer_failures: float = 0
    """Requests whose KV did not arrive. A stream that fails so still has the status 200."""
    cancels: float = 0
    arrivals: float | None = None
    """Prompts, counted as they come in, where `requests` counts replies. None if it has no such counter."""
    tokens: float = 0
    verify_steps: float = 0
    """Of speculative decoding. Tokens over these is the draft's accept length."""


def health_after(problem: str | None) -> Health:
    """Of a worker that has a process, from what its /health said."""
    if problem is None:
        return "healthy"
    return "down" if "Connection refused" in problem else "doubtful"


def health_without_server(state: units.UnitState) -> Health:
    """An active unit in which no server was found may run one that we cannot see."""
    return "doubtful" if state.active == "active" else "down"


def _has_crashed(state: units.UnitState) -> bool:
    return bool(state.restarts) or state.sub == "auto-restart" or state.active == "failed"


def await_start(ref: ServerRef, wait: float, secrets: list[str]) -> StartState:
    """Neither ready nor crashed after `wait` seconds means that it is still loading."""
    deadline = time.monotonic() + wait
    server = None
    while True:
        state = units.state(ref.unit)
        if _has_crashed(state):
            return StartState(False, _last_words(ref, secrets))
        if server is None or state.active == "inactive":
            server = find_server(ref, state)
        if state.active == "inactive" and _has_ended(ref, server):
            return StartState(False, _last_words(ref, secrets))
        if server and _is_ready(server):
            return StartState(True)
        if time.monotonic() > deadline:
            return StartState(False)
        time.sleep(0.5)


def _has_ended(ref: ServerRef, server: Server | None) -> bool:
    """Of a worker with no active unit. A container's script may take long to come to the server."""
    container = server.container if server else stopped_container(ref)
    return not container.is_up or container.restarts > 0 if container else server is None


def _is_ready(server: Server) -> bool:
    try:
        return server.endpoint().get("/health", timeout=25).ok and server.owns_port()
    except Problem:
        if table.is_running(server.pid):
            raise
        return False  # its container ended while its keys were read


def condition(ref: ServerRef) -> Condition:
    state = units.state(ref.unit)
    server = find_server(ref, state)
    if server is None:
        return Condition(health_without_server(state), state.invocation, _has_crashed(state), has_server=False)
    reply = server.endpoint().get("/health", timeout=25)
    health = health_after(None if reply.ok else reply.problem)
    release, deployment = server.env.get("DSV4OPS_RELEASE"), server.env.get("DSV4OPS_DEPLOYMENT")
    return Condition(health, _invocation(state, server), _has_crashed(state), release, deployment)


def _invocation(state: units.UnitState, server: Server) -> str:
    return state.invocation if server.has_unit else f"process {server.pid}"


def _last_words(ref: ServerRef, secrets: list[str]) -> str:
    unit, output = ref.unit, by_hand.last_output(ref)
    if not output.exists() and (container := stopped_container(ref)):
        return excerpt([line.decode(errors="replace") for _, line in printed(container, last=300)], secrets)
    if output.exists() and not units.unit_files(unit):
        return excerpt([line for line, _ in last_lines(str(output), 300)], secrets)
    journal.sync()
    logged = list(journal.entries(unit, "--lines=300"))
    entries = [entry for entry in logged if entry.invocation]
    # Only the newest two starts: what came before them is not this crash's.
    recent = list(dict.fromkeys(entry.invocation for entry in entries))[-min(units.state(unit).restarts + 1, 2) :]
    words = [entry for entry in entries if entry.invocation in recent]
    # A process that is killed, as for memory, logs nothing of it. systemd does.
    later = [entry for entry in logged if words and entry.time >= words[0].time]
    endings = [match[0] for entry in later if (match := _ENDING.search(entry.text))]
    return "\n".join([excerpt([entry.text for entry in words], secrets), *dict.fromkeys(endings)])


def excerpt(lines: list[str], secrets: list[str]) -> str:
    """The lines that end in the last error, less any that may hold a user's text."""
    texts = []
    for previous, line in zip(["", *lines], lines):
        if not is_private(line, follows_long=is_long(previous)):
            texts.append(scrub(line, secrets)[:240])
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


def await_idle(ref: ServerRef, wait: float, strict: bool) -> int:
    """0 once it is idle; else the requests that it still has after `wait` seconds. `strict`: it must answer."""
    server = find_server(ref)
    deadline, quiet = time.monotonic() + wait, 0
    # A chunked prefill sits in no queue, so one sample proves little.
    while server and quiet < _IDLE_SAMPLES:
        busy = _in_flight(server.endpoint(), strict)
        if busy and time.monotonic() > deadline:
            return busy
        quiet = 0 if busy else quiet + 1
        time.sleep(0.3)
    return 0


def counters(ref: ServerRef) -> Counters | None:
    """The worker's own view, since the router's retries hide its errors. None without metrics."""
    state, server = units.state(ref.unit), require_server(ref)
    samples = list(_samples(server.endpoint()))
    return count(_invocation(state, server), samples) if samples else None


def count(invocation: str, samples: list[tuple[str, str, float]]) -> Counters:
    found = Counters(invocation, 0, 0)
    by_rank: Counter[str] = Counter()
    for name, labels, value in samples:
        if name == "http_responses_total" and _GENERATING.search(labels):
            found.requests += value
            found.errors += value * ('status_code="5' in labels)
        elif name == "http_requests_total":
            is_prompt = bool(_GENERATING.search(labels)) and 'method="POST"' in labels
            found.arrivals = (found.arrivals or 0) + value * is_prompt
        elif name == "generation_tokens_total":
            found.tokens += value
        elif name == "spec_verify_calls_total":
            found.verify_steps += value
        elif name == "num_aborted_requests_total":
            found.cancels += value
        elif name in ("num_bootstrap_failed_reqs_total", "num_transfer_failed_reqs_total"):
            by_rank[labels] += int(value)
    # Every tensor-parallel rank counts the same request. Only data-parallel ranks have requests of their own.
    by_replica: dict[str, int] = {}
    for labels, failures in by_rank.items():
        replica = "".join(re.findall(r'dp_rank="(\w+)"', labels))
        by_replica[replica] = max(by_replica.get(replica, 0), failures)
    found.transfer_failures = sum(by_replica.values())
    return found
