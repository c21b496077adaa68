"""The judgements of the latency gate and of `bench`, on seeded timings."""

import io
import json
import math
import random

import pytest

from orchestrator.bench import reports, results
from orchestrator.bench.results import NO_DIFFERENCE, BenchPhase, BenchResult
from orchestrator.bench.workloads import BenchOptions, workloads_for
from orchestrator.errors import BadInput
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.builtin.latency import Latency, Timings
from orchestrator.probes.load import Sample, Workload
from orchestrator.remote.process.processors import Processors
from orchestrator.remote.sglang import streams
from tests.unit import kit

LOAD = Workload(1024, 1, 64)


@pytest.fixture
def noisy():
    generator = random.Random(1)
    return lambda scale, spread=0.03, count=12: [scale * generator.lognormvariate(0, spread) for _ in range(count)]


def timings(own, control=None, busy=0.0, pace=1.0, name="pair2"):
    logs = ({"decoding": list(map(math.log, series))} if series else {} for series in (own, control))
    host = [Processors(busy, pace)] * len(own)
    return Timings(own=next(logs), of_control=next(logs), control=name if control else "", host=host)


def verdict(now, before):
    return Latency().judge(now, before, kit.worker().settings).verdict


@pytest.mark.parametrize(
    ("factor", "spread", "expected"),
    [(1, 0.05, "pass"), (1.1, 0.001, "pass"), (0.3, 0.1, "pass"), (1.5, 0.08, "fail"), (1.1, 0.6, "inconclusive")],
)
def test_the_gate_says_only_what_the_noise_lets_it_see(noisy, factor, spread, expected):
    verdicts = [verdict(timings(noisy(factor, spread)), timings(noisy(1, spread))) for _ in range(40)]
    assert verdicts.count(expected) >= 32


def test_what_slows_the_control_too_is_not_the_candidates_doing(noisy):
    before = timings(noisy(1), noisy(3))
    assert verdict(timings(noisy(2), noisy(6), busy=1), before) == "pass"
    assert verdict(timings(noisy(2), noisy(6), pace=2), before) == "pass"
    assert verdict(timings(noisy(1), noisy(2), pace=0.67), before) == "fail"
    assert verdict(timings(noisy(1.5), noisy(3)), before) == "fail"
    assert verdict(timings(noisy(1), noisy(2), name="restarted since"), before) == "pass"


def test_the_controls_own_clients_neither_hide_a_slowdown_nor_make_one(noisy):
    before = timings(noisy(1), noisy(3))
    assert verdict(timings(noisy(2), noisy(6)), before) == "inconclusive"
    assert verdict(timings(noisy(1), noisy(1.5)), before) == "inconclusive"
    assert verdict(timings(noisy(1), noisy(3, spread=0.8)), before) == "pass"


def test_with_no_control_a_busier_host_is_no_failure_and_a_quieter_one_no_pass(noisy):
    assert verdict(timings(noisy(1.6), busy=0.9), timings(noisy(1))) == "inconclusive"
    assert verdict(timings(noisy(1)), timings(noisy(1), busy=0.9)) == "inconclusive"
    assert verdict(timings(noisy(4), busy=0.9), timings(noisy(1))) == "fail"


def test_a_baseline_of_the_first_release_is_still_compared(noisy):
    before = Timings(seconds={"decoding": noisy(1)})
    assert [verdict(Timings(seconds={"decoding": noisy(each)}), before) for each in (1, 2)] == ["pass", "fail"]


def phase(name, trial, reference=(), accepts=None, variety=1.0):
    def samples(times):
        extra = {"accept_length": accepts} if accepts else {}
        return {
            LOAD: [Sample(figures={"ttft": each, "throughput": 1 / each, **extra}, variety=variety) for each in times]
        }

    return BenchPhase(name, samples(trial), samples(reference))


