"""A shell script's commands and words, as far as they can be told without running it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

UNKNOWN = "\0"
"""Stands in a word for text that only running the script would tell. No real argument can hold it."""
ANY_OTHER = ""
"""Among the variables, the value of each that is not there. Without it, those are unset."""
ASSIGNMENT = re.compile(r"(?P<name>[A-Za-z_]\w*)(?P<appends>\+?)=(?P<value>.*)", re.DOTALL)

_SUBSTITUTION = r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|`[^`]*`"
_PARAMETER = r"\$\{(?:[^{}]|\{[^{}]*\})*\}|\$[A-Za-z_]\w*|\$[\d@*#?$!-]"
_QUOTED = rf"""\$?'[^']*'|"(?:\\.|{_SUBSTITUTION}|(?!\$\()[^"\\`])*\""""
_PIECE = re.compile(rf"{_QUOTED}|\\.|{_SUBSTITUTION}|{_PARAMETER}|.", re.DOTALL)
_PIECE_IN_QUOTES = re.compile(rf"""\\[$`"\\\n]|{_SUBSTITUTION}|{_PARAMETER}|.""", re.DOTALL)
_TOKEN = re.compile(
    r"(?P<blank>[ \t]+|\\\n|#[^\n]*)"
    r"|(?P<redirection>&>>?|\d?(?:>>|>&|<<|>|<))"
    r"|(?P<operator>&&|\|\||[;&|\n()])"
    rf"""|(?P<word>(?:{_QUOTED}|\\.|{_SUBSTITUTION}|\$\{{[^}}]*\}}|[^\s;&|<>()'"\\`])+)""",
    re.DOTALL,
)
_REFERENCE = re.compile(r"(?P<name>\w+|[@*])(?P<all>\[[@*]\])?(?:(?P<operator>:?[-?])(?P<fallback>.*))?", re.DOTALL)


class ShellSyntaxError(Exception):
    """The rest of the script cannot be split into commands. The argument is the line's number."""


@dataclass
class Statement:
    """One simple command, with its words as they are written."""

    line: int
    follows: str
    words: list[str] = field(default_factory=list)
    redirections: list[tuple[str, str]] = field(default_factory=list)
    array: list[str] | None = None
    """What the last word assigns, if that is `NAME=(...)`."""
    ends_with: str = "\n"


def _tokens(script: str) -> Iterator[tuple[str, str, int]]:
    position, line = 0, 1
    while position < len(script):
        match = _TOKEN.match(script, position)
        if match is None or match[0] == "<<":
            raise ShellSyntaxError(line)
        if match.lastgroup != "blank":
            yield match.lastgroup or "", match[0], line
        position = match.end()
        line += match[0].count("\n")


def statements(script: str) -> Iterator[Statement]:
    tokens = _tokens(script + "\n")
    current = Statement(1, "\n")
    for kind, text, line in tokens:
        if not current.words:
            current.line = line
        if kind == "word":
            current.words.append(text)
        elif kind == "redirection":
            current.redirections.append((text, next(tokens)[1]))
        elif text == "(" and current.words and current.words[-1].endswith("="):
            current.array = _array(tokens, line)
        elif current.words or current.redirections or text in ("(", ")"):
            current.ends_with = text
            yield current
            current = Statement(line, text)


def _array(tokens: Iterator[tuple[str, str, int]], line: int) -> list[str]:
    words: list[str] = []
    for kind, text, _ in tokens:
        if text == ")":
            return words
        if kind == "word":
            words.append(text)
    raise ShellSyntaxError(line)


def expand(word: str, variables: Mapping[str, list[str]]) -> list[str]:
    """The arguments that a word of a command becomes. Each variable is a list, as an array is."""
    fields: list[str | None] = [None]
    for piece in _pieces(word, variables):
        is_literal = len(piece) == 1 or piece.startswith(("'", '"', "\\"))
        if piece == "*" or (piece == "{" and re.search(r"\{[^{}]*(,|\.\.)", word)):
            parts: list[str | None] = [UNKNOWN]
        elif is_literal:
            parts = list(_texts(piece, variables))
        else:
            value = " ".join(_texts(piece, variables)).replace("*", UNKNOWN)
            parts = [part or None for part in re.split(r"[ \t\n]+", value)]
        if parts and parts[0] is not None:
            fields[-1] = (fields[-1] or "") + parts[0]
        fields += parts[1:]
    return [each for each in fields if each is not None]


def expand_whole(word: str, variables: Mapping[str, list[str]]) -> str:
    """As in an assignment, where nothing is split."""
    return "".join(" ".join(_texts(piece, variables)) for piece in _pieces(word, variables))


def _pieces(word: str, variables: Mapping[str, list[str]]) -> list[str]:
    if word.startswith("~"):
        is_own_home = word[1:2] in ("", "/") and "HOME" in variables
        word = ('"$HOME"' if is_own_home else UNKNOWN) + word[1:]
    return _PIECE.findall(word)


def _texts(piece: str, variables: Mapping[str, list[str]]) -> list[str]:
    """One text, unless the piece names an array."""
    if len(piece) == 1:
        return [piece]
    if piece.startswith("\\"):
        return [piece[1:].replace("\n", "")]
    if piece.startswith("'"):
        return [piece[1:-1]]
    if piece.startswith('"'):
        return _in_quotes(piece[1:-1], variables)
    if piece.startswith(("$(", "$'", "`")):
        return [UNKNOWN]
    return _parameter(piece[2:-1] if piece.startswith("${") else piece[1:], variables)


def _in_quotes(text: str, variables: Mapping[str, list[str]]) -> list[str]:
    pieces = [_texts(piece, variables) for piece in _PIECE_IN_QUOTES.findall(text)]
    if len(pieces) == 1 and "@" in text:
        return pieces[0]
    return ["".join(" ".join(texts) for texts in pieces)]


def _parameter(text: str, variables: Mapping[str, list[str]]) -> list[str]:
    reference = _REFERENCE.fullmatch(text)
    if reference is None:
        return [UNKNOWN]
    if reference["name"] in ("@", "*"):
        return [UNKNOWN] if reference["operator"] else variables.get("@", [])
    values = variables.get(reference["name"], variables.get(ANY_OTHER))
    is_missing = values is None or (reference["operator"] == ":-" and not any(values))
    if is_missing and reference["operator"] in (":-", "-"):
        return [expand_whole(reference["fallback"], variables)]
    # A variable that nobody was seen to set may be one of the shell's own, such as HOSTNAME.
    if values is None:
        return [UNKNOWN]
    return values if reference["all"] else values[:1] or [""]
