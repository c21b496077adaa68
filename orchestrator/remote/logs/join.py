"""Joining a log's lines into requests, in one pass and in bounded memory, and keeping those that are wanted."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from orchestrator.remote.logs.events import Damaged, parse_event, strings
from orchestrator.remote.logs.lines import LogLine, Tally
from orchestrator.remote.logs.phrase import Phrase
from orchestrator.remote.logs.times import moment
from orchestrator.remote.own_requests import OWN_RID, OWN_USER

_RID = re.compile(rb"""(?:[( ]rid=|"rid": )\[?['"]([^'"]*)""")
_ROOM = re.compile(rb"""bootstrap_room(?:=|['"]: )\[?(\d{1,20})""")
_STREAMS = re.compile(rb"""stream(?:=|['"]: )[Tt]rue""")
_OURS = re.compile(rf"""user(=|['"]: )['"]{OWN_USER}['"]|rid(=|['"]: )['"]{OWN_RID}""".encode())
_PAIRING_SECONDS = 60
_WAITING = 64
_HELD_BYTES = 24 << 20
_FOUND_BYTES = 16 << 20


@dataclass
class Search:
    phrase: str | None = None
    rid: str | None = None
    """An id, or the start of one."""
    since: str | None = None
    until: str | None = None
    most: int = 20


@dataclass
class Logged:
    """One request as one worker logged it."""

    rid: str | None
    room: int | None
    """The router's bootstrap_room: the one thing that all three lines, and both roles, have in common."""
    time: float | None
    writer: str
    lines: dict[str, str]
    """By kind."""
    rivals: int = 0
    """How many other client lines could be this request's."""
    exact: bool = True


@dataclass(eq=False)
class _Client:
    line: LogLine
    room: int | None
    guessed: bool = False
    """Given to some request, but perhaps to the wrong one."""


@dataclass
class _Open:
    rid: str | None
    room: int | None
    lines: list[LogLine] = field(default_factory=list)
    clients: list[_Client] = field(default_factory=list)
    """The client lines that could be its own, the likeliest first."""

    @property
    def likeliest(self) -> list[LogLine]:
        return [*(client.line for client in self.clients[:1]), *self.lines]

    @property
    def size(self) -> int:
        return sum(len(line.data) for line in self.likeliest)


def _room(line: LogLine) -> int | None:
    """Sought from the end of the fields, since a user's text may come before them and the reply after them."""
    end = line.data.rfind(b"bootstrap_pair_key") if line.kind == "finished" else -1
    found = _ROOM.match(line.data, max(line.data.rfind(b"bootstrap_room", 0, end), 0))
    return int(found[1]) if found else None


def _agreement(client: LogLine, finished: LogLine) -> float:
    """How much of what a client sent is in a prompt, from 0 to 1."""
    try:
        sent, served = (parse_event(line.data.decode(errors="replace")).obj for line in (client, finished))
    except Damaged:
        return 0
    prompt, messages = "".join(strings(served.get("text"))), sent.get("messages")
    contents = [each.get("content") for each in messages if isinstance(each, dict)] if type(messages) is list else []
    ends = [text[-60:] for text in strings(contents)]
    return sum(len(end) for end in ends if end in prompt) / (sum(map(len, ends)) + 1)


class Joiner:
    def __init__(self, search: Search) -> None:
        self.since, self.until = (moment(text) if text else None for text in (search.since, search.until))
        self.omitted = 0
        """Older matches that did not fit."""
        self._search, self._phrase = search, Phrase(search.phrase) if search.phrase else None
        self._found: deque[tuple[Logged, int]] = deque()
        self._waiting: list[_Client] = []
        self._open: dict[tuple[bytes, str], _Open] = {}
        self._held = self._found_bytes = 0

    @property
    def found(self) -> list[Logged]:
        return [logged for logged, _ in self._found]

    def read(self, lines: Iterable[LogLine], tally: Tally) -> None:
        for line in lines:
            if line.time and not (self.since or 0) <= line.time <= (self.until or line.time):
                tally.outside += 1
                continue
            tally.request_lines += 1
            tally.client_lines += line.kind == "client"
            self._expire(line.time)
            if line.kind == "client":
                self._waiting.append(_Client(line, _room(line)))
            else:
                self._add(line)

    def finish(self) -> None:
        """The end of one log: what is still open gets no more lines."""
        while self._waiting:
            self._give_up(self._waiting.pop(0))
        for key in list(self._open):
            self._close(key)

    def _expire(self, now: float | None) -> None:
        while self._waiting:
            then = self._waiting[0].line.time
            crowded = len(self._waiting) > _WAITING or sum(len(each.line.data) for each in self._waiting) > _HELD_BYTES
            if not (now and then and now - then > _PAIRING_SECONDS) and not (crowded and len(self._waiting) > 1):
                return
            self._give_up(self._waiting.pop(0))

    def _give_up(self, client: _Client) -> None:
        if not client.guessed:
            self._keep(_Open(None, client.room, clients=[client]))

    def _add(self, line: LogLine) -> None:
        named = _RID.search(line.data, 0, 2048)
        rid = named[1].decode(errors="replace") if named else None
        key = line.writer, rid or ""
        if key in self._open and (line.kind == "received" or rid is None):
            self._close(key)
        if key not in self._open:
            request = self._open[key] = _Open(rid, _room(line))
            if line.kind == "received" or request.room is not None:
                request.clients = self._claim(line, request.room)
            self._held += request.size
        self._open[key].lines.append(line)
        self._held += len(line.data)
        if line.kind == "finished":
            self._close(key)
        # An aborted request never finishes.
        while (self._held > _HELD_BYTES or len(self._open) > 20_000) and len(self._open) > 1:
            self._close(next(iter(self._open)))

    def _claim(self, line: LogLine, room: int | None) -> list[_Client]:
        candidates = [each for each in self._waiting if (each.line.writer, each.room) == (line.writer, room)]
        free = [each for each in candidates if not each.guessed]
        if not free:
            return []
        if room is not None:
            self._waiting.remove(free[0])
            return [free[0]]
        # A stream starts a moment later, in turn; any other request is received right after its client line.
        guess = free[0] if _STREAMS.search(line.data) else free[-1]
        guess.guessed = True
        if len(free) == 1:
            self._waiting = [each for each in self._waiting if each not in candidates]
        return [guess, *(each for each in candidates if each is not guess)]

    def _close(self, key: tuple[bytes, str]) -> None:
        request = self._open.pop(key)
        self._held -= request.size
        self._keep(request)

    def _keep(self, request: _Open) -> None:
        rid = request.rid or ""
        if not rid.startswith(self._search.rid) if self._search.rid else rid.startswith((OWN_RID, "HEALTH_CHECK")):
            return
        if not self._says([*(client.line for client in request.clients), *reversed(request.lines)]):
            return
        if request.clients and not self._search.rid and all(_OURS.search(each.line.data) for each in request.clients):
            return
        rivals = max(len(request.clients) - 1, 0)
        if rivals:
            guess = request.clients[0]
            request.clients.sort(key=lambda client: -_agreement(client.line, request.lines[-1]))
            guess.guessed, request.clients[0].guessed = request.clients[0].guessed, True
        lines = request.likeliest
        if rivals and not self._says(lines):
            return
        texts = {line.kind: line.data.decode(errors="replace") for line in lines}
        exact = all(line.exact and texts[line.kind].encode() == line.data for line in lines)
        writer = lines[0].writer.decode(errors="replace").strip()
        self._found.append(
            (Logged(request.rid, request.room, lines[0].time, writer, texts, rivals, exact), request.size)
        )
        self._found_bytes += request.size
        while len(self._found) > 1 and (len(self._found) > self._search.most or self._found_bytes > _FOUND_BYTES):
            self._found_bytes -= self._found.popleft()[1]
            self.omitted += 1

    def _says(self, lines: list[LogLine]) -> bool:
        return self._phrase is None or any(self._phrase.is_in(line.data) for line in lines)
