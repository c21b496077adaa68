"""Asking one worker which token ids it builds for each case."""

from __future__ import annotations

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from orchestrator.remote.logs.sinks import FAKE_BOOTSTRAP_HOST, OWN_RID
from orchestrator.remote.web import Endpoint, HttpReply

_AT_ONCE = 3
_TIMEOUT = 60
# No answer, no access, or overloaded: more requests would not help.
_STOP_ON = (0, 401, 403, 429, 503)


def collect(endpoint: Endpoint, model_name: str, plan: dict[str, Any]) -> dict[str, Any]:
    """`answers` maps a case to its `ids`, or to `status` and `error`. `stopped` says why some were not asked."""
    answers: dict[str, Any] = {}
    stopped: list[str] = []

    def ask(request: dict[str, str]) -> None:
        if stopped:
            return
        answer = answers[request["case"]] = _ask(endpoint, {**json.loads(request["body"]), "model": model_name})
        if answer.get("status") in _STOP_ON:
            stopped.append(answer["error"])

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(ask, plan["requests"]))
    return {"answers": answers, "stopped": stopped[0] if stopped else None}


def _ask(endpoint: Endpoint, request: dict[str, Any]) -> dict[str, Any]:
    request = {**request, "rid": OWN_RID + secrets.token_hex(12)}
    probe = {
        "max_tokens": 1,
        "temperature": 0,
        "return_prompt_token_ids": True,
        "bootstrap_host": FAKE_BOOTSTRAP_HOST,
        "bootstrap_room": secrets.randbits(62),
        # A decode worker computes on KV that it never received; no real request may share that prefix.
        "cache_salt": "dsv4ops-audit",
    }
    reply = endpoint.post("/v1/chat/completions", {**request, **probe}, _TIMEOUT)
    choice = _first_choice(reply)
    if _are_ids(choice.get("prompt_token_ids")):
        message = choice.get("message") or {}
        return {
            "ids": choice["prompt_token_ids"],
            "reply_in": [field for field in ("reasoning_content", "content") if message.get(field)],
        }
    if reply.ok or _engine_refused(request, reply):
        reply = endpoint.post("/tokenize", _for_tokenize(request), _TIMEOUT)
        if reply.ok and isinstance(reply.body, dict) and _are_ids(reply.body.get("tokens")):
            return {"ids": reply.body["tokens"]}
    return {"status": reply.status, "error": "the reply holds no token ids" if reply.ok else reply.problem}


def _first_choice(reply: HttpReply) -> dict[str, Any]:
    choices = reply.body.get("choices") if reply.ok and isinstance(reply.body, dict) else None
    return choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}


def _are_ids(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(token, int) for token in value)


def _engine_refused(request: dict[str, Any], reply: HttpReply) -> bool:
    """The prompt was built, but the engine has no grammar backend or too short a context to run it."""
    if reply.status not in (400, 500):
        return False
    needs_grammar = (
        request.get("response_format")
        or request.get("tool_choice", "auto") not in ("auto", "none")
        or any(tool["function"].get("strict") for tool in request.get("tools", ()))
    )
    return bool(needs_grammar) or any(sign in reply.problem for sign in ("context length", "maximum allowed length"))


def _for_tokenize(request: dict[str, Any]) -> dict[str, Any]:
    """SGLang 0.5.13 lets only the chat route take the effort from the template's arguments."""
    effort = request.get("chat_template_kwargs", {}).get("reasoning_effort")
    return {**request, "reasoning_effort": effort} if effort else request
