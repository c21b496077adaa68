"""The values in one line of SGLang's request log. The text format only looks like Python, and is never evaluated."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

_STRING = re.compile(r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\"""", re.DOTALL)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_INTEGERS = re.compile(r"\[[0-9, ]*\]")
_CALL = re.compile(r"[A-Za-z_][\w.]*\(")
_NAME = re.compile(r"(\w+)=")
_ATOM = re.compile(r"<[^<>]*>|[^,:'\"()\[\]{}]+")
_CONSTANTS = {"None": None, "True": True, "False": False}
_GAP = " ... "
KEPT = 1024
"""How much level 2 keeps of each end of a long string or list."""
_DEEPEST = 150


class Damaged(ValueError):
    """The line is cut short, or something else was written into it."""


@dataclass(frozen=True)
class Cut:
    """A string or a list whose middle the log left out."""

    head: Any
    tail: Any


@dataclass(frozen=True)
class Event:
    obj: dict[str, Any]
    out: dict[str, Any]


def parse_event(text: str) -> Event:
    """`text` starts at the event's name, or at the brace of the JSON format."""
    try:
        fields = json.loads(text) if text.startswith("{") else _Reader(text, text.index("obj=")).fields("")
    except (ValueError, OverflowError, RecursionError) as error:
        raise Damaged from error
    obj, out = fields.get("obj"), fields.get("out", None if text.startswith("Finish") else {})
    if not (isinstance(obj, dict) and isinstance(out, dict)):
        raise Damaged
    if text.startswith("{"):
        obj.update({name: as_cut(obj[name]) or obj[name] for name in ("text", "input_ids") if name in obj})
    return Event(obj, out)


def as_cut(value: Any) -> Cut | None:
    """The JSON format marks a cut with three dots, which only their place tells from a user's own."""
    if isinstance(value, Cut):
        return value
    if isinstance(value, (str, list)) and len(value) > 2 * KEPT and value[KEPT:-KEPT] in ("...", ["..."]):
        return Cut(value[:KEPT], value[-KEPT:])
    return None


def strings(value: Any) -> list[str]:
    """Every string in a value, its keys aside."""
    found, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            found.append(item)
        elif isinstance(item, Cut):
            pending += [item.tail, item.head]
        elif isinstance(item, (dict, list)):
            pending += reversed(item.values() if isinstance(item, dict) else item)
    return found


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) > 1:
        return chr(int(code[1:], 16))
    if code not in _ESCAPED:
        raise Damaged
    return _ESCAPED[code]


def _atom(word: str) -> Any:
    if word in _CONSTANTS:
        return _CONSTANTS[word]
    if re.fullmatch(r"-?[0-9]+", word):
        return int(word)
    return float(word) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?", word) else word


class _Reader:
    def __init__(self, text: str, at: int) -> None:
        self.text, self.at, self.depth = text, at, 0

    def fields(self, closer: str) -> dict[str, Any]:
        """name=value, ... up to `closer`, or to the end of the line."""
        found: dict[str, Any] = {}
        while self._more(closer, bool(found)):
            name = self._match(_NAME)
            found[name[:-1] or str(len(found))] = self._value()
        return found

    def _value(self) -> Any:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise Damaged
        value = self._single()
        if isinstance(value, (str, list)) and self._take(_GAP):
            value = Cut(value, self._single())
            if type(value.head) is not type(value.tail):
                raise Damaged
        self.depth -= 1
        return value

    def _single(self) -> Any:
        if quoted := self._match(_STRING):
            return _ESCAPE.sub(_unescape, quoted[1:-1])
        if integers := self._match(_INTEGERS):
            return json.loads(integers)
        for opener, closer in ("[]", "()"):
            if self._take(opener):
                items: list[Any] = []
                while not self._take(",)") and self._more(closer, bool(items)):
                    items.append(self._value())
                return items
        if self._take("{"):
            return self._mapping()
        if self._match(_CALL):
            return self.fields(")")
        if word := self._match(_ATOM):
            return _atom(word)
        raise Damaged

    def _mapping(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        while self._more("}", bool(found)):
            key = self._value()
            if not self._take(": "):
                raise Damaged
            found[str(key)] = self._value()
        return found

    def _more(self, closer: str, started: bool) -> bool:
        if self._take(closer) if closer else self.at == len(self.text):
            return False
        if started and not self._take(", "):
            raise Damaged
        return True

    def _take(self, word: str) -> bool:
        found = self.text.startswith(word, self.at)
        self.at += len(word) * found
        return found

    def _match(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.at)
        if match is None:
            return ""
        self.at = match.end()
        return match[0]
