import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.encoding import CaseResult, Vectors
from orchestrator.fleet.model import Pair, of_role
from orchestrator.fleet.store.record import WorkerStep
from orchestrator.fleet.transport.rpc import HostError
from orchestrator.gates.builtin import audited, latency, parity, recall, soak
from orchestrator.observe.observation import Conformance, FleetObservation
from orchestrator.remote.logs.sinks import Marker
from orchestrator.remote.releases.code import Difference
from orchestrator.remote.sglang.watch import Counters
from orchestrator.rollout.plan import waves
from tests.unit import kit


def trace(tokens=(1, 2, 3), shift=0.0, length=1000, warm=False):
    top = [{token: -1 + shift, token + 100: -1.05 + shift, 900: -3 + shift} for token in tokens]
    return parity.Decoding(length=length, warm=warm, tokens=list(tokens), top=top)


def near_tie(position):
    """The runner-up wins by a hair, and everything after it is another text."""
    result = trace((1, 2, 3)[: position + 1] + (7, 8)[position:], shift=0.01)
    result.tokens[position] += 100
    return result


@pytest.mark.parametrize(
    ("candidate", "noise", "verdict"),
    [
        (trace(), 0, "pass"),
        (trace(shift=0.1), 0, "pass"),
        (near_tie(1), 0, "pass"),
        (trace(shift=0.5), 0, "fail"),
        (trace(shift=0.5), 0.1, "pass"),
        (trace((1, 50, 51)), 0, "fail"),
        (trace(shift=float("nan")), 0, "fail"),
        (near_tie(0), 0, "inconclusive"),
        (trace(), 2, "inconclusive"),
        (trace(length=5), 0, "inconclusive"),
    ],
)
def test_parity(candidate, noise, verdict):
    assert parity.judge("parity", [candidate], [trace()], noise, 0.25).verdict == verdict


def test_a_baselines_own_cache_fault_is_not_taken_for_noise():
    assert parity.noise([trace(), trace(shift=0.02), trace(shift=2, warm=True)]) == pytest.approx(0.02)


def test_the_ladder_ends_at_the_limit():
    assert parity.ladder(32768) == [8, 128, 513, 514, 515, 516, 2048, 8192, 32768]


def test_the_rank_test_gives_the_textbook_value():
    # U = 64 of 8 x 8: z = (64 - 32 - 0.5) / 9.522
    assert latency.chance(range(8, 16), range(8)) == pytest.approx(0.00047, abs=1e-5)


@pytest.mark.parametrize(
    ("factor", "spread", "verdict"), [(1, 0.3, "pass"), (1.1, 0.001, "pass"), (0.3, 0.1, "pass"), (3, 0.3, "fail")]
)
def test_latency_needs_both_an_effect_and_significance(factor, spread, verdict):
    generator = random.Random(1)

    def samples(scale):
        return {
            name: [scale * generator.lognormvariate(0, spread) for _ in range(12)]
            for name in ("first token", "decoding", "throughput")
        }

    # Three tests at p < 0.005 each are wrong up to 1.5% of the time.
    assert [latency.judge(samples(factor), samples(1), 1.25).verdict for _ in range(500)].count(verdict) >= 490


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [((1, 1), (1, 1), "pass"), ((1, 1), (0, 1), "fail"), ((0, 1), (0, 0), "fail"), ((0, 1), (0, 1), "not-applicable")],
)
def test_recall(before, now, verdict):
    results, baseline = (dict(zip(("recall after 0", "shape"), each, strict=True)) for each in (now, before))
    assert recall.judge(results, baseline).verdict == verdict


@pytest.mark.parametrize(
    ("canary", "other", "verdict"),
    [
        (Counters("a", 1000, 1), 1000, "pass"),
        (Counters("a", 100, 5), 100, "fail"),
        (Counters("b", 100, 0), 100, "fail"),
        (Counters("a", 0, 0), 100, "inconclusive"),
        (None, 100, "inconclusive"),
        (HostError("gone"), 100, "inconclusive"),
        (Counters("a", 0, 0), 0, "not-applicable"),
    ],
)
def test_soak(canary, other, verdict):
    pair = Pair(kit.worker("prefill1"), kit.worker("decode1"))
    end = {pair.prefill: canary, pair.decode: canary, kit.worker("decode2"): Counters("a", other, 0)}
    assert soak.verdict(pair, dict.fromkeys(end, Counters("a", 0, 0)), end, final=True).verdict == verdict


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        ("pass", "pass", "pass"),
        ("pass", "fail", "fail"),
        ("pass", "unknown", "inconclusive"),
        ("fail", "fail", "not-applicable"),
    ],
)
def test_encoding(before, now, verdict):
    observed = replace(
        kit.observed(), conformance=Conformance([CaseResult("c", "rule", now)], "preview", True, None, Vectors())
    )
    assert audited.encoding(FleetObservation([observed]), {"decode": {"c": before}}).verdict == verdict


def test_env_and_logging_pass_fail_or_cannot_tell():
    observed = kit.observed()

    def verdicts():
        return audited.env(FleetObservation([observed])).verdict, audited.logging(FleetObservation([observed])).verdict

    assert verdicts() == ("pass", "pass")
    observed.facts.launch.env["STRAY"] = "1"
    observed.facts.sinks.marker = Marker(["the journal"], ["the journal"])
    assert verdicts() == ("fail", "fail")
    observed.facts.launch = observed.facts.sinks = None
    assert verdicts() == ("inconclusive", "inconclusive")


def test_identity_needs_the_deployment_and_its_files():
    class Fleet:
        run = type("Run", (), {"release": "new"})

        def step(self, worker):
            return WorkerStep(host=worker.host, role=worker.role, deployment="d", python="p", restart=True)

    observed = kit.observed()

    def verdict():
        return audited.identity(Fleet(), [observed.worker], FleetObservation([observed])).verdict

    assert verdict() == "fail"
    observed.facts.process.release, observed.facts.process.deployment = "new", "d"
    assert verdict() == "pass"
    observed.facts.code.differences.append(Difference("sglang/a.py", "modified"))
    assert verdict() == "fail"


@given(
    st.lists(st.tuples(st.sampled_from("pd"), st.booleans(), st.booleans()), max_size=12),
    st.integers(1, 4),
    st.integers(1, 3),
)
def test_waves_take_each_worker_once_and_keep_the_minimum_or_say_so(fleet, size, minimum):
    workers = [
        kit.worker(f"{role}{index}", wave_size=size, min_serving=minimum) for index, (role, _, _) in enumerate(fleet)
    ]
    pending = [each for each, (_, changes, _) in zip(workers, fleet, strict=True) if changes]
    serving = {each for each, (_, _, serves) in zip(workers, fleet, strict=True) if serves}
    schedule = list(waves.waves(pending, serving))
    assert sorted(each.host for wave, _ in schedule for each in wave) == sorted(each.host for each in pending)
    for wave, before in schedule:
        short = False
        for role in ("prefill", "decode"):
            leaving = set(of_role(wave, role)) & before
            assert len(leaving) <= size
            if leaving and len(of_role(before, role)) - len(leaving) < minimum:
                short = True
                assert len(of_role(serving | set(pending), role)) <= minimum, "a gap that could have been avoided"
        assert bool(waves.shortfall(wave, before)) == short


def test_the_canary_is_the_named_one_and_a_dead_one_rather_than_a_gap():
    workers = [kit.worker(host) for host in ("p1", "p2", "d1", "d2")]
    pair = waves.choose_canary(workers, workers, workers[:3], {"p2"})
    assert (pair.prefill.host, pair.decode.host) == ("p2", "d2")
