"""systemd's quoting, read and written, so that users' text stays text in a unit and an environment file."""

from __future__ import annotations

import re
from collections.abc import Iterator

_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\\.|[^\s"'\\])+""", re.DOTALL)
_PIECE = re.compile(r""""((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|((?:\\.|[^"'\\])+)""", re.DOTALL)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|.)", re.DOTALL)
_NAMED_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "s": " ", "a": "\a", "b": "\b", "f": "\f", "v": "\v"}
_ENV_LINE = re.compile(
    r"""^[ \t]*(?:[#;].*|(?P<name>[^=\n]*?)[ \t]*=[ \t]*"""
    r"""(?P<quoted>(?:(?:"(?:\\[\s\S]|[^"\\])*"|'[^']*')[ \t]*)*)(?P<bare>(?:\\[\s\S]|[^\\\n])*))""",
    re.MULTILINE,
)
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def directives(text: str) -> Iterator[tuple[str, str, str]]:
    """(section, key, value) for each assignment in a unit file."""
    section, pending = "", ""
    for raw in [*text.split("\n"), ""]:
        if raw.lstrip().startswith(("#", ";")):
            continue
        line = pending + raw.rstrip("\r")
        if (len(line) - len(line.rstrip("\\"))) % 2:
            pending = line[:-1] + " "
            continue
        line, pending = line.strip(), ""
        if line.startswith("["):
            section = line.strip("[]")
        elif "=" in line:
            key, _, value = line.partition("=")
            yield section, key.strip(), value.strip()


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) == 3 else _NAMED_ESCAPES.get(code, code)


def raw_words(value: str) -> list[str]:
    return _WORD.findall(value)


def words(value: str) -> list[str]:
    return [
        "".join(_ESCAPE.sub(_unescape, "".join(piece)) for piece in _PIECE.findall(word)) for word in raw_words(value)
    ]


def env_file(text: str) -> dict[str, str]:
    """As systemd reads it, which is not as a shell would: no `export`, no expansion, no trailing comments."""
    variables = {}
    for line in _ENV_LINE.finditer(text.replace("\r\n", "\n")):
        if line["name"] and VARIABLE_NAME.fullmatch(line["name"]):
            parts = [
                single or re.sub(r'\\\n|\\(["\\`$])', lambda match: match[1] or "", double)
                for double, single in re.findall(r""""((?:\\[\s\S]|[^"\\])*)"|'([^']*)\'""", line["quoted"])
            ]
            bare = re.sub(r"\\\n|\\(.)", lambda match: match[1] or "", line["bare"].rstrip(" \t"))
            variables[line["name"]] = "".join(parts) + bare
    return variables


def quote_word(word: str) -> str:
    """One argument of ExecStart=."""
    word = word.replace("%", "%%").replace("$", "$$")
    if re.fullmatch(r"[\w@%$+=:,./-]+", word, re.ASCII):
        return word
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda match: f"\\x{ord(match[0]):02x}", _backslash(word, '"')) + '"'


def quote_env(value: str) -> str:
    """A value in an EnvironmentFile=."""
    return '"' + _backslash(value, '"`$') + '"'


def _backslash(text: str, special: str) -> str:
    return "".join("\\" + character if character in special + "\\" else character for character in text)
