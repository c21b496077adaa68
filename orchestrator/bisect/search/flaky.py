"""The search for a test that can miss the fault: one bad run convicts a set, and good runs only add up.

A wrong "good" sends the search astray but cannot survive, since every good set on which the answer rests is run
until chance no longer explains it. If one turns bad, the search is replayed with that verdict.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

from orchestrator.bisect.search import exact
from orchestrator.bisect.search.space import Ask, Chosen, Conclusion, Contrast, Space, TrialVerdict

DOUBT = 0.01
MOST_RUNS_OF_A_SET = 40
MOST_RUNS = 400
_GOODS_TO_MOVE_ON = 2  # a repeat needs no restart, and a wrong turn costs several
_GOODS_BEFORE_THE_RATE = 4
_BADS_FOR_THE_RATE = 6
_GOODS_TO_CLEAR_THE_BAD_END = 12

_Tallies = Mapping[Chosen, Counter[TrialVerdict]]


def next_step(space: Space, runs: Sequence[tuple[Chosen, TrialVerdict]], width: int = 1) -> Ask | Conclusion:
    tallies: dict[Chosen, Counter[TrialVerdict]] = defaultdict(Counter)
    for chosen, verdict in runs:
        tallies[chosen][verdict] += 1
    verdicts = {chosen: _verdict(tally) for chosen, tally in tallies.items()}
    step = exact.next_step(space, verdicts, width)
    shaky = [
        chosen
        for chosen, tally in tallies.items()
        if verdicts[chosen] == "good"
        and tally.total() < (_GOODS_TO_CLEAR_THE_BAD_END if chosen == space.bad_end else _GOODS_TO_MOVE_ON)
    ]
    if isinstance(step, Ask):
        wanted, left = shaky[:width] or list(step.sets), step.left * _GOODS_TO_MOVE_ON + 3 * _BADS_FOR_THE_RATE
    else:
        owed = _owed(step.contrasts, tallies)
        wanted, left = (shaky or list(owed))[:width], len(shaky) + sum(owed.values())
        if not wanted:
            doubt = sum(_doubt(tallies[each.bad], tallies[each.good]["good"]) for each in step.contrasts)
            return replace(step, confidence=1 - doubt if step.culprits else None)
    if len(runs) >= MOST_RUNS or any(tallies[chosen].total() >= MOST_RUNS_OF_A_SET for chosen in wanted):
        named = () if isinstance(step, Ask) else tuple(name for names in step.culprits for name in names)
        reason = f"after {len(runs)} trials the test is still too erratic to name a patch"
        return Conclusion("inconclusive", reason, suspects=named)
    return Ask(tuple(wanted), left)


def _verdict(tally: Counter[TrialVerdict]) -> TrialVerdict:
    return "bad" if tally["bad"] else "good" if tally["good"] else "skip"


def _doubt(bad: Counter[TrialVerdict], goods: int) -> float:
    """The chance of so many good runs from a set that is as faulty as the bad one, whose rate has a flat prior.

    The first bad run does not count: it is why that set was picked.
    """
    misses, hits = bad["good"], bad["bad"] - 1
    return prod((misses + 1 + run) / (misses + hits + 2 + run) for run in range(goods))


def _owed(contrasts: Sequence[Contrast], tallies: _Tallies) -> dict[Chosen, int]:
    """The runs that each set still needs, the most telling first."""
    owed: dict[Chosen, int] = {}
    for each in contrasts:
        if tallies[each.good]["good"] < _GOODS_BEFORE_THE_RATE:
            owed[each.good] = _GOODS_BEFORE_THE_RATE - tallies[each.good]["good"]
    for each in contrasts:
        if tallies[each.bad]["bad"] < _BADS_FOR_THE_RATE:
            owed[each.bad] = _BADS_FOR_THE_RATE - tallies[each.bad]["bad"]
    if owed:
        return owed
    for each in contrasts:
        had = enough = tallies[each.good]["good"]
        while enough <= MOST_RUNS_OF_A_SET and _doubt(tallies[each.bad], enough) > DOUBT / len(contrasts):
            enough += 1
        if enough > had:
            owed[each.good] = max(enough - had, owed.get(each.good, 0))
    return owed
