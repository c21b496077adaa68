from dataclasses import replace

import pytest

from orchestrator.probes import symptoms
from orchestrator.probes.burst import CROSSED, Burst, interval, smallest_rate
from orchestrator.probes.traits import Effort
from tests.probes.kit import EFFORT, StandinChannel, neighbours_kv, outcome, when

GARBAGE = {
    symptoms.LOOP: {"content": "the code " * 12},
    symptoms.REPLACEMENT: {"content": "PL\ufffdM"},
    symptoms.MARKUP: {"content": "<\uff5cDSML\uff5cinvoke"},
    symptoms.BAD_CALL: {"tool_calls": [{"function": {"name": "open_locker", "arguments": '{"code": "PL'}}]},
}


def test_a_burst_mixes_lengths_shares_prefixes_and_cancels():
    channel = StandinChannel(jitter=0.05)
    found = outcome(Burst(), channel)
    assert found.verdict == "pass"
    assert "0 of 54 requests went wrong" in found.evidence
    assert "the smallest rate that so many would show is 5.4%" in found.evidence
    sent = [request for request, at_once in channel.asked if at_once == 8 and request.path == "/generate"]
    keys = [request.body["extra_key"] for request in sent if not request.hangs_up]
    assert len({len(request.body["input_ids"]) for request in sent}) >= 4
    assert 1 < len(set(keys)) < len(keys)
    assert any(request.hangs_up for request in sent)


@pytest.mark.parametrize("has_logprobs", [True, False])
def test_an_answer_from_a_neighbours_context_is_called_one(has_logprobs):
    found = outcome(Burst(), StandinChannel(neighbours_kv(0.5), has_logprobs=has_logprobs))
    assert found.verdict == "fail"
    assert f"{CROSSED}: 0" not in found.evidence


def test_a_fault_of_batches_shows_on_a_model_that_cannot_copy_too():
    fault = when(lambda moment: moment.in_batch and moment.in_decode, lambda ids: ids[-16:])
    assert outcome(Burst(), StandinChannel(fault, copies=False)).verdict == "fail"
    assert outcome(Burst(), StandinChannel(copies=False, jitter=0.05)).verdict == "pass"
    assert outcome(Burst(), StandinChannel(copies=False, has_logprobs=False)).verdict == "not-applicable"


@pytest.mark.parametrize(
    ("jitter", "slip", "verdict"), [(0.07, 1.5, "pass"), (0.07, 3, "fail"), (0, 1.5, "fail"), (0.15, 3, "fail")]
)
def test_one_token_may_be_further_off_on_a_server_that_rounds_coarsely(jitter, slip, verdict):
    class Slipping(StandinChannel):
        def _predict(self, *given):
            rows = super()._predict(*given)
            is_struck = self.moment.in_batch and self.moment.luck < 0.1
            return [[row[0] - slip * is_struck, *row[1:]] for row in rows]

    assert outcome(Burst(), Slipping(copies=False, jitter=jitter)).verdict == verdict


@pytest.mark.parametrize("symptom", GARBAGE)
def test_garbage_in_a_chat_is_counted_by_its_kind(symptom):
    found = outcome(Burst(), StandinChannel(chat=lambda moment: moment.in_batch and GARBAGE[symptom]))
    assert (found.verdict, f"{symptom}: 6" in found.evidence) == ("fail", True)


def test_a_model_that_loops_by_itself_is_not_blamed_but_one_that_leaks_markup_is():
    assert outcome(Burst(), StandinChannel(chat=lambda _: GARBAGE[symptoms.LOOP])).verdict == "pass"
    assert outcome(Burst(), StandinChannel(chat=lambda _: GARBAGE[symptoms.MARKUP])).verdict == "fail"


def test_a_server_that_differs_from_itself_alone_is_not_judged():
    found = outcome(Burst(), StandinChannel(lambda ids, moment: [*ids, int(moment.luck * 1e5)], copies=False))
    assert found.verdict == "inconclusive"


def test_the_interval_and_the_smallest_rate():
    assert interval(5, 1000) == pytest.approx((0.00214, 0.01165), abs=1e-5)
    assert interval(0, 100)[0] == pytest.approx(0)
    assert (1 - smallest_rate(600)) ** 600 == pytest.approx(0.05)


def test_it_ends_at_its_deadline():
    effort = replace(EFFORT, burst_requests=10**9, burst_seconds=0)
    assert "0 of 27 requests" in outcome(Burst(), StandinChannel(), effort=effort).evidence


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_one_fault_in_two_hundred_is_found_and_a_healthy_worker_is_not_accused():
    def failures(fault):
        channels = (StandinChannel(fault, jitter=0.05, seed=seed) for seed in range(100))
        return sum(outcome(Burst(), channel, effort=Effort(32768, 0.25)).verdict == "fail" for channel in channels)

    found, accused = failures(neighbours_kv(0.005)), failures(None)
    print(f"found in {found} of 100 runs; a healthy worker was accused in {accused}")
    assert (found >= 95, accused <= 1) == (True, True)
