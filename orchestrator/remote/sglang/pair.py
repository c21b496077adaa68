"""Requests through one chosen group and no router: a unified worker, or a pair with real KV transfer."""

from __future__ import annotations

import json
import queue
import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from orchestrator.remote.masking import scrub
from orchestrator.remote.own_requests import OWN_RID
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import ServerRef, require_server
from orchestrator.remote.process.vitals import WatchedWorker, watched
from orchestrator.remote.sglang import streams
from orchestrator.remote.sglang.limits import longest_prompt
from orchestrator.remote.sglang.model import vocabulary_size
from orchestrator.remote.sglang.prompts import counted_tokens, most_tokens
from orchestrator.remote.web import Endpoint, HttpReply

TOKENIZE = "/v1/tokenize"
"""It runs no engine, so it needs no partner, and no prompt is too long for it."""
_RESPONDERS_AT_ONCE = 4
_OF_THE_PROMPT = ("input_token_logprobs", "input_top_logprobs")


@dataclass
class PairRoute:
    """As seen from the host of the worker that responds. A unified worker has no prefill partner."""

    responder: ServerRef
    prefill_url: str | None = None
    bootstrap_host: str = ""
    bootstrap_port: int = 0
    responder_url: str | None = None
    """Another worker that responds in its place, and has the same key and model."""


@dataclass
class Request:
    path: str
    body: dict[str, Any]
    flush_first: bool = False
    rank: int | None = None
    """The DP rank to use, modulo each worker's number of them. Each rank has a prefix cache of its own."""
    hangs_up: bool = False
    """The reply is streamed, and the connection is closed at its first line, as by a client that cancels."""
    has_arbitrary_ids: bool = False
    """Any ids would do, so those beyond the model's vocabulary are folded into it."""
    may_be_cut: bool = False
    """If it is too long for these workers, it is sent as long as they take it."""
    is_timed: bool = False
    """The reply is streamed, to tell when its first piece comes."""


@dataclass
class FirstPiece:
    seconds: float
    tokens: int


@dataclass
class Answer:
    status: int
    body: Any
    seconds: float
    problem: str | None
    harmed: bool = False
    """Whether `problem` is that a worker died, or stopped answering, after our requests."""
    first: FirstPiece | None = None


def exchange(route: PairRoute, calls: list[Request], at_once: int, timeout: float) -> list[Answer]:
    """After a failure no more requests are sent, and each that is left gets the same answer."""
    server = require_server(route.responder)
    responder = watched(server)
    if route.responder_url:
        responder = WatchedWorker(replace(responder.endpoint, url=route.responder_url))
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
    described = next(iter(infos.values()))
    # To start a Python in a container takes longer than most batches. But a link may lead somewhere only in there.
    vocabulary = vocabulary_size(server, described) or server.call(vocabulary_size, server, described)
    calls = [_within_vocabulary(call, vocabulary) for call in calls]
    calls = [_cut_to(call, min(limits.values())) if call.may_be_cut else call for call in calls]
    for call in calls:
        if call.path != TOKENIZE:
            _refuse_if_too_long(call, responder, limits)

    ranks = {role: info.get("dp_size") or 1 for role, info in infos.items()}
    sender = Sender(workers, ranks, server.keys, route, server.endpoint(admin=True).key)
    return sender.send_all(calls, at_once, timeout)


def exchange_with_each(route: PairRoute, urls: list[str], call: Request, timeout: float) -> list[Answer]:
    """One request for each of these responders. After one is harmed, no more are sent."""
    harmed: list[Answer] = []

    def ask(url: str) -> Answer:
        (answer,) = harmed[:1] or exchange(replace(route, responder_url=url), [call], 1, timeout)
        if answer.harmed:
            harmed.append(answer)
        return answer

    with ThreadPoolExecutor(_RESPONDERS_AT_ONCE) as pool:
        return list(pool.map(ask, urls))


def _within_vocabulary(call: Request, vocabulary: int | None) -> Request:
    """SGLang looks ids up unchecked, and its scheduler dies of one that it does not have."""
    ids = call.body.get("input_ids") or ()
    if not vocabulary or not any(isinstance(each, int) and each >= vocabulary for each in ids):
        return call
    if not call.has_arbitrary_ids:
        raise Problem(f"a prompt was not sent: its token ids go beyond the model's vocabulary of {vocabulary}")
    return replace(call, body={**call.body, "input_ids": [each % vocabulary for each in ids]})


