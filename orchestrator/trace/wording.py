"""Times and users' text, as a report shows them."""

import unicodedata
from datetime import datetime

_SPACING = str.maketrans({"\n": "\\n", "\t": "\\t", "\r": "\\r", "\u2028": "\\u2028", "\u2029": "\\u2029"})


def clock(when: float | None) -> str:
    return f"{datetime.fromtimestamp(when).astimezone():%Y-%m-%d %H:%M:%S %Z}" if when else "(no time)"


def iso(when: float | None) -> str | None:
    return datetime.fromtimestamp(when).astimezone().isoformat(timespec="seconds") if when else None


def span(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def excerpt(text: str, width: int | None) -> str:
    """On one line, so that a user's text cannot pass for a line of the report. None leaves it whole."""
    if width is None or len(text) <= width:
        text = text.translate(_SPACING)
        if width is None or len(text) <= width:
            return text
    start, end = text[:width].translate(_SPACING), text[-width:].translate(_SPACING)
    return f"{start[: width - width // 3 - 3]}...{end[-(width // 3) :]}"


def padded(text: str, width: int) -> str:
    """CJK characters take two columns."""
    columns = sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
    return text + " " * (width - columns)
