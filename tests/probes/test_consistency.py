import pytest

from orchestrator.probes import consistency
from orchestrator.probes.consistency import Consistency
from orchestrator.probes.gaps import TOP
from orchestrator.probes.reader import Cache
from tests.probes.kit import StandinChannel, outcome, reader_of, when, without

LOSES = without(100, 200)


@pytest.mark.parametrize("has_logprobs", [True, False])
def test_a_healthy_server_agrees_with_itself(has_logprobs):
    found = outcome(Consistency(), StandinChannel(copies=False, jitter=0.03, has_logprobs=has_logprobs))
    assert (found.verdict, "a warm cache agrees with a cold one" in found.evidence) == ("pass", True)


@pytest.mark.parametrize("has_logprobs", [True, False])
@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (lambda moment: moment.in_decode, "decode disagrees with prefill"),
        (lambda moment: moment.is_hit, "a warm cache disagrees with a cold one"),
    ],
)
def test_it_names_the_phase_that_disagrees(condition, words, has_logprobs):
    found = outcome(Consistency(), StandinChannel(when(condition, LOSES), copies=False, has_logprobs=has_logprobs))
    assert found.verdict == "fail"
    said = words if has_logprobs else "decode disagrees with prefill on a warm cache"
    assert all(said in line for line in found.evidence.splitlines()[:-1])


def test_it_names_the_one_rank_that_is_wrong():
    channel = StandinChannel(when(lambda moment: moment.in_decode and moment.rank == 2, LOSES), copies=False)
    lines = outcome(Consistency(), channel, ranks=4).evidence.splitlines()[:-1]
    assert lines
    assert all("on DP rank 2" in line for line in lines)


def test_a_fault_that_comes_only_late_in_a_reply_is_found():
    def fault(ids, moment):
        return ids[-64:] if moment.in_decode and 340 < len(ids) < 400 else ids

    assert outcome(Consistency(), StandinChannel(fault, copies=False)).verdict == "fail"


@pytest.mark.parametrize("has_logprobs", [True, False])
def test_a_slip_that_lasts_one_step_of_decode_is_found(has_logprobs):
    def fault(ids, moment):
        is_first_step = moment.in_decode and len(ids) == len(channel.previous) + 1
        return [*ids, ids[-1]] if is_first_step and len(ids) > 768 else ids

    channel = StandinChannel(fault, copies=False, has_logprobs=has_logprobs)
    found = outcome(Consistency(), channel)
    assert found.verdict == "fail"
    assert found.evidence.startswith("after a prompt of 1152 tokens, the first step of decode disagrees")


class Rewriting(StandinChannel):
    def ask(self, requests, at_once=1, timeout=300):
        for request in requests:
            request.body["extra_key"] = self.key()
        return super().ask(requests, at_once, timeout)


@pytest.mark.parametrize(("is_dropped", "words"), [(True, "no cache was cold"), (False, "gave no hit")])
def test_a_cache_that_was_not_proven_cold_and_warm_is_not_passed(is_dropped, words):
    channel = Rewriting(copies=False)
    channel.key = (lambda: None) if is_dropped else channel.random.random
    found = outcome(Consistency(), channel)
    assert (found.verdict, words in found.evidence) == ("inconclusive", True)


def test_a_server_with_no_prefix_cache_passes_and_says_so():
    found = outcome(Consistency(), StandinChannel(copies=False), has_cache=False)
    assert (found.verdict, "it has no prefix cache" in found.evidence) == ("pass", True)


class BeforeAPair(StandinChannel):
    """sglang-router passes on no logprob of a prompt but that of its own token."""

    def ask(self, requests, at_once=1, timeout=300):
        answers = super().ask(requests, at_once, timeout)
        for answer in answers:
            answer.body.get("meta_info", {}).pop("input_top_logprobs", None)
        return answers


def test_a_first_step_is_held_to_a_whole_prediction_through_a_router_too():
    reader = reader_of(BeforeAPair(copies=False))
    ids = reader.material.text(40)
    found = consistency._prefill_each(reader, [ids[:37], ids[:38]], ids, Cache())
    assert [len(each.logprobs) for each in found] == [TOP, TOP]
