"""A worker's own count of its requests: those in flight, and all since it started."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import ServerRef, find_server, require_server
from orchestrator.remote.sglang.watch import invocation_of
from orchestrator.remote.systemd import units
from orchestrator.remote.web import Endpoint

_GENERATING = re.compile(r'endpoint="/(generate|v1/(chat/completions|completions|messages|responses))"')
_IDLE_SAMPLES = 4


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
    return count(invocation_of(state, server), samples) if samples else None


def count(invocation: str, samples: list[tuple[str, str, float]]) -> Counters:
    found = Counters(invocation, 0, 0)
    by_rank: Counter[str] = Counter()
    for name, labels, value in samples:
        if name == "http_responses_total" and _GENERATING.search(labels):
            found.requests += value
            found.errors += value if 'status_code="5' in labels else 0
        elif name == "http_requests_total":
            is_prompt = bool(_GENERATING.search(labels)) and 'method="POST"' in labels
            found.arrivals = (found.arrivals or 0) + (value if is_prompt else 0)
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
