"""Values as a finding shows them."""

from orchestrator.remote.masking import MASKED


def plain(value: str | None) -> str | None:
    """A secret's digest is for comparing, and never for showing."""
    return None if value is None else MASKED.sub("<secret>", value)


def quoted(value: str | None) -> str:
    if value is None:
        return "unset"
    text = MASKED.sub("<secret>", value)
    return f'"{text}"' if len(text) <= 120 else f'"{text[:80]}...{text[-30:]}"'
