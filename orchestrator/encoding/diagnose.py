"""Each difference between a wrong prompt and the right one.

A patch is named for a difference only where the fault that it fixes predicts that part of the prompt.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from orchestrator.encoding.apis import Api
from orchestrator.encoding.chat import V4_REVISIONS, parse
from orchestrator.encoding.controls import ASSISTANT, BOS, USER
from orchestrator.encoding.diff import common_length, first_difference
from orchestrator.encoding.misreadings import ChatRequest, Misreading, Pieces, misreadings
from orchestrator.encoding.vocabulary import PromptPiece
from orchestrator.errors import BadInput

_EMPTY_CALL = re.compile(r'\A( ?invoke name="[^"]*">\n)\n(</)\Z')
_PADDED_EXPONENT = re.compile(r"(?<=\d)e(?:\+|(-)0(?=\d))")
_BOS, _USER, _ASSISTANT = (PromptPiece(text, control=True) for text in (BOS, USER, ASSISTANT))

Comparisons = Callable[[ChatRequest, str], list[tuple[Pieces, Pieces]]]
"""For a request and a revision: each prompt that it may rightly get, beside the actual one."""


@dataclass(frozen=True)
class Deviation:
    rule: str | None
    """None if the difference has no telltale shape."""
    diff: str
    fixed_by: tuple[str, ...] = ()


def patches_for_all(deviations: Sequence[Deviation]) -> tuple[str, ...]:
    """Those that together make the prompt right. Empty if some difference would stay."""
    patches = tuple(dict.fromkeys(patch for deviation in deviations for patch in deviation.fixed_by))
    return patches if all(deviation.fixed_by for deviation in deviations) else ()


def differ_in_style_only(expected: Pieces, actual: Pieces) -> bool:
    """The references' two harmless disagreements: a blank line in a call without arguments, and 1e-07 for 1e-7."""
    return expected != actual and _plain(expected) == _plain(actual)


def _plain(pieces: Pieces) -> Pieces:
    return [PromptPiece(_PADDED_EXPONENT.sub(r"e\1", _EMPTY_CALL.sub(r"\1\2", p.text)), p.control) for p in pieces]


@dataclass(frozen=True)
class _Prediction:
    predicted: Pieces
    actual: Pieces
    surplus: int
    """How many of the actual prompt's lines and control tokens it lacks."""
    distance: int


def _lines(pieces: Pieces) -> Counter[tuple[str, bool]]:
    return Counter((line, piece.control) for piece in pieces for line in piece.text.split("\n"))


def _prediction(predicted: Pieces, actual: Pieces) -> _Prediction:
    ours, theirs = _plain(predicted), _plain(actual)
    surplus, lacking = (_lines(theirs) - _lines(ours)).total(), (_lines(ours) - _lines(theirs)).total()
    return _Prediction(predicted, actual, surplus, surplus + lacking + (ours != theirs))


@dataclass
class Diagnostician:
    request: ChatRequest
    api: Api
    revision: str
    compare: Comparisons
    running: Collection[str] = ()
    """The worker's patches. The faults that they fix are not suspected."""
    show_text: bool = True
    _suspects: list[Misreading] = field(init=False)
    _compared: dict[tuple[Misreading, ...], list[tuple[Pieces, Pieces]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._suspects = [
            each
            for each in misreadings(self.request, parse(self.request), self.api)
            if not set(each.fixed_by) & set(self.running) and (self.revision in V4_REVISIONS or not each.swaps_revision)
        ]

    def deviations(self) -> list[Deviation]:
        """The gravest first: what nothing explains, then what no patch fixes. Tool schemas come last."""
        right = self._predict(set())
        is_foreign = right.actual[:1] != [_BOS] or not {_USER, _ASSISTANT} & set(right.actual)
        if is_foreign and _USER in right.predicted and self.api == "chat":
            return [Deviation("prompt-format", self._diff(right.predicted, right.actual))]
        blamed = self._without_the_unproven(self._best_explanation())
        last = self._predict(blamed)
        found = [] if blamed and not last.distance else [Deviation(None, self._diff(last.predicted, last.actual))]
        for each in sorted(filter(blamed.__contains__, self._suspects), key=_gravity):
            diff = self._diff(self._predict(blamed - {each}).predicted, last.predicted)
            found.append(Deviation(each.rule, diff, each.fixed_by))
        return found

    def _best_explanation(self) -> set[Misreading]:
        blamed: set[Misreading] = set()
        distance = self._predict(blamed).distance
        while distance:
            tried = {each: self._predict(blamed | {each}).distance for each in self._suspects if each not in blamed}
            best = min(tried, key=tried.__getitem__, default=None)
            if best is None or tried[best] >= distance:
                break
            blamed, distance = blamed | {best}, tried[best]
        return blamed

    def _without_the_unproven(self, blamed: set[Misreading]) -> set[Misreading]:
        """While something is unexplained, an ignored field must show by what it adds: any fault can lose text."""
        for each in filter(blamed.__contains__, self._suspects):
            with_it, without = self._predict(blamed), self._predict(blamed - {each})
            only_loses = each.reread and with_it.distance and with_it.surplus >= without.surplus
            if without.distance <= with_it.distance or only_loses:
                blamed = blamed - {each}
        return blamed

    def _predict(self, blamed: Collection[Misreading]) -> _Prediction:
        chosen = [each for each in self._suspects if each in blamed]
        predictions = []
        for predicted, actual in self._comparisons(tuple(each for each in chosen if not each.rewrite)):
            for each in chosen:
                predicted = each.rewrite(predicted, actual) if each.rewrite else predicted
            predictions.append(_prediction(predicted, actual))
        return min(predictions, key=lambda each: (each.distance, -common_length(each.predicted, each.actual)))

    def _comparisons(self, chosen: tuple[Misreading, ...]) -> list[tuple[Pieces, Pieces]]:
        if chosen not in self._compared:
            request, revision = self.request, self.revision
            for each in chosen:
                request = each.reread(request) if each.reread else request
                revision = _other_revision(revision) if each.swaps_revision else revision
            try:
                compared = self.compare(request, revision)
            except BadInput:
                compared = []
            # A request that no reference accepts predicts nothing new.
            self._compared[chosen] = compared or self._compared[()]
        return self._compared[chosen]

    def _diff(self, expected: Pieces, actual: Pieces) -> str:
        return first_difference(expected, actual, show_text=self.show_text)


def _gravity(misreading: Misreading) -> tuple[bool, bool]:
    return bool(misreading.fixed_by), misreading.rule == "tool-schemas"


def _other_revision(revision: str) -> str:
    first, second = V4_REVISIONS
    return second if revision == first else first
