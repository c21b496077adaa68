import random
from collections import Counter
from math import ceil, log2

import pytest

from orchestrator.bisect.search import flaky
from orchestrator.bisect.search.space import GOOD_END, Ask
from tests.bisect.simulation import flat, planted, random_space, solve, solve_flaky


def stacks(count, smallest):
    for seed in range(count):
        rng = random.Random(seed)
        size = 200 if seed % 10 == 0 else rng.randint(smallest, rng.choice([8, 40, 200]))
        yield rng, random_space(rng, size, rng.choice([0, 0.25, 0.8])), ceil(log2(size))


def test_one_culprit_takes_at_most_log_n_plus_4_and_is_confirmed_both_ways():
    for rng, space, halvings in stacks(150, 1):
        culprit = rng.choice(space.order)
        end, verdicts, _ = solve(space, planted([culprit]))
        assert (end.outcome, end.culprits, end.reason) == ("found", ((culprit,),), "")
        assert len(verdicts) <= halvings + 4
        assert (verdicts[space.with_needs([culprit])], verdicts[space.without([culprit])]) == ("bad", "good")


@pytest.mark.parametrize("together", [True, False])
def test_two_culprits_take_at_most_2_log_n_plus_7(together):
    for rng, space, halvings in stacks(100, 2):
        first, second = space.listed(frozenset(rng.sample(space.order, 2)))
        culprits = {(first, second)} if together else {(first,), (second,)}
        end, verdicts, _ = solve(space, planted(*culprits))
        if first in space.with_needs([second]):
            # No set has the second without the first, so only one of them can be seen to matter.
            culprits = {(second,)} if together else {(first,)}
        assert set(end.culprits) == culprits
        assert len(verdicts) <= 2 * halvings + 7
        assert verdicts[space.without(name for names in culprits for name in names)] == "good"


def test_every_minimal_set_is_found_even_when_they_overlap():
    for seed in range(60):
        rng, space = random.Random(seed), flat(12)
        sets = {frozenset(rng.sample(space.order[:7], rng.randint(1, 3))) for _ in range(3)}
        end, _, _ = solve(space, planted(*sets), width=rng.randint(1, 3))
        assert set(map(frozenset, end.culprits)) == {one for one in sets if not any(other < one for other in sets)}


def test_three_pairs_halve_the_rounds():
    space = flat(64)
    assert max(solve(space, planted([name]), width=3)[2] for name in space.order) == 1 + 3 + 1


def test_a_culprit_is_found_within_a_long_stretch_that_does_not_build():
    space = flat(40)
    for culprit in space.order[6:30]:
        truth = planted([culprit])
        end, verdicts, _ = solve(space, lambda on, truth=truth: "skip" if "p5" in on and "p30" not in on else truth(on))
        assert end.culprits == ((culprit,),)
        assert len(verdicts) <= 20


def test_random_skips_never_convict_an_innocent_patch():
    outcomes = Counter()
    for rng, space, _ in stacks(60, 4):
        culprit = rng.choice(space.order)
        truth, ends = planted([culprit]), (GOOD_END, space.bad_end)
        end, _, _ = solve(
            space, lambda on, r=rng, t=truth, e=ends: "skip" if on not in e and r.random() < 0.3 else t(on)
        )
        assert end.culprits == ((culprit,),) or (not end.culprits and culprit in end.suspects)
        outcomes[end.outcome] += 1
    assert outcomes["found"] >= 45


def test_patches_that_cannot_be_tried_apart_are_only_suspects():
    end, _, _ = solve(flat(8), lambda on: "skip" if ("p3" in on) != ("p4" in on) else planted(["p3"])(on))
    assert (end.outcome, end.culprits, end.suspects) == ("inconclusive", (), ("p3", "p4"))


def test_what_a_culprit_cannot_be_tested_without_is_not_blamed():
    end, _, _ = solve(flat(8), lambda on: "skip" if "p6" in on and "p1" not in on else planted(["p6"])(on))
    assert (end.culprits, end.reason) == ((("p6",),), "p6 could be tested only with p1")


def test_a_confirmation_that_was_skipped_is_admitted():
    end, _, _ = solve(flat(8), lambda on: "skip" if len(on) == 7 else planted(["p1"])(on))
    assert (end.culprits, end.reason) == ((("p1",),), "the series without them could not be tested")


@pytest.mark.parametrize(
    ("good", "bad", "outcome", "words"),
    [
        ("good", "good", "ends-agree", "both are good"),
        ("bad", "bad", "ends-agree", "both are bad"),
        ("bad", "good", "ends-agree", "wrong way round"),
        ("skip", "bad", "inconclusive", "good end could not"),
        ("good", "skip", "inconclusive", "bad end could not"),
    ],
)
def test_wrong_ends_stop_the_search(good, bad, outcome, words):
    end, verdicts, _ = solve(flat(9), lambda on: bad if on else good)
    assert (end.outcome, end.culprits, len(verdicts)) == (outcome, (), 2)
    assert words in end.reason


@pytest.mark.parametrize(("runs", "most"), [(100, 16), pytest.param(500, 24, marks=pytest.mark.full)])
def test_flaky_is_right_when_a_bad_set_looks_good_30_percent_of_the_time(runs, most):
    results = [solve_flaky(seed, 0.3, most=most) for seed in range(runs)]
    outcomes = Counter(outcome for outcome, *_ in results)
    print(outcomes, "mean trials:", sum(trials for _, trials, _ in results) / runs)
    assert outcomes["right"] >= 0.95 * runs
    assert outcomes["wrong"] <= 0.01 * runs
    assert all(0.99 <= end.confidence < 1 for outcome, _, end in results if outcome == "right")


@pytest.mark.full
def test_flaky_finds_two_culprits():
    assert Counter(solve_flaky(seed, 0.3, most=12, culprits=2)[0] for seed in range(40))["right"] >= 38


def test_flaky_names_nobody_when_the_test_is_noise():
    assert {solve_flaky(seed, 0.7, false_alarm=0.3, most=10)[0] for seed in range(40)} == {"inconclusive"}


def test_flaky_gives_up_on_a_failure_that_does_not_come_again():
    space, runs = flat(1), [(frozenset({"p0"}), "bad")]
    while isinstance(step := flaky.next_step(space, runs), Ask):
        runs += [(chosen, "good") for chosen in step.sets]
    assert (step.outcome, step.culprits, step.suspects) == ("inconclusive", (), ("p0",))
