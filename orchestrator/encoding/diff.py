"""The first difference between two prompts, in a few short lines."""

from collections.abc import Sequence
from itertools import zip_longest

from orchestrator.encoding.vocabulary import PromptPiece

_BEFORE, _AFTER = 30, 50


def first_difference(expected: Sequence[PromptPiece], actual: Sequence[PromptPiece], *, show_text: bool) -> str:
    """Control tokens stand bare and text is quoted, so that a spelling cannot pass for the token.

    Without `show_text`, text is given only by its length. Empty if the prompts are the same.
    """
    if list(expected) == list(actual):
        return ""
    index = common_length(expected, actual)
    common, wanted, got = list(expected[:index]), list(expected[index:]), list(actual[index:])
    if wanted and got and not wanted[0].control and not got[0].control:
        shared = wanted[0].text[: common_length(wanted[0].text, got[0].text)]
        common.append(PromptPiece(shared))
        wanted[0], got[0] = PromptPiece(wanted[0].text[len(shared) :]), PromptPiece(got[0].text[len(shared) :])
    return "\n".join(
        [
            f"after:    {_excerpt(common, _BEFORE, show_text, backwards=True) or '(the start)'}",
            f"expected: {_excerpt(wanted, _AFTER, show_text) or '(the end)'}",
            f"actual:   {_excerpt(got, _AFTER, show_text) or '(the end)'}",
        ]
    )


def common_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How many tokens, pieces or characters the two share from the start."""
    return next((index for index, (a, b) in enumerate(zip_longest(one, other)) if a != b), len(one))


def _excerpt(pieces: Sequence[PromptPiece], room: int, show_text: bool, backwards: bool = False) -> str:
    words = []
    for piece in reversed(pieces) if backwards else pieces:
        if not piece.text:
            continue
        if room <= 0:
            words.append("...")
            break
        if piece.control or not show_text:
            words.append(piece.text if piece.control else f"[{len(piece.text)} characters]")
            room -= len(words[-1])
            continue
        width = max(room, 15)
        words.append(repr(piece.text[-width:] if backwards else piece.text[:width]))
        if len(piece.text) > width:
            words.append("...")
            break
        room -= len(piece.text)
    return " ".join(reversed(words) if backwards else words)
