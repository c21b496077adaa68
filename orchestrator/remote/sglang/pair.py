"""Requests through one chosen group and no router: a unified worker, or a pair with real KV transfer."""

from __future__ import annotations

import json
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
from orchestrator.remote.process.server import Server, ServerRef, require_server
from orchestrator.remote.process.vitals import WatchedWorker, watched
from orchestrator.remote.sglang.limits import longest_prompt
from orchestrator.remote.sglang.model import vocabulary_size
from orchestrator.remote.sglang.prompts import counted_tokens, most_tokens
from orchestrator.remote.web import Endpoint, HttpReply


@dataclass
class PairRoute:
    """As seen from the host of the worker that responds. A unified worker has no prefill partner."""

    responder: ServerRef
    prefill_url: str | None = None
    bootstrap_host: str = ""
    bootstrap_port: int = 0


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
    harmed: bool = False
    """Whether `problem` is that a worker died, or stopped answering, after our requests."""


def exchange(route: PairRoute, calls: list[Request], at_once: int, timeout: float) -> list[Answer]:
    """After a failure no more requests are sent, and each that is left gets the same answer."""
    server = require_server(route.responder)
    responder = watched(server)
    workers = {"decode" if route.prefill_url else "unified": responder}
    if route.prefill_url:
        # The router forwards one client key to both roles, so they share it.
        own = responder.endpoint
        workers["prefill"] = WatchedWorker(Endpoint(route.prefill_url, own.key, own.other_keys))

    infos = {}
    for role, worker in workers.items():
        info = worker.info()
        if not info.ok or not isinstance(info.body, dict):
            # Its partner would wait five minutes for the other half of a request.
            return [Answer(info.status, None, 0, f"{role}: {scrub(info.problem, server.keys)}")] * len(calls)
        infos[role] = info.body
    limits = {role: longest_prompt(info) for role, info in infos.items()}
    vocabulary = vocabulary_size(server, next(iter(infos.values())))
    for call in calls:
        _refuse_unknown_tokens(call, vocabulary)
        _refuse_if_too_long(call, responder, limits)

    try:
        answers = _send_all(server, route, workers, calls, at_once, timeout)
    except Problem:
        if casualty := _casualty(workers):
            return [casualty] * len(calls)
        raise
    casualty = _casualty(workers)
    return [casualty] * len(calls) if casualty else answers


def _refuse_unknown_tokens(call: Request, vocabulary: int | None) -> None:
    """SGLang looks them up unchecked, and its scheduler dies of that."""
    ids = call.body.get("input_ids") or ()
    if vocabulary and any(isinstance(each, int) and each >= vocabulary for each in ids):
        raise Problem(f"a prompt was not sent: its token ids go beyond the model's vocabulary of {vocabulary}")


def _refuse_if_too_long(call: Request, responder: WatchedWorker, limits: dict[str, int]) -> None:
    role, limit = min(limits.items(), key=lambda item: item[1])
    length = _longest_prompt_in(call, responder, limit)
    if length > limit:
        raise Problem(f"a prompt of {length} tokens was not sent: more than {limit} could hang the {role} worker")


def _longest_prompt_in(call: Request, responder: WatchedWorker, limit: int) -> int:
    """Its length in tokens, or a bound on it that is within the limit."""
    given = call.body.get("input_ids") or call.body.get("prompt") or call.body.get("text")
    if isinstance(given, list) and all(isinstance(each, int) for each in given):
        return len(given)
    if isinstance(given, list) and all(isinstance(each, list) for each in given):
        return max(map(len, given))
    bound = most_tokens(json.dumps(call.body))
    if bound <= limit:
        return bound
    request = {"prompt": given} if given else call.body
    length = counted_tokens(responder, {**request, "rid": OWN_RID + secrets.token_hex(12)})
    if length is None:
        raise Problem("a long prompt was not sent: /tokenize could not tell whether it fits the KV pool")
    return length


def _casualty(workers: dict[str, WatchedWorker]) -> Answer | None:
    for role, worker in workers.items():
        if harm := worker.harm():
            return Answer(0, None, 0, f"{role}: {harm}", harmed=True)
    return None


def _send_all(
    server: Server,
    route: PairRoute,
    workers: dict[str, WatchedWorker],
    calls: list[Request],
    at_once: int,
    timeout: float,
) -> list[Answer]:
    failed: list[Answer] = []

    def ask(call: Request) -> Answer:
        if failed:
            return failed[0]
        if call.flush_first:
            admin = server.endpoint(admin=True)
            for worker in workers.values():
                _flush(Endpoint(worker.endpoint.url, admin.key, admin.other_keys))
        body = {"rid": OWN_RID + secrets.token_hex(12), **call.body}
        if route.prefill_url:
            body["bootstrap_host"], body["bootstrap_port"] = route.bootstrap_host, route.bootstrap_port
            body["bootstrap_room"] = secrets.randbits(62)
        started = time.monotonic()
        role, reply = _to_each(workers, call.path, body, timeout)
        problem = None if reply.ok else f"{role}: {scrub(reply.problem, server.keys)}"
        answer = Answer(reply.status, reply.body if reply.ok else None, time.monotonic() - started, problem)
        if problem:
            failed.append(answer)
        return answer

    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(ask, calls))


def _to_each(workers: dict[str, WatchedWorker], path: str, body: Any, timeout: float) -> tuple[str, HttpReply]:
    """The first worker's reply, or the first failure: the other half would wait five minutes for its partner."""
    replies: queue.Queue[tuple[str, HttpReply]] = queue.Queue()

    def send(role: str, worker: WatchedWorker) -> None:
        replies.put((role, worker.post(path, body, timeout)))

    for half in reversed(workers.items()):
        threading.Thread(target=send, args=half, daemon=True).start()
    good = {}
    for _ in workers:
        role, reply = replies.get()
        if not reply.ok:
            return role, reply
        good[role] = reply
    responder = next(iter(workers))
    return responder, good[responder]


def _flush(endpoint: Endpoint) -> None:
    for _ in range(50):  # refused while the last request is being cleaned up
        reply = endpoint.post("/flush_cache", {})
        if reply.status != 400:
            break
        time.sleep(0.1)
    if not reply.ok:
        raise Problem(f"{endpoint.url}/flush_cache: {reply.problem}")
