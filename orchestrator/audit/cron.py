"""The crontab entry for a nightly audit."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import BadInput, CannotTell
from orchestrator.remote.files import read_text
from orchestrator.remote.process.table import pids

_CARRIED = ("HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "ANSIBLE_CONFIG", "ANSIBLE_VAULT_PASSWORD_FILE")
_RANGES = {"minute": (0, 59), "hour": (0, 23), "day": (1, 31), "month": (1, 12), "weekday": (0, 7)}
_NAMES = {"month": "jan feb mar apr may jun jul aug sep oct nov dec", "weekday": "sun mon tue wed thu fri sat"}
_MOST_BYTES = 990  # cron refuses a longer command
_DAEMONS = {"cron", "crond", "fcron"}
_SYSTEMD_CRON = Path("/lib/systemd/system-generators/systemd-crontab-generator")  # it makes timers, and has no daemon


@dataclass(frozen=True)
class CronEntry:
    line: str
    tag: str
    """Ends the line, and is the same for every entry that audits this inventory."""


def entry(workspace: Path, inventory: Path, schedule: str, arguments: Sequence[str]) -> CronEntry:
    _check_schedule(schedule)
    programs = filter(None, map(shutil.which, ("ssh", "git")))
    path = ":".join(dict.fromkeys([*map(os.path.dirname, programs), "/usr/bin", "/bin"]))
    env = [f"PATH={path}", "LC_ALL=C.UTF-8", *(f"{name}={os.environ[name]}" for name in _CARRIED if name in os.environ)]
    source = inventory.relative_to(workspace) if inventory.is_relative_to(workspace) else inventory
    audit = [sys.executable, "-P", "-m", "orchestrator", "audit", "-i", str(source), "--quiet", *arguments]
    command = f"cd {shlex.quote(str(workspace))} && {shlex.join(['env', *env, *audit])}"
    if "\n" in command or "\\%" in command:
        raise BadInput("a crontab line cannot hold a newline, or a backslash before a percent sign")
    if len(command.encode()) > _MOST_BYTES:
        raise BadInput(f"the command is longer than the {_MOST_BYTES} bytes that cron takes", "use shorter paths")
    tag = f"# dsv4ops-audit-{hashlib.sha256(bytes(inventory)).hexdigest()[:8]}"
    escaped = command.replace("%", "\\%")  # cron turns a bare % into a newline
    return CronEntry(f"{' '.join(schedule.split())} {escaped} {tag}", tag)


def _check_schedule(schedule: str) -> None:
    fields = schedule.lower().split()
    if fields in (["@hourly"], ["@daily"], ["@midnight"], ["@weekly"], ["@monthly"]):
        return
    if len(fields) != len(_RANGES):
        raise BadInput(
            f'--schedule "{schedule}" is not five fields', 'write minute, hour, day, month, weekday: "17 3 * * *"'
        )
    for text, (name, (low, high)) in zip(fields, _RANGES.items(), strict=True):
        allowed = {
            *_NAMES.get(name, "").split(),
            *(f"{number:0{width}}" for number in range(low, high + 1) for width in (1, 2)),
        }
        for part in text.split(","):
            match = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/[1-9]\d*)?", part)
            if not match or not set(filter(None, match.groups())) <= allowed:
                raise BadInput(f'--schedule: "{text}" is no {name}', f"use {low} to {high}, a range, a list, or *")


def _crontab(*arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
    if not shutil.which("crontab"):
        raise CannotTell("crontab is not installed", "install cron, or give the printed line to your own scheduler")
    env = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(
        ["crontab", *arguments], input=text, capture_output=True, text=True, errors="surrogateescape", env=env
    )


def install(new: CronEntry, remove: bool = False) -> bool:
    """Put the entry in place of its earlier form, and say whether the crontab changed."""
    listed = _crontab("-l")
    if listed.returncode and "no crontab" not in listed.stderr:
        raise CannotTell(f"crontab -l failed: {listed.stderr.strip()}")
    before = listed.stdout.split("\n")[:-1] if listed.stdout.endswith("\n") else listed.stdout.splitlines()
    after = [line for line in before if not line.endswith(new.tag)]
    if not remove:
        # In the same place: a MAILTO= line applies to the entries below it.
        after.insert(next((at for at, line in enumerate(before) if line.endswith(new.tag)), len(after)), new.line)
    if after != before and (written := _crontab("-", text="".join(f"{line}\n" for line in after))).returncode:
        raise CannotTell(f"crontab refused the entry: {written.stderr.strip()}")
    return after != before


def has_no_daemon() -> bool:
    """A container often has crontab, and nothing that would run its entries. False where that cannot be told."""
    sees_every_process = Path("/proc/1/comm").exists()
    if not sees_every_process or _SYSTEMD_CRON.exists():
        return False
    for pid in pids():
        with suppress(OSError):
            if read_text(f"/proc/{pid}/comm").strip() in _DAEMONS:
                return False
    return True