def _cut_to(call: Request, limit: int) -> Request:
    return replace(call, body={**call.body, "input_ids": call.body["input_ids"][: max(limit, 1)]})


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


@dataclass(frozen=True)
class Sender:
    workers: Mapping[str, WatchedWorker]
    """By role, the responder first."""
    ranks: Mapping[str, int]
    keys: Sequence[str] = field(repr=False)
    route: PairRoute | None = None
    admin_key: str | None = field(default=None, repr=False)

    def send_all(self, calls: Sequence[Request], at_once: int, timeout: float) -> list[Answer]:
        failed: list[Answer] = []

        def ask(call: Request) -> Answer:
            answer = failed[0] if failed else self._send(call, timeout)
            if answer.problem:
                failed.append(answer)
            return answer

        try:
            with ThreadPoolExecutor(at_once) as pool:
                answers = list(pool.map(ask, calls))
        except Problem:
            if death := self._death():
                return [death] * len(calls)
            raise
        death = self._death()
        return [death] * len(calls) if death else answers

    def _death(self) -> Answer | None:
        for role, worker in self.workers.items():
            if harm := worker.harm():
                return Answer(0, None, 0, f"{role}: {harm}", harmed=True)
        return None

    def _send(self, call: Request, timeout: float) -> Answer:
        if call.flush_first:
            for worker in self.workers.values():
                _flush(Endpoint(worker.endpoint.url, self.admin_key, worker.endpoint.other_keys))
        started = time.monotonic()
        role, reply = self._to_each(call, timeout)
        problem = None if reply.ok else f"{role}: {scrub(reply.problem, self.keys)}"
        answer = Answer(reply.status, reply.body if reply.ok else None, time.monotonic() - started, problem)
        if call.is_timed and reply.ok and (first := reply.body.pop(streams.FIRST, None)):
            answer.first = FirstPiece(first[0] - started, first[1])
        return answer

    def _bodies(self, call: Request) -> dict[str, dict[str, Any]]:
        """By role."""
        body = {"rid": OWN_RID + secrets.token_hex(12), **call.body}
        body |= {"stream": True} if call.is_timed else {}
        if call.path == TOKENIZE:
            return {next(iter(self.workers)): body}
        if self.route and self.route.prefill_url:
            room, count = secrets.randbits(62), self.ranks["prefill"]
            # Decode works out from the room which prefill rank has its KV.
            body["bootstrap_room"] = room if call.rank is None else room - room % count + call.rank % count
            body["bootstrap_host"], body["bootstrap_port"] = self.route.bootstrap_host, self.route.bootstrap_port
        return {
            role: body if call.rank is None or count == 1 else {**body, "routed_dp_rank": call.rank % count}
            for role, count in self.ranks.items()
        }

    def _to_each(self, call: Request, timeout: float) -> tuple[str, HttpReply]:
        """The responder's reply, or the first failure: the other half would wait five minutes for its partner."""
        replies: queue.Queue[tuple[str, HttpReply]] = queue.Queue()
        bodies, responder = self._bodies(call), next(iter(self.workers))

        def send(role: str, body: dict[str, Any]) -> None:
            worker = self.workers[role]
            post = worker.hang_up if call.hangs_up and role == responder else worker.post
            post = partial(worker.stream, read=streams.joined) if call.is_timed else post
            replies.put((role, post(call.path, body, timeout)))

        for half in reversed(bodies.items()):
            threading.Thread(target=send, args=half, daemon=True).start()
        good = {}
        for _ in bodies:
            role, reply = replies.get()
            if not reply.ok:
                return role, reply
            good[role] = reply
        if "prefill" in good and "logprob_start_len" in call.body:
            # Only the prefill worker has read the prompt.
            read = good["prefill"].body["meta_info"]
            good[responder].body["meta_info"].update({key: read[key] for key in _OF_THE_PROMPT if key in read})
        return responder, good[responder]


def _flush(endpoint: Endpoint) -> None:
    for _ in range(50):  # refused while the last request is being cleaned up
        reply = endpoint.post("/flush_cache", {})
        if reply.status != 400:
            break
        time.sleep(0.1)
    if not reply.ok:
        raise Problem(f"{endpoint.url}/flush_cache: {reply.problem}")
