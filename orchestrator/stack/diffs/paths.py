"""From the file names in a diff to safe paths below the repository's root."""

import codecs
import re

from orchestrator.stack.diffs.diff import decode, encode
from orchestrator.stack.layout import repository_path

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_TOP_FOLDERS = {"python", "sglang", "srt", "sgl-kernel", "sgl-model-gateway", "test", "benchmark", "docs", "scripts"}
_OF_AN_INSTALLATION = re.compile(r"(?:.*/)?(?:(?:site|dist)-packages/(?=sglang/)|sgl-workspace/sglang/)(.+)")
_EPOCH = re.compile(r"1970-01-01 |1969-12-31 |Thu Jan  1 00:00:00 1970")


def unquote(name: str) -> str:
    if re.fullmatch(_QUOTED, name):
        return decode(codecs.decode(encode(name[1:-1]), "unicode_escape").encode("latin-1"))
    return name


def marker_name(line: str) -> str | None:
    """The name on a `---` or `+++` line. None stands for no file, which `diff -N` dates at the epoch."""
    name, *stamp = re.split(r"\t| +(?=\d{4}-\d\d-\d\d \d\d:)", line[4:].strip(), maxsplit=1)
    return None if name == "/dev/null" or (stamp and _EPOCH.match(stamp[0])) else unquote(name)


def git_names(line: str) -> tuple[str, str]:
    """The names on a `diff --git` line. Where they hold spaces and differ, other lines repeat them."""
    names = line.removeprefix("diff --git ").strip()
    if match := re.fullmatch(rf"({_QUOTED}|\S+) ({_QUOTED}|\S+)", names):
        return unquote(match[1]), unquote(match[2])
    return names[: len(names) // 2], names[len(names) // 2 + 1 :]


def both_installed(old: str | None, new: str | None) -> tuple[str | None, str | None]:
    """A diff between an installed file and a copy of it somewhere else is about the installed one."""
    installed = [name for name in (old, new) if name and _OF_AN_INSTALLATION.fullmatch(name)]
    return (installed[0], installed[0]) if old and new and len(installed) == 1 else (old, new)


def strip_prefix(name: str, strip: int | None) -> str:
    """Drop `strip` leading folders. By default drop one, unless the name visibly has none to spare."""
    if installed := _OF_AN_INSTALLATION.fullmatch(name):
        name, strip = installed[1], 0
    parts = _safe_parts(name)
    if strip is None:
        checkout = parts[:2] in (["sglang", "python"], ["sglang", "sgl-kernel"])
        strip = 0 if len(parts) == 1 or (parts[0] in _TOP_FOLDERS and not checkout) else 1
    path = "/".join(part for part in parts[strip:] if part != ".")
    if not path:
        raise ValueError(f'nothing is left of "{name}" after -p{strip}')
    return repository_path(path)


def _safe_parts(name: str) -> list[str]:
    parts = re.split("/+", name)
    if name.startswith("/") or "//" in name:
        raise ValueError(f'"{name}" is an absolute path, which escapes the tree')
    if ".." in parts or ".git" in map(str.lower, parts):
        raise ValueError(f'"{name}" escapes the tree')
    if not parts[-1] or re.search(r"[\x00-\x1f\\\udc80-\udcff]", name):
        raise ValueError(f'"{name}" is not a usable file name')
    return parts
