"""Random stacks with planted culprits, and the search run against them."""

import random

from orchestrator.bisect.search import exact, flaky
from orchestrator.bisect.search.space import Ask, Space


def random_space(rng, size, density):
    names = [f"p{number}" for number in range(size)]
    needs = {
        name: tuple(rng.sample(names[:at], min(at, rng.randint(1, 3)))) if rng.random() < density else ()
        for at, name in enumerate(names)
    }
    # `Requires:` may point down the series.
    if rng.random() < 0.3:
        rng.shuffle(names)
    return Space({name: needs[name] for name in names})


def flat(size):
    return Space({f"p{number}": () for number in range(size)})


def planted(*culprits):
    return lambda chosen: "bad" if any(chosen.issuperset(names) for names in culprits) else "good"


def solve(space, test, width=1):
    """The conclusion, the verdicts and the number of rounds."""
    verdicts, rounds = {}, 0
    while isinstance(step := exact.next_step(space, verdicts, width), Ask):
        assert step.sets
        rounds += 1
        for chosen in step.sets:
            assert chosen not in verdicts
            assert all(chosen.issuperset(space.needs[name]) for name in chosen)
            verdicts[chosen] = test(chosen)
    return step, verdicts, rounds


def solve_flaky(seed, miss, false_alarm=0.0, most=40, culprits=1):
    """ "right", "wrong" or "inconclusive", the number of trials, and the conclusion."""
    rng = random.Random(seed)
    space = random_space(rng, rng.randint(2, most), 0.2 if culprits == 1 else 0)
    guilty = {(name,) for name in rng.sample(space.order, culprits)}
    truth, runs = planted(*guilty), []
    while isinstance(step := flaky.next_step(space, runs), Ask):
        for chosen in step.sets:
            fails = rng.random() < (1 - miss if truth(chosen) == "bad" else false_alarm)
            runs.append((chosen, "bad" if fails else "good"))
    outcome = "right" if set(step.culprits) == guilty else "wrong" if step.culprits else "inconclusive"
    return outcome, len(runs), step
