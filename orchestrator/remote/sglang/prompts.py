"""Asking one worker which token ids it builds for each case.

The chat route is what clients use, but it runs the engine, which not every prompt may reach without a partner.
/tokenize builds the same prompt and runs nothing.
"""

from __future__ import annotations

import json
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from orchestrator.remote.own_requests import FAKE_BOOTSTRAP_HOST, OWN_RID
from orchestrator.remote.process.vitals import WatchedWorker
from orchestrator.remote.sglang.limits import SoloLimits
from orchestrator.remote.web import Endpoint, HttpReply

_AT_ONCE = 3
_TIMEOUT = 60
_IDLE_WAIT = 10
# No answer, no access, or overloaded: more requests would not help.
_STOP_ON = (0, 401, 403, 429, 503)
_EFFORT_TOKENS = 160
"""More than any checkpoint's paragraph on effort has."""
_TEMPLATE_TOKENS = 1024
"""More than an encoder adds of its own, on tools, format and effort."""


def collect(
    endpoint: Endpoint | WatchedWorker, model_name: str, plan: dict[str, Any], limits: SoloLimits | None = None
) -> dict[str, Any]:
    """`answers` maps a case to its `ids`, or to `status` and `error`. `stopped` says why some were not asked.

    Only a chat handler with no engine behind it may be asked without `limits`.
    """
    interview = _PromptCollector(endpoint, model_name, limits)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(interview.ask, plan["requests"]))
    interview.ask_the_rest_when_idle()
    return {"answers": interview.answers, "stopped": interview.stopped}


@dataclass
class _PromptCollector:
    endpoint: Endpoint | WatchedWorker
    model_name: str
    limits: SoloLimits | None
    answers: dict[str, Any] = field(default_factory=dict)
    stopped: str | None = None
    for_idle: dict[str, dict[str, Any]] = field(default_factory=dict)

    def ask(self, planned: dict[str, Any]) -> None:
        if self.stopped:
            return
        case, limits = planned["case"], self.limits
        request = {**json.loads(planned["body"]), "model": self.model_name, "rid": OWN_RID + secrets.token_hex(12)}
        if limits is None or most_tokens(planned["body"]) <= limits.any_time:
            self._record(case, _chat(self.endpoint, request))
            return

        tokenized = _tokenize(self.endpoint, request)
        length = _length(self.endpoint, request, tokenized)
        if length is None:
            self._record(case, tokenized)
        elif length <= limits.any_time:
            self._record(case, _chat(self.endpoint, request))
        elif "ids" in tokenized and not planned.get("needs_reply"):
            self._record(case, tokenized)
        elif length <= limits.when_idle:
            self.for_idle[case] = request
        else:
            need = "its rule needs a reply" if "ids" in tokenized else "/tokenize refuses its reasoning effort"
            self._leave_out(case, f"{need}, and a prompt of over {limits.when_idle} tokens is not safe to run on it")

    def ask_the_rest_when_idle(self) -> None:
        is_idle = True
        for case, request in self.for_idle.items():
            if self.stopped:
                return
            is_idle = is_idle and _becomes_idle(self.endpoint)
            if is_idle:
                self._record(case, _chat(self.endpoint, request))
            else:
                self._leave_out(case, "it needs the chat route, which is not safe to run while this worker is busy")

    def _record(self, case: str, answer: dict[str, Any]) -> None:
        self.answers[case] = answer
        if answer.get("status") in _STOP_ON:
            self.stopped = self.stopped or answer["error"]

    def _leave_out(self, case: str, why: str) -> None:
        self.answers[case] = {"status": 0, "error": f"the case was not sent: {why}"}


def most_tokens(body: str) -> int:
    """A token takes a byte or more, and the markup of a tool call's arguments can double their size."""
    return 2 * len(body.encode()) + _TEMPLATE_TOKENS


def counted_tokens(endpoint: Endpoint | WatchedWorker, request: dict[str, Any]) -> int | None:
    """The length of a request's prompt, or a little more. None if /tokenize does not tell."""
    return _length(endpoint, request, _tokenize(endpoint, request))


def _length(endpoint: Endpoint | WatchedWorker, request: dict[str, Any], tokenized: dict[str, Any]) -> int | None:
    if "ids" in tokenized:
        return len(tokenized["ids"])
    if tokenized["status"] in _STOP_ON or "reasoning_effort" not in _for_tokenize(request):
        return None
    # SGLang 0.5.13's /tokenize refuses efforts that its chat route takes.
    arguments = {**(request.get("chat_template_kwargs") or {}), "reasoning_effort": "low"}
    at_low = _tokenize(endpoint, {**request, "chat_template_kwargs": arguments})
    return len(at_low["ids"]) + _EFFORT_TOKENS if "ids" in at_low else None


def _becomes_idle(endpoint: Endpoint | WatchedWorker) -> bool:
    deadline = time.monotonic() + _IDLE_WAIT
    # A prompt that is between two chunks sits in no queue, but it holds tokens.
    signs = ("num_running_reqs", "num_waiting_reqs", "num_used_tokens")
    while time.monotonic() < deadline:
        reply = endpoint.get("/v1/loads")
        ranks = reply.body.get("loads") if reply.ok and isinstance(reply.body, dict) else None
        if not ranks:
            return False
        if not any(rank.get(sign) for rank in ranks for sign in signs):
            return True
        time.sleep(0.05)
    return False


def _chat(endpoint: Endpoint | WatchedWorker, request: dict[str, Any]) -> dict[str, Any]:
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
            "reply_in": [part for part in ("reasoning_content", "content") if message.get(part)],
        }
    if reply.ok or _engine_refused(request, reply):
        return _tokenize(endpoint, request)
    return _no_ids(reply)


def _tokenize(endpoint: Endpoint | WatchedWorker, request: dict[str, Any]) -> dict[str, Any]:
    reply = endpoint.post("/tokenize", _for_tokenize(request), _TIMEOUT)
    if reply.ok and isinstance(reply.body, dict) and _are_ids(reply.body.get("tokens")):
        return {"ids": reply.body["tokens"]}
    return _no_ids(reply)


def _no_ids(reply: HttpReply) -> dict[str, Any]:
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
    return needs_grammar(request) or any(sign in reply.problem for sign in ("context length", "maximum allowed length"))


def needs_grammar(request: dict[str, Any]) -> bool:
    return bool(
        request.get("response_format")
        or request.get("tool_choice", "auto") not in ("auto", "none")
        or any(tool["function"].get("strict") for tool in request.get("tools", ()))
    )


def _for_tokenize(request: dict[str, Any]) -> dict[str, Any]:
    """SGLang 0.5.13 lets only the chat route take the effort from the template's arguments."""
    effort = (request.get("chat_template_kwargs") or {}).get("reasoning_effort")
    return {**request, "reasoning_effort": effort} if effort else request
