"""The fields above a patch's diff. Everything else up there is its description."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from orchestrator.errors import did_you_mean

KINDS = ("kernel", "encoding", "other")
_KEYS = ("Subject", "Kind", "Requires", "Gpu", "Env", "Pinned", "Check", "Upstream")
_REPEATABLE = ("Requires", "Gpu", "Env", "Upstream")
_FIELD = re.compile(r"([A-Za-z]+)[ \t]*:(?!//)\s*(.*?)\s*")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)")
_TRUTH = {"yes": True, "true": True, "on": True, "1": True, "no": False, "false": False, "off": False, "0": False}
_MAIL_LINE = re.compile(r"From \S+ \w{3} \w{3} |[A-Za-z-]+:( |$)|---$")


class BadHeader(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True)
class Header:
    subject: str = ""
    kind: str = "other"
    requires: tuple[str, ...] = ()
    gpu: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    pinned: bool = False
    check: str | None = None
    upstream: str | None = None


def parse_header(preamble: str) -> Header:
    header, seen = Header(), set()
    lines = preamble.split("\n")
    for number, key, value in fields(lines):
        try:
            if key in seen and key not in _REPEATABLE:
                raise ValueError(f'"{key}:" is given twice')
            header = _with_field(header, key, value) if value else header
        except ValueError as error:
            raise BadHeader(number, str(error)) from error
        seen.add(key)
    prose = (line.strip("#/* \t") for line in lines if not _MAIL_LINE.match(line))
    subject = header.subject or next(filter(None, prose), "")
    return replace(header, subject=subject.encode("utf-8", "replace").decode())


def fields(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    """Each field's line number, key and value."""
    in_fields = True  # prose may hold words with colons too, so only a paragraph of fields is searched for typos
    for index, line in enumerate(lines):
        match = _FIELD.fullmatch(line)
        if not match:
            in_fields &= bool(line.strip()) or not any(map(str.strip, lines[:index]))
        elif (key := match[1].capitalize()) in _KEYS:
            in_fields = True
            yield index + 1, key, _unfolded(match[2], lines[index + 1 :]) if key == "Subject" else match[2]
        elif in_fields and (suggestion := _suggest(key)):
            raise BadHeader(
                index + 1, f'unknown header "{match[1]}:"; {suggestion} (if it is prose, start it with ">")'
            )


def mail_subject(mail: str) -> str:
    lines = mail.partition("\n\n")[0].split("\n")
    at = next((at for at, line in enumerate(lines) if line.lower().startswith("subject:")), None)
    return "" if at is None else _unfolded(lines[at].partition(":")[2].strip(), lines[at + 1 :])


def without_requirement(preamble: str, name: str) -> str:
    lines = preamble.split("\n")
    for number, key, value in reversed(list(fields(lines))):
        if key == "Requires" and name in (names := _patch_names(value)):
            rest = ", ".join(other for other in names if other != name)
            lines[number - 1 : number] = [f"Requires: {rest}"] if rest else []
    return "\n".join(lines)


def compute_capability(text: str) -> str:
    """`sm120`, `SM_120` and `12.0` are all sm120."""
    match = re.fullmatch(r"(?:sm_?)?(\d{1,2})\.?(\d[af]?)", text.strip().lower())
    if not match:
        raise ValueError(f'"{text}" is not a compute capability such as sm120')
    return f"sm{match[1]}{match[2]}"


def _suggest(key: str) -> str | None:
    shuffled = [known for known in _KEYS if sorted(known.lower()) == sorted(key.lower())]
    return did_you_mean(key, shuffled, cutoff=0) or did_you_mean(key, _KEYS, cutoff=0.75)


def _unfolded(subject: str, following: list[str]) -> str:
    """A mail's subject: folded over lines, MIME-encoded and tagged."""
    for line in following:
        if not (line.startswith((" ", "\t")) and line.strip()):
            break
        subject += " " + line.strip()
    if "=?" in subject:
        from email.policy import default

        subject = str(default.header_factory("subject", subject))
    return re.sub(r"^\[[^]]*PATCH[^]]*\]\s*", "", subject)


def _with_field(header: Header, key: str, value: str) -> Header:
    match key:
        case "Subject":
            return replace(header, subject=value)
        case "Kind":
            if value.lower() not in KINDS:
                raise ValueError(f'"Kind: {value}" is not one of {", ".join(KINDS)}')
            return replace(header, kind=value.lower())
        case "Requires":
            return replace(header, requires=(*header.requires, *_patch_names(value)))
        case "Gpu":
            return replace(header, gpu=(*header.gpu, *map(compute_capability, _words(value))))
        case "Env":
            return replace(header, env={**header.env, **_assignments(value)})
        case "Pinned":
            if value.lower() not in _TRUTH:
                raise ValueError(f'"Pinned: {value}" is neither yes nor no')
            return replace(header, pinned=_TRUTH[value.lower()])
        case "Check":
            return replace(header, check=value)
        case _:
            return replace(header, upstream=value)


def _words(value: str) -> list[str]:
    return re.findall(r"[^,\s]+", value)


def _patch_names(value: str) -> list[str]:
    return [word.removesuffix(".patch") for word in _words(value)]


def _assignments(value: str) -> dict[str, str]:
    """One value is taken as it stands, which keeps JSON whole. Several, or a quoted one, are split as a shell would."""
    as_shell = re.search(r"""^\w+=["']|\s[A-Z_][A-Z0-9_]*=""", value)
    matches = [_ASSIGNMENT.fullmatch(word) for word in (shlex.split(value) if as_shell else [value])]
    if not all(matches):
        raise ValueError(f'"Env: {value}" is not NAME=VALUE')
    return {match[1]: match[2] for match in matches if match}
