"""The sets of candidates that may be tried, and the words in which the search speaks of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from orchestrator.stack.applying.dependencies import Needs, dependents_of, needed_by

TrialVerdict = Literal["good", "bad", "skip"]
Chosen = frozenset[str]
"""The candidates that a trial has as the bad end has them. It has the others as the good end does."""
Verdicts = Mapping[Chosen, TrialVerdict]
"""In the order in which they came."""
GOOD_END: Chosen = frozenset()


@dataclass(frozen=True)
class Space:
    needs: Needs
    """Every candidate, in series order, with the candidates that it needs."""

    @cached_property
    def bad_end(self) -> Chosen:
        return frozenset(self.needs)

    @cached_property
    def order(self) -> tuple[str, ...]:
        """Series order, except that a patch comes after what it needs: `Requires:` may point down the series."""
        placed: dict[str, None] = {}

        def place(name: str) -> None:
            if name not in placed:
                for other in self.needs[name]:
                    place(other)
                placed[name] = None

        for name in self.needs:
            place(name)
        return tuple(placed)

    def listed(self, chosen: Chosen) -> tuple[str, ...]:
        return tuple(name for name in self.order if name in chosen)

    def with_needs(self, names: Iterable[str]) -> Chosen:
        start = frozenset(names)
        return start.union(needed_by(start, self.needs))

    def without(self, names: Iterable[str]) -> Chosen:
        """The bad end, less these and all that need them."""
        start = frozenset(names)
        return self.bad_end.difference(start, dependents_of(start, self.needs))


@dataclass(frozen=True)
class Ask:
    """Sets to try, in any order or at once."""

    sets: tuple[Chosen, ...]
    left: int
    """Trials to go, these included, if no further culprit turns up."""


@dataclass(frozen=True)
class Contrast:
    """A bad and a good set, on whose difference the answer rests."""

    bad: Chosen
    good: Chosen


@dataclass(frozen=True)
class Conclusion:
    outcome: Literal["found", "ends-agree", "inconclusive"]
    reason: str = ""
    """Why there is no answer, or what about the answer could not be confirmed."""
    culprits: tuple[tuple[str, ...], ...] = ()
    suspects: tuple[str, ...] = ()
    contrasts: tuple[Contrast, ...] = ()
    confidence: float | None = None
