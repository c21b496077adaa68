"""Requests that go to one worker, with no partner."""

import json
import socket
import subprocess
import threading
import time
from dataclasses import dataclass, field

import pytest

from orchestrator.encoding import Case, probe_plan
from orchestrator.remote import collect
from orchestrator.remote.facts import Query
from orchestrator.remote.logs import sinks
from orchestrator.remote.process.vitals import DIED, WatchedWorker
from orchestrator.remote.sglang import checkpoint, prompts
from orchestrator.remote.sglang.limits import SoloLimits, solo_limits
from orchestrator.remote.systemd import journal
from orchestrator.remote.web import Endpoint, HttpReply

V4_PREFILL = {
    "version": "0.5.13.post1",
    "disaggregation_mode": "prefill",
    "page_size": 256,
    "chunked_prefill_size": 8192,
    "max_total_num_tokens": 1_000_000,
    "max_req_input_len": 999_994,
}


def saying(length, **fields):
    return {"messages": [{"role": "user", "content": "x" * length}], **fields}


def observe(worker, request, monkeypatch, **claimed):
    monkeypatch.setattr(checkpoint, "inspect", lambda *_: {})
    query = Query("unit", "/root", "salt", ["encoding"], probe_plan([Case("saved", request)]))
    return collect._encoding(worker.server, "/model", {**worker.info, **claimed}, query).observed


@pytest.mark.parametrize(("role", "length"), [("prefill", 5000), ("decode", 7900)])
def test_a_long_saved_request_is_judged_and_the_worker_lives(role, length, launch, monkeypatch):
    worker = launch(role)
    monkeypatch.setattr(prompts, "_TIMEOUT", 3)
    observed = observe(worker, saying(length), monkeypatch)
    assert len(observed["answers"]["saved"]["ids"]) > length
    assert observed["harm"] is None
    assert worker.is_alive


def test_a_death_is_called_one(launch, monkeypatch):
    worker = launch("prefill", "--chunked-prefill-size=8")
    observed = observe(worker, saying(20), monkeypatch, chunked_prefill_size=4096, page_size=256)
    assert observed["harm"] == DIED


def test_a_call_ends_with_the_scheduler_though_the_server_holds_the_connection():
    with socket.create_server(("127.0.0.1", 0)) as silent, subprocess.Popen(["sleep", "60"]) as scheduler:
        worker = WatchedWorker(Endpoint(f"http://127.0.0.1:{silent.getsockname()[1]}"), [scheduler.pid])
        threading.Timer(0.2, scheduler.kill).start()
        began = time.monotonic()
        assert worker.post("/generate", {}, 60).problem == worker.harm() == DIED
        assert time.monotonic() - began < 10


def test_the_marker_is_too_short_to_be_split(launch, monkeypatch):
    worker = launch("prefill", "--chunked-prefill-size=1", "--log-level=error")
    monkeypatch.setattr(journal, "entries", lambda *_: [])
    monkeypatch.setattr(journal, "sync", lambda: None)
    found = sinks.inspect("unit", "", worker.server, worker.info)
    assert (found.marker_problem, found.harm) == (None, None)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (256, 256)),
        ({"disaggregation_mode": "null"}, (8192, 8192)),
        ({"version": None}, (256, 256)),
        ({"page_size": 1}, (1, 256)),
        ({"page_size": 1, "chunked_prefill_size": 64}, (1, 64)),
        ({"page_size": None, "chunked_prefill_size": None}, (1, 1)),
        ({"max_req_input_len": None}, (0, 0)),
        ({"chunked_prefill_size": -1}, (2048, 2048)),
        ({"version": "1.0.1"}, (8192, 8192)),
        ({"disaggregation_mode": "decode"}, (8192, 8192)),
        ({"disaggregation_mode": "decode", "max_total_num_tokens": 4096}, (1528, 1528)),
    ],
)
def test_the_limits_follow_the_workers_settings_and_shrink_when_those_are_unknown(changes, expected):
    assert solo_limits({**V4_PREFILL, **changes}) == SoloLimits(*expected)


@dataclass
class OldWorker:
    """Its /tokenize refuses the effort max, as 0.5.13's does."""

    used_tokens: int = 0
    engine_ran: list = field(default_factory=list)

    def get(self, path):
        return HttpReply(200, {"loads": [{"num_running_reqs": 0, "num_used_tokens": self.used_tokens}]})

    def post(self, path, body, timeout):
        ids = [7] * len(body["messages"][0]["content"])
        if path != "/tokenize":
            self.engine_ran.append(len(ids))
            return HttpReply(200, {"choices": [{"prompt_token_ids": ids}]})
        if body.get("reasoning_effort") == "max":
            return HttpReply(400, "not a valid effort")
        return HttpReply(200, {"tokens": ids})


def answer(worker, request, limits, rule="custom"):
    observed = prompts.collect(worker, "model", probe_plan([Case("case", request, rule)]), limits)
    assert observed["stopped"] is None
    return observed["answers"]["case"]


@pytest.mark.parametrize(("length", "engine_ran"), [(256, [256]), (257, [])])
def test_only_what_fits_a_page_reaches_a_busy_engine(length, engine_ran):
    worker = OldWorker(used_tokens=9000)
    assert len(answer(worker, saying(length), solo_limits(V4_PREFILL))["ids"]) == length
    assert worker.engine_ran == engine_ran


def test_an_effort_that_tokenize_refuses_goes_to_chat_if_short_and_is_left_out_if_long():
    worker, limits = OldWorker(), solo_limits(V4_PREFILL)
    assert "ids" in answer(worker, saying(20, reasoning_effort="max"), limits)
    left_out = answer(worker, saying(9000, chat_template_kwargs={"reasoning_effort": "max"}), limits)
    assert left_out["status"] == 0
    assert "/tokenize refuses its reasoning effort" in left_out["error"]
    assert "xxx" not in json.dumps(left_out)
    assert worker.engine_ran == [20]


@pytest.mark.parametrize(("used_tokens", "engine_ran"), [(0, [20]), (4096, [])])
def test_with_small_pages_a_case_that_needs_a_reply_waits_for_an_idle_worker(used_tokens, engine_ran, monkeypatch):
    monkeypatch.setattr(prompts, "_IDLE_WAIT", 0.1)
    worker = OldWorker(used_tokens)
    found = answer(worker, saying(20), SoloLimits(1, 256), "reply-split")
    assert worker.engine_ran == engine_ran
    assert ("ids" in found) == bool(engine_ran)
