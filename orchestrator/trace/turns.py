"""Each turn that the worker received, and what became of it in the prompt."""

from dataclasses import dataclass
from typing import Literal

from orchestrator.encoding.chat import Chat, Message
from orchestrator.encoding.controls import ASSISTANT, END_THINK, EOS, USER
from orchestrator.remote.logs.events import Cut, as_cut
from orchestrator.trace.prompts import CONTROL, Prompt

TurnState = Literal["held", "missing", "partly-visible", "not-visible"]
_GLIMPSE = 40


@dataclass(frozen=True)
class Turn:
    index: int
    """Its place in the request's messages, from 0."""
    role: str
    sent: str
    state: TurnState
    reasoning: str = ""
    reasoning_kept: bool | None = None
    """None if it had none, or the log does not show."""
    reasoning_due: bool | None = None
    """Whether the reference keeps it."""


def _squashed(text: str) -> str:
    """A turn whose spacing was changed is still there; the diff shows the rest."""
    return "".join(text.split())


class _Contents:
    """A prompt's text by whose it is, so that a short turn is not found inside another speaker's."""

    def __init__(self, prompt: Prompt | None) -> None:
        self._whole = isinstance(prompt, str)
        text = f"{prompt.head}\0{prompt.tail}" if isinstance(prompt, Cut) else prompt or ""
        parts: dict[str, list[str]] = {"any": [text], "user": [], "assistant": [], "reasoning": []}
        if self._whole:
            for exchange in text.split(EOS):
                asked, header, answered = exchange.partition(ASSISTANT)
                thought, _, said = answered.rpartition(END_THINK)
                parts["user"] += [asked.partition(USER)[2], answered.partition(USER)[2]]
                parts["assistant"].append(said if header else asked)
                parts["reasoning"].append(thought)
        self._left = {speaker: _squashed("\0".join(texts)) for speaker, texts in parts.items()}

    def take(self, speaker: str, text: str) -> TurnState:
        """Each stretch of the prompt accounts for one turn, so a repeated turn must be there each time."""
        if speaker not in self._left or not self._whole or CONTROL.search(text):
            speaker = "any"
        wanted = _squashed(text)
        before, found, after = self._left[speaker].rpartition(wanted) if wanted else ("", "", "")
        if found:
            self._left[speaker] = f"{before}\0{after}"
        if found or not wanted:
            return "held"
        if self._whole and not as_cut(text):
            return "missing"
        if any(end in self._left[speaker] for end in (wanted[:_GLIMPSE], wanted[-_GLIMPSE:])):
            return "partly-visible"
        return "missing" if self._whole else "not-visible"


def _shown(message: Message) -> str:
    calls = [f"[calls {call.function.name}({call.function.arguments})]" for call in message.tool_calls]
    return " ".join(filter(None, [message.content, *calls]))


def _state(contents: _Contents, message: Message, is_last: bool) -> TurnState:
    speaker: str = "user" if message.role == "tool" else message.role
    # SGLang may show a final assistant message as the user's.
    speaker = "any" if is_last and speaker == "assistant" else speaker
    texts = [message.content, *(f'invoke name="{call.function.name}"' for call in message.tool_calls)]
    states = {contents.take(speaker, text) for text in texts if text.strip()} or {"held"}
    if len(states) == 1:
        return states.pop()
    return "missing" if "missing" in states else "partly-visible"


def _has_reasoning(contents: _Contents, message: Message) -> bool | None:
    """None if the message has none, or the log does not show."""
    thought = message.reasoning_content.strip()
    if not thought:
        return None
    state = contents.take("reasoning", thought)
    return None if state == "not-visible" else state != "missing"


def line_up(chat: Chat, prompt: Prompt | None, expected: str | None) -> list[Turn]:
    actual, due = _Contents(prompt), _Contents(expected)
    turns = []
    # Long turns first, since a short one may be part of a long one; of equal ones, an early one is the likelier loss.
    for index, message in sorted(enumerate(chat.messages), key=lambda each: (-len(each[1].content), -each[0])):
        state = _state(actual, message, is_last=index == len(chat.messages) - 1)
        kept = _has_reasoning(actual, message)
        is_due = _has_reasoning(due, message)
        turns.append(Turn(index, message.role, _shown(message), state, message.reasoning_content, kept, is_due))
    return sorted(turns, key=lambda turn: turn.index)
