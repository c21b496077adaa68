"""Requests through a prefill and a decode worker."""

import threading
from types import SimpleNamespace

import pytest

from orchestrator.errors import CannotTell
from orchestrator.fleet.model import Group
from orchestrator.fleet.topology import PrefillDecode
from orchestrator.gates.builtin.generation import Generation
from orchestrator.gates.candidate import Candidate
from orchestrator.observe.observation import FleetObservation
from orchestrator.probes.channel import generate
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import ServerRef
from orchestrator.remote.process.vitals import DIED
from orchestrator.remote.sglang import pair
from orchestrator.remote.sglang.pair import Answer, PairRoute, Request
from tests.unit import kit

POOL = {"max_req_input_len": 8186, "max_total_num_tokens": 8192, "page_size": 1}


def limit_of(prefill, decode):
    workers = [kit.observed("prefill1"), kit.observed("decode1")]
    for observed, info in zip(workers, (prefill, decode), strict=True):
        observed.facts.effective = {**info, "served_model_name": "m", "disaggregation_mode": observed.worker.role}
    candidate = Candidate(None, Group(tuple(each.worker for each in workers)))
    candidate.observation = FleetObservation(workers)
    return candidate.measured.limit


@pytest.mark.parametrize(
    ("prefill", "decode", "most"),
    [
        (POOL, POOL, 8192 - 512),
        (POOL, {**POOL, "num_reserved_decode_tokens": 2000}, 8192 - 2000),
        (POOL, {"max_req_input_len": 8186}, 8192 - 512),
        ({**POOL, "page_size": 256, "max_total_num_tokens": 4096}, POOL, 4096 - 256),
        ({**POOL, "swa_full_tokens_ratio": 0.25, "chunked_prefill_size": 4096}, POOL, 2048),
        (POOL, {**POOL, "max_total_num_tokens": 1_000_000}, 8186),
    ],
)
def test_the_longest_prompt_leaves_each_worker_the_room_that_it_insists_on(prefill, decode, most):
    assert most - 600 < limit_of(prefill, decode) < most


@pytest.mark.parametrize("decode", [{}, {**POOL, "max_total_num_tokens": 400}])
def test_with_no_known_room_nothing_is_measured(decode):
    with pytest.raises(CannotTell, match="no room for a prompt"):
        limit_of(POOL, decode)


@pytest.fixture
def workers(launch, monkeypatch):
    prefill, decode = launch("prefill"), launch("decode", "--max-total-tokens=2048")
    monkeypatch.setattr(pair, "require_server", lambda unit: decode.server)
    route = PairRoute(ServerRef("unit"), prefill.server.endpoint().url, "127.0.0.1", prefill.bootstrap_port)
    return SimpleNamespace(prefill=prefill, decode=decode, send=lambda *calls: pair.exchange(route, list(calls), 1, 5))


def test_the_longest_prompt_comes_through(workers):
    (answer,) = workers.send(generate([5] * limit_of(workers.prefill.info, workers.decode.info), 8))
    assert answer.problem is None


def test_whoever_asks_a_prompt_that_would_hang_decode_is_not_sent(workers):
    chat = Request("/v1/chat/completions", {"messages": [{"role": "user", "content": "x" * 1700}]})
    for call in (generate([5] * 1700, 8), chat, Request("/v1/completions", {"prompt": "x" * 1700})):
        with pytest.raises(Problem, match="could hang the decode worker"):
            workers.send(call)


def test_a_token_that_the_model_lacks_is_not_sent(launch, monkeypatch, tmp_path):
    (tmp_path / "config.json").write_text('{"vocab_size": 32000}')
    prefill, decode = (launch(role, f"--model-path={tmp_path}") for role in ("prefill", "decode"))
    monkeypatch.setattr(pair, "require_server", lambda unit: decode.server)
    route = PairRoute(ServerRef("unit"), prefill.server.endpoint().url, "127.0.0.1", prefill.bootstrap_port)
    assert pair.exchange(route, [generate([5, 31999], 8)], 1, 5)[0].problem is None
    with pytest.raises(Problem, match="vocabulary of 32000"):
        pair.exchange(route, [generate([5, 32000], 8)], 1, 5)


@pytest.mark.parametrize("role", ["prefill", "decode"])
def test_a_death_is_not_blamed_on_the_next_flush(role, workers, monkeypatch):
    both, sent = pair.Sender._to_each, threading.Semaphore(1)

    def deadly(*arguments):
        assert sent.acquire(blocking=False)
        reply = both(*arguments)
        getattr(workers, role).process.kill()
        getattr(workers, role).process.wait()
        return reply

    monkeypatch.setattr(pair.Sender, "_to_each", deadly)
    answers = workers.send(*[generate([5] * 8, 8, flush_first=True)] * 3)
    assert {(answer.problem, answer.harmed) for answer in answers} == {(f"{role}: {DIED}", True)}


def test_a_worker_that_was_down_already_is_not_said_to_have_died_of_us(workers):
    workers.prefill.process.kill()
    workers.prefill.process.wait()
    (answer,) = workers.send(generate([5] * 8, 8))
    assert "refused" in answer.problem
    assert not answer.harmed


def test_a_deadly_request_is_sent_neither_again_nor_to_the_next_pair():
    asked = []

    def exchange(responder, *_):
        asked.append(responder.host)
        return [Answer(0, None, 0, f"decode: {DIED}", harmed=True)]

    fleet = SimpleNamespace(topology=PrefillDecode(), hosts=SimpleNamespace(exchange=exchange))
    groups = [Group((kit.worker("prefill1"), kit.worker(host))) for host in ("decode1", "decode2")]
    result = Generation().through(fleet, groups)
    assert (result.verdict, asked) == ("fail", ["decode1"])
    assert DIED in result.evidence
