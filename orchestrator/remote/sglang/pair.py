"""Requests through one chosen prefill and one chosen decode worker, with real KV transfer and no router."""

from __future__ import annotations

import queue
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from orchestrator.remote.logs.sinks import OWN_RID
from orchestrator.remote.masking import scrub
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import require_server
from orchestrator.remote.web import Endpoint, HttpReply


@dataclass
class PairRoute:
    """As seen from the decode worker's host."""

    decode_unit: str
    prefill_url: str
    bootstrap_host: str
    bootstrap_port: int


@dataclass
class Request:
    path: str
    body: dict[str, Any]
    flush_first: bool = False


@dataclass
class Answer:
    status: int
    body: Any
    seconds: float
    problem: str | None


def exchange(route: PairRoute, calls: list[Request], at_once: int, timeout: float) -> list[Answer]:
    server = require_server(route.decode_unit)
    decode = server.endpoint()
    # The router forwards one client key to both roles, so they share it.
    prefill = Endpoint(route.prefill_url, decode.key, decode.other_keys)
    silent: list[Answer] = []

    def ask(call: Request) -> Answer:
        if silent:
            return silent[0]
        if call.flush_first:
            admin = server.endpoint(admin=True)
            _flush(admin)
            _flush(Endpoint(route.prefill_url, admin.key, admin.other_keys))
        body = {
            "rid": OWN_RID + secrets.token_hex(12),
            **call.body,
            "bootstrap_host": route.bootstrap_host,
            "bootstrap_port": route.bootstrap_port,
            "bootstrap_room": secrets.randbits(62),
        }
        started = time.monotonic()
        role, reply = _both(prefill, decode, call.path, body, timeout)
        problem = None if reply.ok else f"{role}: {scrub(reply.problem, server.keys)}"
        answer = Answer(reply.status, reply.body if reply.ok else None, time.monotonic() - started, problem)
        if not reply.status:
            silent.append(answer)
        return answer

    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(ask, calls))


def _both(prefill: Endpoint, decode: Endpoint, path: str, body: Any, timeout: float) -> tuple[str, HttpReply]:
    """Decode's reply, or the first failure: the other half would wait five minutes for its partner."""
    replies: queue.Queue[tuple[str, HttpReply]] = queue.Queue()

    def send(role: str, endpoint: Endpoint) -> None:
        replies.put((role, endpoint.post(path, body, timeout)))

    for half in (("prefill", prefill), ("decode", decode)):
        threading.Thread(target=send, args=half, daemon=True).start()
    good = {}
    for _ in range(2):
        role, reply = replies.get()
        if not reply.ok:
            return role, reply
        good[role] = reply
    return "decode", good["decode"]


def _flush(endpoint: Endpoint) -> None:
    for _ in range(50):  # refused while the last request is being cleaned up
        reply = endpoint.post("/flush_cache", {})
        if reply.status != 400:
            break
        time.sleep(0.1)
    if not reply.ok:
        raise Problem(f"{endpoint.url}/flush_cache: {reply.problem}")
