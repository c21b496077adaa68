"""Which sets to try between a good set and a bad one that contains it."""

from collections.abc import Sequence
from itertools import pairwise

from orchestrator.bisect.search.space import Chosen, Space, Verdicts


def between(space: Space, good: Chosen, bad: Chosen, verdicts: Verdicts, width: int) -> list[Chosen]:
    """Up to `width` untried sets. Any set in between that has a verdict was a skip."""
    suspects = space.listed(bad - good)
    cuts = range(1, len(suspects))
    chains = [[good.union(suspects[:cut]) for cut in cuts]]
    if any(chosen in verdicts for chosen in chains[0]):
        # A patch that breaks the build until a later one fixes it is in every prefix between the two, but in no suffix.
        suffixes = (good | space.with_needs(suspects[-cut:]) for cut in cuts)
        chains.append([chosen for chosen in dict.fromkeys(suffixes) if chosen != bad])
    stretches = [stretch for chain in chains for stretch in _untried_stretches(chain, verdicts)]
    if stretches:
        return list(dict.fromkeys(_spread(stretches, width)))
    singly = (chosen for name in suspects for chosen in (good | space.with_needs([name]), bad & space.without([name])))
    return [chosen for chosen in dict.fromkeys(singly) if good < chosen < bad and chosen not in verdicts][:width]


def _untried_stretches(chain: Sequence[Chosen], verdicts: Verdicts) -> list[Sequence[Chosen]]:
    skips = [-1, *(at for at, chosen in enumerate(chain) if chosen in verdicts), len(chain)]
    return [chain[low + 1 : high] for low, high in pairwise(skips) if high - low > 1]


def _spread(stretches: Sequence[Sequence[Chosen]], width: int) -> list[Chosen]:
    """Evenly over the longest stretches, and so far from the skips, whose neighbours are likely to be skips too."""
    shares = [0] * len(stretches)
    for _ in range(min(width, sum(map(len, stretches)))):
        shares[max(range(len(shares)), key=lambda at: (len(stretches[at]) + 1) / (shares[at] + 1))] += 1
    return [
        stretch[(len(stretch) + 1) * point // (share + 1) - 1]
        for stretch, share in zip(stretches, shares, strict=True)
        for point in range(1, share + 1)
    ]
