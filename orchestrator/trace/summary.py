"""Requests by conversation, and the ones that a client sends again and again."""

import json
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from orchestrator.encoding.chat import Message
from orchestrator.trace.traced import Traced


@dataclass(frozen=True)
class Repeat:
    """The same messages, sent more than once."""

    last_message: str
    requests: list[Traced]

    @property
    def interval(self) -> float | None:
        """The median, in seconds."""
        times = [request.time for request in self.requests if request.time]
        return statistics.median(later - earlier for earlier, later in pairwise(times)) if len(times) > 1 else None

    @property
    def sampling(self) -> list[tuple[dict[str, float], int]]:
        """Each set of settings, and how often it was used."""
        alike = _grouped(self.requests, lambda request: json.dumps(request.served.sampling))
        return [(group[0].served.sampling, len(group)) for group in alike]


@dataclass(frozen=True)
class Conversation:
    opening: str | None
    """The first user message. None gathers the requests whose messages the log lacks."""
    requests: list[Traced]
    repeats: list[Repeat]


def conversations(requests: Sequence[Traced]) -> list[Conversation]:
    """Requests that start alike, up to the first user message, are taken for one conversation."""
    found = []
    for group in _grouped(requests, lambda request: _key(_start(request))):
        start = _start(group[0])
        same = _grouped(group, lambda request: _key(_messages(request))) if start else []
        repeats = [Repeat(_messages(each[0])[-1].content, each) for each in same if len(each) > 1]
        found.append(Conversation(start[-1].content if start else None, group, repeats))
    return found


def _grouped(requests: Iterable[Traced], key: Callable[[Traced], str]) -> list[list[Traced]]:
    groups: dict[str, list[Traced]] = {}
    for request in requests:
        groups.setdefault(key(request), []).append(request)
    return list(groups.values())


def _messages(request: Traced) -> Sequence[Message]:
    return request.judgement.chat.messages if request.judgement.chat else ()


def _start(request: Traced) -> Sequence[Message]:
    messages = _messages(request)
    for count, message in enumerate(messages, 1):
        if message.role == "user":
            return messages[:count]
    return messages


def _key(messages: Sequence[Message]) -> str:
    return json.dumps([message.model_dump() for message in messages])
