import re
from dataclasses import replace

import pytest

from orchestrator.probes.context import Context, lengths
from orchestrator.probes.planting import PAGE, RUN, places
from tests.probes.kit import EFFORT, StandinChannel, outcome, reader_of, when, without

PHASES = {
    "in decode": lambda moment: moment.in_decode,
    "in prefill": lambda moment: True,
    "on a hit of the prefix cache": lambda moment: moment.is_hit and not moment.in_decode,
}


@pytest.mark.parametrize("has_logprobs", [True, False])
def test_a_healthy_server_passes_and_is_never_flushed(has_logprobs):
    channel = StandinChannel(jitter=0.03, has_logprobs=has_logprobs)
    found = outcome(Context(), channel)
    assert found.verdict == "pass"
    assert "of up to 1200 tokens" in found.evidence
    assert "a run in each page" in found.evidence
    assert ("judged by tokens" in found.evidence) != has_logprobs
    assert not any(request.flush_first for request, _ in channel.asked)
    assert max(len(request.body.get("input_ids", ())) for request, _ in channel.asked) <= 1200


@pytest.mark.parametrize("phase", PHASES)
def test_it_says_which_positions_are_lost_and_in_which_phase(phase):
    found = outcome(Context(), StandinChannel(when(PHASES[phase], without(512, 768))))
    assert found.verdict == "fail"
    ((first, last, said),) = re.findall(r"positions (\d+)-(\d+) are lost (.*):", found.evidence)
    assert (abs(int(first) - 512) < 64, abs(int(last) - 768) < 64, said) == (True, True, phase)


def test_without_logprobs_it_still_finds_a_lost_page():
    found = outcome(Context(), StandinChannel(when(PHASES["in decode"], without(512, 768)), has_logprobs=False))
    assert (found.verdict, "lost in decode" in found.evidence) == ("fail", True)


def test_it_finds_a_fault_that_comes_at_one_length_in_four():
    def fault(ids, moment):
        return ids[-128:] if moment.in_decode and len(ids) % 4 == 3 else ids

    assert outcome(Context(), StandinChannel(fault)).verdict == "fail"


def test_a_model_that_cannot_copy_is_at_fault_only_if_it_should():
    unable = outcome(Context(), StandinChannel(copies=False))
    assert (unable.verdict, "cannot copy" in unable.evidence) == ("not-applicable", True)
    assert outcome(Context(), StandinChannel(copies=False), is_known_to_copy=True).verdict == "fail"
    could = Context().measure(reader_of(StandinChannel()))
    assert "the baseline could" in outcome(Context(), StandinChannel(copies=False), could).evidence


def test_a_weakening_that_both_phases_share_shows_only_against_a_baseline():
    before = Context().measure(reader_of(StandinChannel()))
    weaker = before.model_copy(deep=True)
    weaker.texts[-1].runs[4].recall -= 2
    assert Context().judge(weaker, None, 0.25).verdict == "pass"
    assert "against the baseline" in Context().judge(weaker, before, 0.25).evidence
    assert Context().judge(before, before, 0.25).verdict == "pass"


def test_a_server_that_is_too_noisy_to_judge_is_not_passed():
    assert outcome(Context(), StandinChannel(jitter=0.8)).verdict == "inconclusive"


def test_where_it_samples_it_says_how_much_it_covered():
    found = outcome(Context(), StandinChannel(), effort=replace(EFFORT, max_tokens=4000, most_runs=3))
    assert re.search(r"a run in \d of its 16 pages \(\d\d%\)", found.evidence)


def test_runs_lie_across_the_boundaries_and_never_overlap():
    assert lengths(32768, 8192) == [512, 2048, 8192, 8192 + PAGE, 32768]
    size, starts = places(32768, 128, 8192, True)
    for edge in (PAGE, 8192):
        assert any(start < edge < start + RUN for start in starts)
    assert size + len(starts) * RUN <= 32768
    assert all(later - earlier >= RUN for earlier, later in zip(sorted(starts), sorted(starts)[1:], strict=False))
