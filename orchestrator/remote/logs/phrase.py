"""Finding a literal phrase in request-log lines, in any letter case and however the log escaped it."""

from __future__ import annotations

import json
import re

from orchestrator.remote.logs.events import Damaged, parse_event, strings

_PLAIN_RUN = re.compile(r"[ !#-&(-\[\]-~]+")
_USERS_FIELDS = ("messages", "prompt", "input", "tools", "text")


def _escapes(character: str) -> set[str]:
    """As repr() and JSON write it, in either case, less the leading backslash."""
    cases = {each for each in (character, character.lower(), character.upper()) if len(each) == 1}
    written = {form[1:-1] for each in cases for form in (ascii(each), json.dumps(each))}
    return {form[1:] for form in written if form.startswith("\\")}


def _pattern(run: str) -> str:
    # A call's arguments are JSON inside a string, so there an escape is escaped again.
    if run[0] == "\\":
        return rf"\\{{{len(run)},{4 * len(run)}}}"
    if run in "'\"":
        return r"\\{0,3}" + run
    escaped = (r"\\{1,2}" + form.replace("\\", r"\\{1,2}") for form in sorted(_escapes(run)))
    return "(?:" + "|".join([re.escape(run), *escaped]) + ")" if _escapes(run) else re.escape(run)


class Phrase:
    def __init__(self, text: str) -> None:
        self._pattern = re.compile("".join(map(_pattern, re.findall(r"\\+|.", text, re.DOTALL))), re.IGNORECASE)
        # Searching bytes is some fifty times as fast as the pattern, so it decides which lines get a closer look.
        anchor = max(_PLAIN_RUN.findall(text), key=len, default="")
        rare = next((character for character in text if not character.isascii()), None)
        needles = {anchor} if len(anchor) > 3 or not rare else {rare, rare.lower(), rare.upper(), *_escapes(rare)}
        self._needles = {needle.encode(errors="replace").lower() for needle in needles}

    def is_in(self, line: bytes) -> bool:
        lowered = line.lower()
        if not any(needle in lowered for needle in self._needles):
            return False
        text = line.decode(errors="replace")
        try:
            event = parse_event(text)
        except Damaged:
            return bool(self._pattern.search(text))
        # Words such as "stream" and "priority" are in every line, as the names of its fields.
        said = strings([*map(event.obj.get, _USERS_FIELDS), event.out.get("text")])
        return any(map(self._pattern.search, said))
