"""Diffs of a router's files that are safe to show."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from orchestrator.remote.masking import hide, is_secret
from orchestrator.remote.process.flags import split_flags
from orchestrator.remote.process.start import Start
from orchestrator.remote.systemd import unitsyntax

_VALUE = r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|[^\s"'])+"""
_COMMENT = re.compile(r"^[ \t]*[#;]+(.*)\n?", re.MULTILINE)
_SHORT = 8
_REFERENCE = re.compile(r"\$+\{?[A-Z_][A-Z0-9_]*\}?")


@dataclass
class FileChange:
    path: str
    diff: str


def _is_secret_setting(name: str, value: str) -> bool:
    """`name` is a flag's, an environment variable's or a directive's."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name.lstrip("-")).lower()
    if name.endswith(("_path", "_file")) and value.startswith("/"):
        return False
    return name.endswith("api_key") or is_secret(name, value)


def secrets_of(start: Start) -> set[str]:
    settings = [(flag.name, value) for flag in start.flags for value in flag.values]
    return {value for name, value in (*settings, *start.env.items()) if value and _is_secret_setting(name, value)}


def secrets_in(text: str) -> set[str]:
    """Outside its comments, whose prose would make secrets of plain words."""
    text = _COMMENT.sub("", text)
    found = {value for name, value in _settings(text) if _is_secret_setting(name, value)}
    found.update(re.findall(r"""(?i)(?:Bearer|Authorization: *Basic)\s+([^\s"']+)""", text))
    return {secret for secret in found if secret.strip() and not _REFERENCE.fullmatch(secret)}


def _settings(text: str) -> Iterator[tuple[str, str]]:
    """Whatever could be read as a name and its value. One that holds others, as ExecStart= does, is taken apart."""
    for name, value in unitsyntax.env_file(text).items():
        if name.isupper():
            yield name, value
    for name, value in re.findall(rf"(?<![\w-])(?=([\w-]+)=({_VALUE}))", text):
        if not name.startswith(("Exec", "Environment")):
            yield name, value.strip("\"'")
    for line in text.replace("\\\n", " ").splitlines():
        words = unitsyntax.words(line.removeprefix("Environment="))
        for word in words:
            name, equals, value = word.partition("=")
            if equals and name.isupper():
                yield name, value
        # Split both ways, since a shell's whole command is one word to systemd.
        loose = [word.strip("\"';") for word in line.split()]
        yield from (("", word) for word in loose if "=" not in word)
        for flag in (*split_flags(["", *words])[1:], *split_flags(["", *loose])[1:]):
            yield from ((flag.name, value) for value in flag.values)


def spellings(secrets: Iterable[str]) -> set[str]:
    """Each secret as it is, as a file quotes it, and line by line."""
    found: set[str] = set()
    for secret in secrets:
        for text in (secret, unitsyntax.quote_word(secret).strip('"'), unitsyntax.quote_env(secret)[1:-1]):
            found.update(line for line in (text, *text.split("\n")) if line.strip())
    return found


def conceal(text: str, secrets: Iterable[str]) -> str:
    def pattern(secret: str) -> str:
        """A short one also occurs inside other words, by chance."""
        return re.escape(secret) if len(secret) >= _SHORT else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"

    return hide(text, map(pattern, filter(None, secrets)))


def file_change(path: str, before: str | None, after: str | None, secrets: Iterable[str]) -> FileChange:
    """None is a file that does not exist. Masked after the comparison, so that a changed secret shows as a change."""
    hidden = spellings({*secrets, *secrets_in(before or ""), *secrets_in(after or "")})
    # An old command is often kept in a comment.
    comments = "\n".join(_COMMENT.findall(f"{before or ''}\n{after or ''}"))
    hidden_in_comments = hidden | spellings(secrets_in(comments))
    names = ["/dev/null" if text is None else path for text in (before, after)]
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    lines = [f"--- {names[0]}", f"+++ {names[1]}"]
    for line in list(difflib.unified_diff(old, new, lineterm=""))[2:]:
        mark, text = line[0], line[1:]
        shown = conceal(text, hidden_in_comments if _COMMENT.match(text) else hidden)
        lines.append(line if mark == "@" else mark + shown)
    return FileChange(path, "\n".join(lines))
