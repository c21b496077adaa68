"""How far apart two opinions on the next token are, and how far apart they may be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

TOP = 5
NOISE_FACTOR = 3
USEFUL_TOLERANCE = 1.5
"""Beyond this many nats, a kernel that forgets everything could pass."""
MISSED = -10.0
"""Stands for the logprob of a token that was not chosen, where the server gives no logprobs."""
_MOST_ROUNDING = 0.1


@dataclass(frozen=True)
class Prediction:
    """What the model made of one position."""

    token: int | None
    """Its choice, if the server says."""
    logprobs: Mapping[int, float]
    """Of its likeliest tokens, and of the one that the prompt has there. Empty if the server gives none."""

    def logprob(self, token: int) -> float:
        return self.logprobs.get(token, 0.0 if token == self.token else MISSED)


def top_gap(one: Mapping[int, float], other: Mapping[int, float]) -> float:
    """In nats. A token that one list lacks was at most as likely there as that list's last."""
    common = one.keys() & other.keys()
    gaps = [abs(one[token] - other[token]) for token in common]
    for these, those in ((one, other), (other, one)):
        # A list of one is the prompt's own token, which need not be a likely one.
        if len(those) > 1:
            last = sorted(those.values())[-TOP:][0]
            gaps += [max(these[token] - last, 0) for token in these.keys() - common]
    # With no token in common two whole lists have nothing to do with each other, however flat they are.
    is_unrelated = not common and min(len(one), len(other)) > 1
    return max(fmean(gaps or [0]), USEFUL_TOLERANCE * 2 if is_unrelated else 0)


def gap(one: Prediction, other: Prediction) -> float:
    """Without logprobs it is 1 if they chose differently."""
    if one.logprobs and other.logprobs:
        return top_gap(one.logprobs, other.logprobs)
    return float(one.token != other.token)


def gaps_until_they_part(one: Sequence[Prediction], other: Sequence[Prediction]) -> list[float]:
    """Past the first different token, the two continue different texts."""
    gaps = []
    for mine, theirs in zip(one, other, strict=False):
        gaps.append(gap(mine, theirs))
        if mine.token != theirs.token:
            break
    return gaps


def noise_from(repeats: float, between_phases: float) -> float:
    """Prefill and decode round differently, which a short prompt shows. So would a fault, hence the cap."""
    return max(repeats, min(between_phases, _MOST_ROUNDING))


def tolerance(floor: float, noise: float) -> float:
    return floor + NOISE_FACTOR * noise


def is_too_noisy(floor: float, noise: float) -> bool:
    return tolerance(floor, noise) > max(USEFUL_TOLERANCE, floor)
