"""Collecting token ids from a worker."""

import threading
import time
from dataclasses import dataclass, field

import pytest

from orchestrator.encoding import Case, probe_plan
from orchestrator.remote.sglang.prompts import collect
from orchestrator.remote.web import HttpReply

CHAT = "/v1/chat/completions"
PLAIN = {"messages": [{"role": "user", "content": "hi"}]}
ANSWER = HttpReply(
    200, {"choices": [{"prompt_token_ids": [1, 2], "message": {"content": "x", "reasoning_content": None}}]}
)


@dataclass
class Worker:
    chat: HttpReply
    tokenize: HttpReply = field(default_factory=lambda: HttpReply(200, {"tokens": [3]}))
    seen: list = field(default_factory=list)
    room: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(4))

    def post(self, path, body, timeout):
        assert self.room.acquire(blocking=False), "too many requests at once"
        self.seen.append((path, body))
        time.sleep(0.002)
        self.room.release()
        return self.chat if path == CHAT else self.tokenize


def ask(worker, request=PLAIN, count=1):
    return collect(worker, "served-name", probe_plan([Case(str(number), request) for number in range(count)]))


def test_ids_come_through_chat_a_few_at_a_time_each_in_its_own_room():
    worker = Worker(ANSWER)
    observed = ask(worker, count=20)
    assert observed == {
        "answers": {str(n): {"ids": [1, 2], "reply_in": ["content"]} for n in range(20)},
        "stopped": None,
    }
    assert {(path, body["model"], body["max_tokens"]) for path, body in worker.seen} == {(CHAT, "served-name", 1)}
    assert len({body["bootstrap_room"] for _, body in worker.seen}) == 20


@pytest.mark.parametrize(
    ("fields", "chat"),
    [
        ({"response_format": {"type": "json_object"}}, HttpReply(400, "no grammar")),
        ({"tools": [{"function": {"name": "f"}}], "tool_choice": "required"}, HttpReply(500, "no grammar")),
        ({"tools": [{"function": {"name": "f", "strict": True}}]}, HttpReply(400, "no grammar")),
        ({}, HttpReply(400, {"message": "longer than the model's context length"})),
        ({}, HttpReply(200, {"choices": [{}]})),
    ],
)
def test_tokenize_serves_where_the_engine_cannot(fields, chat):
    assert ask(Worker(chat), {**PLAIN, **fields})["answers"]["0"] == {"ids": [3]}


def test_tokenize_does_not_cover_for_a_broken_chat_route():
    assert ask(Worker(HttpReply(500, {"message": "boom"})))["answers"]["0"] == {"status": 500, "error": "HTTP 500 boom"}


def test_something_that_is_not_sglang_gives_no_ids():
    page = HttpReply(200, "<html>")
    assert ask(Worker(page, page))["answers"]["0"] == {"status": 200, "error": "the reply holds no token ids"}


@pytest.mark.parametrize("reply", [HttpReply(0, "timed out"), HttpReply(401, "no key"), HttpReply(503, "queue full")])
def test_it_stops_when_the_worker_does(reply):
    worker = Worker(reply)
    assert ask(worker, count=50)["stopped"] == reply.problem
    assert len(worker.seen) <= 4