def test_interleaving_allows_for_the_groups_own_difference_and_for_the_hour(noisy):
    before = phase("the control", noisy(1), noisy(3))
    same = results.compare_interleaved(before, phase("the candidate", noisy(2), noisy(6)))
    assert {row.verdict for row in same} == {NO_DIFFERENCE}
    first, throughput = results.compare_interleaved(before, phase("the candidate", noisy(1.6), noisy(6)))
    assert first.low < 0.8 < first.high < 1
    assert (first.control, first.candidate) == pytest.approx((2, 1.6), rel=0.05)
    assert (throughput.verdict, throughput.candidate > throughput.control) == ("faster", True)


def test_a_machine_that_drifts_between_the_controls_shows_no_difference(noisy):
    def verdicts(*scales):
        return {
            row.verdict
            for row in results.compare_in_turn(*(phase(str(at), noisy(each)) for at, each in enumerate(scales)))
        }

    assert verdicts(1, 1.2, 1.4) == {NO_DIFFERENCE}
    assert verdicts(1, 1.2, 1) == {"slower"}


def test_the_intervals_hold_as_often_as_they_say(noisy):
    runs = (
        results.compare_interleaved(*(phase(name, noisy(1, 0.2), noisy(2, 0.2)) for name in "ab")) for _ in range(100)
    )
    assert sum(any(row.verdict != NO_DIFFERENCE for row in rows) for rows in runs) <= 8


def test_speculation_on_one_side_only_is_shown_as_that(noisy):
    rows = results.compare_interleaved(phase("a", noisy(1), noisy(1)), phase("b", noisy(1), noisy(1), accepts=2.5))
    assert reports.cells(rows[-1])[2:5] == ("accept length", "none", "2.50")


def test_a_fast_loop_is_no_win_and_the_page_shows_text_as_text(noisy):
    before, during = phase("the control", noisy(1), noisy(1)), phase("the candidate", noisy(0.5), noisy(1), variety=0.1)
    assert results.loops(before, before) is None
    rows = results.compare_interleaved(before, during)
    result = BenchResult("a", "b", ["<script>"], "", rows, results.loops(before, during), [])
    assert (result.verdict, reports.as_json(result)["rows"][0]["verdict"]) == ("wrong", "faster")
    page = reports.as_html(result)
    assert ("<script>" in page, "http" in page.replace("http-equiv", ""), page.count("<circle")) == (False, False, 50)
    right = GateResult(name="parity", verdict="pass", evidence="")
    assert BenchResult("a", "b", [], "", rows, right, []).summary.startswith("faster in 2 of 2 timings")


def test_loads_are_held_to_the_room_in_the_pool():
    loads, notes = workloads_for(BenchOptions(), room=10_000)
    assert [(each.context, each.at_once) for each in loads] == [(1024, 1), (1024, 8), (8192, 1), (9936, 1)]
    assert len(notes) == 2
    with pytest.raises(BadInput, match="take at most 9936"):
        workloads_for(BenchOptions(contexts=[10_000]), room=10_000)


@pytest.mark.parametrize("pieces", [[[5, 6], [5, 6, 7]], [[5, 6], [7]]], ids=["cumulative", "incremental"])
def test_a_stream_is_joined_whichever_way_it_is_sent(pieces):
    def response(*lines):
        stream = io.BytesIO("".join(f"data: {line}\n\n" for line in lines).encode())
        stream.status = 200
        return stream

    lines = [
        json.dumps({"output_ids": ids, "meta_info": {"completion_tokens": n}})
        for ids, n in zip(pieces, (2, 3), strict=True)
    ]
    whole = json.loads(streams.joined(response(*lines, "[DONE]")))
    assert (whole["output_ids"], whole[streams.FIRST][1]) == ([5, 6, 7], 2)
    failed = response(lines[0], '{"error": {"message": "no"}}')
    assert (json.loads(streams.joined(failed)), failed.status) == ({"error": {"message": "no"}}, 500)
