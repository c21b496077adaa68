"""Values and lists as a finding shows them."""

from collections.abc import Sequence

from orchestrator.remote.masking import MASKED


def plain(value: str | None) -> str | None:
    """A secret's digest is for comparing, and never for showing."""
    return None if value is None else MASKED.sub("<secret>", value)


def quoted(value: str | None) -> str:
    if value is None:
        return "unset"
    text = MASKED.sub("<secret>", value)
    return f'"{text}"' if len(text) <= 120 else f'"{text[:80]}...{text[-30:]}"'


def some(items: Sequence[str], most: int = 4) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
