"""Secrets stay on the host. In their place goes a salted digest, which is enough to tell that one differs."""

from __future__ import annotations

import hashlib
import hmac
import json
import re
from collections.abc import Iterable, Mapping

MASKED = re.compile(r"<secret:[0-9a-f]{12}>")
PLACEHOLDER = "<secret>"
"""What `adopt` declares for a secret. It matches any secret in an audit, and stops a rollout."""

_SECRET_WORD = (
    r"(API|ACCESS|SECRET|ACCOUNT|PRIVATE)KEY|KEYS?|(ACCESS|AUTH)?TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)?|CREDENTIALS?"
    r"|AUTH(ORIZATION)?|COOKIE|DSN|WEBHOOK"
)
# These mean a secret only at the end of a name: PGPASSFILE is a path, and PWD a folder.
_SECRET_ENDING = r"((?<!BY)(?<!COM)PASS|PASSWORD|PASSWD|_PWD|(^|_)SIG(NATURE)?)$"
_HINTS_AT_A_SECRET = re.compile(
    rf"(^|_)({_SECRET_WORD})(_|$)|{_SECRET_ENDING}"
    r"|PASSWORD|STORAGE_BACKEND_EXTRA_CONFIG$|LINKER_CONFIG$|OTLP_HEADERS$",
    re.IGNORECASE,
)
_NAMES_A_SECRET = re.compile(rf"(^|_)({_SECRET_WORD})$|{_SECRET_ENDING}", re.IGNORECASE)
_NAMES_A_PASSWORD = re.compile(r"PASS(WORD|WD|PHRASE)$", re.IGNORECASE)

_CREDENTIAL = re.compile(r"://[^/\s]+@|Bearer\s|PRIVATE KEY", re.IGNORECASE)
_TOKEN = re.compile(r"\b(?:hf_|sk-|ghp_|xox[abp]-)[\w-]{8,}", re.IGNORECASE)
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{20}")
_MAY_BE_SECRET = re.compile(
    r"(password|secret|token|api_?key)\"?\s*[=:]|^(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+=]{24,}$", re.IGNORECASE
)
# NAME=value, "name": value, Name: value and --name value. A bare colon separates folders in a search path.
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?:([\w-]+)(?:\s*=|["']\s*:|:\s)|--([\w-]+)\s(?!\s*-))(?=\s*["']?([^\s"'&,;}]*))"""
)
_PATH = re.compile(r"(?<![\w/])\.{0,2}/(?!/)[\w./+@-]*")
# SGLANG_PER_TOKEN_QUANT=1 is a setting, not a credential.
_PLAIN_SETTING = re.compile(r"|\d{1,5}(\.\d+)?|true|false|yes|no|on|off|none|null", re.IGNORECASE)
_REFERENCE = re.compile(r"\$\{?[A-Z_][A-Z0-9_]*\}?")
_SHORTEST_TELLING_LINE = 8


def is_secret(name: str, value: str) -> bool:
    """Whether it may be one. Hiding a harmless value from a report costs little."""
    if name in ("revision", "model_checksum"):
        return False
    if is_credential("", value) or _MAY_BE_SECRET.search(value):
        return True
    return bool(_HINTS_AT_A_SECRET.search(name)) and not _PLAIN_SETTING.fullmatch(value)


def is_credential(name: str, value: str) -> bool:
    """Whether it plainly is or holds a secret. This decides how a worker is launched, where a guess costs a restart."""
    if _CREDENTIAL.search(value) or _holds_a_token(value) or _is_named_a_secret(name, value):
        return True
    return any(_is_named_a_secret(key or option, given) for key, option, given in _ASSIGNMENT.findall(value))


def _holds_a_token(value: str) -> bool:
    """/data/hf_checkpoints is a folder."""
    if _TOKEN.search(_PATH.sub("", value)):
        return True
    return any(_RANDOM_RUN.search(token) for token in _TOKEN.findall(value))


def _is_named_a_secret(name: str, value: str) -> bool:
    name = name.replace("-", "_")
    if not _NAMES_A_SECRET.search(name) or _REFERENCE.fullmatch(value):
        return False
    if _NAMES_A_PASSWORD.search(name):
        return value not in ("", "null")
    return not (_PLAIN_SETTING.fullmatch(value) or _PATH.fullmatch(value))


def mask(name: str, value: str, salt: str) -> str:
    return digest(value, salt) if _must_be_hidden(name, value) else value


def masked_env(env: Mapping[str, str], salt: str) -> dict[str, str]:
    return {name: mask(name, value, salt) for name, value in env.items()}


def masked_values(flag: str, values: Iterable[str], salt: str) -> list[str]:
    """`flag` is its name or its dest."""
    return [mask(flag.lstrip("-").replace("-", "_"), value, salt) for value in values]


def masked_words(words: Iterable[str], salt: str) -> list[str]:
    """Of a command."""
    return [mask("", word, salt) for word in words]


def mask_directive(key: str, value: str, salt: str) -> str:
    # A command line can hold a key anywhere.
    return digest(value, salt) if key.startswith(("Exec", "SetCredential")) else mask(key, value, salt)


def _must_be_hidden(name: str, value: str) -> bool:
    if MASKED.fullmatch(value) or value == PLACEHOLDER:
        return False
    return is_secret(name, value) or name.endswith(("api_key", "_password"))


def digest(value: str, salt: str) -> str:
    salted = hmac.new(salt.encode(), value.encode(errors="surrogateescape"), hashlib.sha256).hexdigest()
    return f"<secret:{salted[:12]}>"


def stands_for(declared: str | None, found: str | None) -> bool:
    return declared == PLACEHOLDER and bool(found and MASKED.fullmatch(found))


def scrub(text: str, secrets: Iterable[str | None]) -> str:
    """Call it before the text is cut or reflowed: part of a secret is not recognised."""
    forms = {form for secret in filter(None, secrets) for form in _written_forms(secret)}
    return hide(text, map(re.escape, forms))


def hide(text: str, patterns: Iterable[str]) -> str:
    """All at once: secrets can overlap, and replacing one first would leave a part of the other to be seen."""
    pieces: list[str] = []
    hidden_until = 0
    for start, end in sorted(match.span() for pattern in patterns for match in re.finditer(pattern, text)):
        if start > hidden_until or not pieces:
            pieces += [text[hidden_until:start], PLACEHOLDER]
        hidden_until = max(hidden_until, end)
    return "".join([*pieces, text[hidden_until:]])


def _written_forms(secret: str) -> list[str]:
    """As it is, as Python and JSON quote it, and line by line as a journal keeps it."""
    lines = [line for line in secret.splitlines() if len(line) >= _SHORTEST_TELLING_LINE]
    return [secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], *lines]
