"""Times and durations as journalctl takes them, for logs that are not in a journal too."""

from __future__ import annotations

import contextlib
import re
import shutil
import subprocess
import time
from datetime import date, datetime, timedelta

from orchestrator.remote.problems import Problem

_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec second seconds",
        60: "m min minute minutes",
        3600: "h hr hour hours",
        86400: "d day days",
        604800: "w week weeks",
        2629800: "M month months",
        31557600: "y year years",
    }.items()
    for name in names.split()
}
_TERM = r"(\d+(?:\.\d+)?)\s*([A-Za-z]+|$)\s*"
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}


def duration(text: str) -> float | None:
    """Seconds in a span such as 90, 10m or 1h 30min."""
    terms = re.findall(_TERM, text)
    if not terms or re.sub(_TERM, "", text).strip() or any(unit and unit not in _UNITS for _, unit in terms):
        return None
    return sum(float(number) * _UNITS.get(unit, 1) for number, unit in terms)


def moment(text: str) -> float:
    """In this machine's time zone, unless the text names another."""
    text = text.strip()
    if text == "now":
        return time.time()
    if text in _DAYS:
        return time.mktime((date.today() + timedelta(_DAYS[text])).timetuple())
    if re.fullmatch(r"@\d{1,11}(\.\d+)?", text):
        return float(text[1:])
    for pattern, sign in (("-(.*)", -1), ("(.*) ago", -1), (r"\+(.*)", 1), ("(.*) left", 1)):
        if (relative := re.fullmatch(pattern, text)) and (span := duration(relative[1])) is not None:
            return max(time.time() + sign * span, 0)
    dated = f"{date.today()} {text}" if re.match(r"\d\d:", text) else text
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromisoformat(re.sub(r"(?<=:\d\d)(Z| UTC)$", "+00:00", dated)).timestamp()
    return _ask_systemd(text)


def _ask_systemd(text: str) -> float:
    """Weekdays, zone names and the other rare forms."""
    if shutil.which("systemd-analyze") and "\0" not in text:
        argv = ["systemd-analyze", "timestamp", "--", text]
        said = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True).stdout
        if seconds := re.search(rb"UNIX seconds: @([\d.]+)", said):
            return float(seconds[1])
    raise Problem(f'"{text}" is not a time')
