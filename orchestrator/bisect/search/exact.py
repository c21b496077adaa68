"""The next sets to try, or the answer, from the verdicts so far.

It keeps no state: each call replays the verdicts. So one search serves a loop, a person, and a resumed run.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.bisect.search import splits
from orchestrator.bisect.search.space import GOOD_END, Ask, Chosen, Conclusion, Contrast, Space, Verdicts

_CONFIRMATIONS = 2


@dataclass(frozen=True)
class _Culprit:
    names: Chosen
    bad: Chosen
    """The smallest set with these that was seen to be bad."""
    goods: tuple[Chosen, ...]
    """For each name, a good set that this name alone made bad."""


def next_step(space: Space, verdicts: Verdicts, width: int = 1) -> Ask | Conclusion:
    """`width` is how many trials can run at once."""
    if ends := _untried([GOOD_END, space.bad_end], verdicts):
        return Ask(ends, len(ends) + _halvings(len(space.bad_end)) + _CONFIRMATIONS)
    if (verdicts[GOOD_END], verdicts[space.bad_end]) != ("good", "bad"):
        return _wrong_ends(space, verdicts)
    found: list[_Culprit] = []
    remedies = [space.bad_end]
    while still_bad := next((chosen for chosen in remedies if verdicts.get(chosen) == "bad"), None):
        step = _isolate(space, still_bad, verdicts, width)
        if not isinstance(step, _Culprit):
            return step if isinstance(step, Ask) else _answer(space, found, [], verdicts, step)
        found.append(step)
        remedies = _remedies(space, [culprit.names for culprit in found])
    if untried := _untried(remedies, verdicts):
        return Ask(untried[:width], len(untried))
    return _answer(space, found, remedies, verdicts)


def _isolate(space: Space, bad: Chosen, verdicts: Verdicts, width: int) -> _Culprit | Ask | Conclusion:
    """One minimal set within `bad`: a binary search for a member, again and again with those found forced on."""
    names, floor = GOOD_END, GOOD_END
    goods: list[Chosen] = []
    while verdicts[floor] != "bad":
        good, bad = _narrowed(floor, bad, verdicts)
        suspects = bad - good
        if sets := splits.between(space, good, bad, verdicts, width):
            return Ask(tuple(sets), _halvings(len(suspects)) + _CONFIRMATIONS)
        if verdicts[good] == "skip":
            # The rest of `bad` is only what those found cannot be tested without.
            return _Culprit(names, bad, tuple(goods))
        if len(suspects) > 1:
            reason = "every set that would tell these patches apart was skipped"
            return Conclusion("inconclusive", reason, suspects=space.listed(suspects | names))
        names |= suspects
        goods.append(good)
        floor = space.with_needs(names)
        if floor not in verdicts:
            return Ask(_untried([floor, space.without(names)], verdicts)[:width], _CONFIRMATIONS)
    return _Culprit(names, floor, tuple(goods))


def _narrowed(good: Chosen, bad: Chosen, verdicts: Verdicts) -> tuple[Chosen, Chosen]:
    for chosen, verdict in verdicts.items():
        if verdict != "skip" and good < chosen < bad:
            good, bad = (chosen, bad) if verdict == "good" else (good, chosen)
    return good, bad


def _remedies(space: Space, culprits: Sequence[Chosen]) -> list[Chosen]:
    """The series without all of them, and without just one of each: a patch may fail with several partners."""
    picks = [GOOD_END]
    for names in culprits:
        grown = [pick if pick & names else pick | {name} for pick in picks for name in space.listed(names)]
        picks = [pick for pick in dict.fromkeys(grown) if not any(other < pick for other in grown)]
    return list(dict.fromkeys(map(space.without, [GOOD_END.union(*culprits), *picks])))


def _wrong_ends(space: Space, verdicts: Verdicts) -> Conclusion:
    good, bad = verdicts[GOOD_END], verdicts[space.bad_end]
    if "skip" in (good, bad):
        return Conclusion("inconclusive", f"the {'good' if good == 'skip' else 'bad'} end could not be tested")
    if good == bad:
        return Conclusion("ends-agree", f"the ends do not differ: both are {good}")
    return Conclusion("ends-agree", "the ends are the wrong way round: the good end is bad, and the series is good")


def _answer(
    space: Space,
    found: Sequence[_Culprit],
    remedies: Sequence[Chosen],
    verdicts: Verdicts,
    rest: Conclusion | None = None,
) -> Conclusion:
    if rest and not found:
        return rest
    gaps = [
        f"{' + '.join(space.listed(each.names))} could be tested only with {', '.join(space.listed(extra))}"
        for each in found
        if (extra := each.bad - space.with_needs(each.names))
    ]
    if rest:
        gaps.append(f"the series is still bad without them, and {rest.reason}")
    elif verdicts[remedies[0]] == "skip":
        gaps.append("the series without them could not be tested")
    contrasts = [Contrast(each.bad, good) for each in found for good in each.goods]
    contrasts += [Contrast(found[0].bad, chosen) for chosen in remedies if verdicts[chosen] == "good"]
    return Conclusion(
        "inconclusive" if rest else "found",
        "; ".join(gaps),
        tuple(space.listed(each.names) for each in found),
        rest.suspects if rest else (),
        tuple(dict.fromkeys(contrasts)),
    )


def _untried(sets: Sequence[Chosen], verdicts: Verdicts) -> tuple[Chosen, ...]:
    return tuple(chosen for chosen in dict.fromkeys(sets) if chosen not in verdicts)


def _halvings(suspects: int) -> int:
    return (suspects - 1).bit_length()
