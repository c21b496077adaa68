"""Prompts as the log shows them, whole or cut, beside the ones that the reference encoder gives."""

import re
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.encoding import NoReference, recipe
from orchestrator.encoding.chat import Chat
from orchestrator.encoding.controls import ASSISTANT, BOS, DSML, END_THINK, EOS, SYSTEM, TASKS, THINK, USER
from orchestrator.encoding.diagnose import differ_in_style_only
from orchestrator.encoding.readings import readings
from orchestrator.encoding.vocabulary import PromptPiece, Vocabulary
from orchestrator.remote.logs.events import Cut

REMINDER = "<｜latest_reminder｜>"
CONTROL = re.compile(
    "("
    + "|".join(map(re.escape, (BOS, EOS, SYSTEM, USER, ASSISTANT, THINK, END_THINK, DSML, REMINDER, *TASKS.values())))
    + ")"
)
Prompt = str | Cut


@dataclass(frozen=True)
class Expected:
    chat: Chat
    """With its mode and effort settled."""
    text: str
    deliberate: str | None


def pieces(text: str) -> list[PromptPiece]:
    return [PromptPiece(part, control=bool(index % 2)) for index, part in enumerate(CONTROL.split(text)) if part]


def decoded(ids: list[int] | Cut, vocabulary: Vocabulary) -> Prompt:
    def text(part: list[int]) -> str:
        return "".join(piece.text for piece in vocabulary.pieces(part))

    # The cut may fall inside a character.
    return Cut(text(ids.head).rstrip("\ufffd"), text(ids.tail).lstrip("\ufffd")) if isinstance(ids, Cut) else text(ids)


def expectations(chat: Chat, revision: str) -> list[Expected]:
    """Every prompt that the request may rightly get. Raises NoReference if there is none."""
    found = []
    for reading in readings(chat, either=True):
        with suppress(NoReference):
            found.append(Expected(reading.chat, recipe.text(reading.chat, revision), reading.deliberate))
    return found or [Expected(chat, recipe.text(chat, revision), None)]


def completed(prompt: Prompt, expected: str) -> str:
    """The prompt, with what the log cut taken from the reference: any difference left is one that was visible."""
    if isinstance(prompt, str):
        return prompt
    start = _offset(expected[::-1], prompt.head[::-1])
    return str(prompt.head + expected[len(expected) - start : _offset(expected, prompt.tail)] + prompt.tail)


def _offset(text: str, tail: str) -> int:
    """Where `tail`, which may be a little off, starts in `text`: by its longest opening that occurs there."""
    usual, length = max(len(text) - len(tail), 0), len(tail)
    while length >= 16:
        around = (text.rfind(tail[:length], 0, usual + length), text.find(tail[:length], usual))
        if places := [place for place in around if place >= 0]:
            return min(places, key=lambda place: abs(place - usual))
        length //= 2
    return usual


def agrees(prompt: Prompt, expected: str) -> bool:
    actual = completed(prompt, expected)
    return actual == expected or differ_in_style_only(pieces(expected), pieces(actual))
