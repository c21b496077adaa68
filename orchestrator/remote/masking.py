"""Secrets stay on the host. In their place goes a salted digest, which is enough to tell that one differs."""

from __future__ import annotations

import hashlib
import hmac
import re
from collections.abc import Iterable

MASKED = re.compile(r"<secret:[0-9a-f]{12}>")
PLACEHOLDER = "<secret>"
"""What `adopt` declares for a secret. It matches any secret in an audit, and stops a rollout."""
_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEYS?|TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|AUTH(ORIZATION)?|COOKIE|DSN|WEBHOOK)(_|$)"
    r"|PASSWORD|STORAGE_BACKEND_EXTRA_CONFIG$|LINKER_CONFIG$|OTLP_HEADERS$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]+@|\b(hf_|sk-|ghp_|xox[abp]-)[\w-]{8,}|Bearer\s|PRIVATE KEY|(password|secret|token|api_?key)\"?\s*[=:]"
    r"|^(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+=]{24,}$",
    re.IGNORECASE,
)
# SGLANG_PER_TOKEN_QUANT=1 is a setting, not a credential.
_PLAIN_SETTING = re.compile(r"|\d{1,5}(\.\d+)?|true|false|yes|no|on|off|none", re.IGNORECASE)


def is_secret(name: str, value: str) -> bool:
    if _SECRET_VALUE.search(value) and name not in ("revision", "model_checksum"):
        return True
    return bool(_SECRET_NAME.search(name)) and not _PLAIN_SETTING.fullmatch(value)


def mask(name: str, value: str, salt: str) -> str:
    if MASKED.fullmatch(value) or value == PLACEHOLDER or not (is_secret(name, value) or name.endswith("api_key")):
        return value
    digest = hmac.new(salt.encode(), value.encode(errors="surrogateescape"), hashlib.sha256).hexdigest()
    return f"<secret:{digest[:12]}>"


def stands_for(declared: str | None, found: str | None) -> bool:
    return declared == PLACEHOLDER and bool(found and MASKED.fullmatch(found))


def scrub(text: str, secrets: Iterable[str | None]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "<secret>")
    return text
