"""Sending requests in as a client does, through a router or a proxy, to learn how long a prompt each got."""

from __future__ import annotations

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from orchestrator.remote.own_requests import OWN_USER
from orchestrator.remote.web import Endpoint, HttpReply

_AT_ONCE = 3
_TIMEOUT = 30
# More would count against a worker in the router's circuit breaker.
_MOST_SERVER_ERRORS = 3
_UNSERVED = (0, 401, 403, 429, 502, 503, 504)
_ROUTES: dict[str, tuple[str, dict[str, Any]]] = {
    "chat": ("/v1/chat/completions", {"max_tokens": 1, "return_prompt_token_ids": True, "user": OWN_USER}),
    "messages": ("/v1/messages", {"max_tokens": 1}),
    "responses": ("/v1/responses", {"max_output_tokens": 16, "store": False}),
}


@dataclass
class FrontRequest:
    name: str
    api: str
    body: str
    after: str | None = None
    """It is sent only if the request of this name was served."""


@dataclass
class FrontAnswer:
    status: int
    error: str = ""
    tokens: int | None = None
    ids: list[int] | None = None


@dataclass
class FrontAnswers:
    by_name: dict[str, FrontAnswer] = field(default_factory=dict)
    stopped: str | None = None
    """Why some requests were not sent."""


def ask(endpoint: Endpoint, model: str, requests: list[FrontRequest], seconds: float) -> FrontAnswers:
    answers, deadline = FrontAnswers(), time.monotonic() + seconds - _TIMEOUT

    def send(request: FrontRequest) -> None:
        earlier = answers.by_name.get(request.after or "")
        if answers.stopped or (request.after and not (earlier and earlier.status == 200)):
            return
        path, options = _ROUTES[request.api]
        reply = endpoint.post(path, {**json.loads(request.body), **options, "model": model}, _TIMEOUT)
        answers.by_name[request.name] = _answer(reply)
        errors = sum(each.status == 500 for each in list(answers.by_name.values()))
        if reply.status in _UNSERVED or errors > _MOST_SERVER_ERRORS:
            answers.stopped = reply.problem
        elif time.monotonic() > deadline:
            answers.stopped = f"it did not serve them all in {seconds:.0f} s"

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(send, [request for request in requests if not request.after]))
        list(pool.map(send, [request for request in requests if request.after]))
    return answers


def _answer(reply: HttpReply) -> FrontAnswer:
    if not reply.ok:
        return FrontAnswer(reply.status, reply.problem)
    body = reply.body if isinstance(reply.body, dict) else {}
    usage, choice = body.get("usage") or {}, (body.get("choices") or [{}])[0]
    # The Messages API counts cached tokens apart.
    counts = [usage.get(name) for name in ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")]
    tokens = usage.get("prompt_tokens") or sum(filter(None, counts)) or None
    return FrontAnswer(200, tokens=tokens, ids=choice.get("prompt_token_ids"))
