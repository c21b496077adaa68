"""One request, counted once however many workers logged it."""

from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.trace.served import LoggedReply, Served
from orchestrator.trace.verdict import PromptJudgement, Reference

_TELLING = ("differs", "intact", "no-history", "partial", "unknown")
_APART_SECONDS = 600


@dataclass(frozen=True)
class Copy:
    served: Served
    judgement: PromptJudgement
    reference: Reference


@dataclass(frozen=True)
class Traced:
    copies: tuple[Copy, ...]
    """The most telling first. Each role encodes the request itself, so a fault in either counts."""

    @property
    def served(self) -> Served:
        return self.copies[0].served

    @property
    def judgement(self) -> PromptJudgement:
        return self.copies[0].judgement

    @property
    def reference(self) -> Reference:
        return self.copies[0].reference

    @property
    def rids(self) -> list[str]:
        rids = (copy.served.logged.rid for copy in self.copies)
        return list(dict.fromkeys(filter(None, rids)))

    @property
    def rid(self) -> str | None:
        return next(iter(self.rids), None)

    @property
    def time(self) -> float | None:
        return min(filter(None, (copy.served.logged.time for copy in self.copies)), default=None)

    @property
    def places(self) -> list[str]:
        return list(dict.fromkeys(copy.served.place for copy in self.copies))

    @property
    def whole_copies(self) -> list[Copy]:
        """Those from which the client's request can be saved."""
        return [copy for copy in self.copies if copy.judgement.chat and not copy.served.cut_fields]

    @property
    def reply(self) -> LoggedReply | None:
        replies = [copy.served.reply for copy in self.copies if copy.served.reply]
        return max(replies, key=lambda reply: (not reply.only_prefill, reply.completion_tokens or 0), default=None)


def merged(copies: Iterable[Copy]) -> list[Traced]:
    """Oldest first."""
    groups: list[list[Copy]] = []
    by_key: dict[int | str | None, list[list[Copy]]] = {}
    for copy in copies:
        # The router drops a client's rid, so each role makes up its own; the room is the same for both.
        key = copy.served.logged.room or copy.served.logged.rid
        namesakes = by_key.setdefault(key, []) if key else []
        group = next((group for group in reversed(namesakes) if _is_same(group[0].served, copy.served)), None)
        if group is None:
            group = []
            groups.append(group)
            namesakes.append(group)
        group.append(copy)
    requests = [Traced(tuple(sorted(group, key=_rank))) for group in groups]
    return sorted(requests, key=lambda request: request.time or 0)


def _is_same(one: Served, other: Served) -> bool:
    """A client may use a rid or a room again."""
    first, second = one.logged.time, other.logged.time
    if first and second and abs(first - second) > (_APART_SECONDS if one.logged.room else 30):
        return False
    if one.request is None or other.request is None or one.cut_fields != other.cut_fields:
        return True
    return _last_content(one) == _last_content(other)


def _last_content(served: Served) -> object:
    """Not the whole request: two releases fill in different defaults."""
    messages = (served.request or {}).get("messages")
    if isinstance(messages, list) and messages and isinstance(messages[-1], dict):
        return len(messages), messages[-1].get("content")
    return None


def _rank(copy: Copy) -> tuple[int, bool]:
    return _TELLING.index(copy.judgement.verdict), copy.served.request is None
