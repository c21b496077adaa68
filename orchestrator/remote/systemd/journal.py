"""Reading a unit's journal."""

from __future__ import annotations

import grp
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.remote.problems import Problem


@dataclass
class JournalEntry:
    time: float
    invocation: str
    text: str
    cursor: str = ""


def require_access() -> None:
    """Without access, journalctl shows an empty journal and succeeds."""
    if os.geteuid():
        allowed = {group.gr_gid for group in grp.getgrall() if group.gr_name in ("systemd-journal", "adm", "wheel")}
        if not allowed & {os.getegid(), *os.getgroups()}:
            raise Problem("this user may not read the journal: use sudo, or join the group systemd-journal")


def sync() -> None:
    """Return once all that has been logged so far can be read."""
    subprocess.run(["journalctl", "--sync"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30)


def entries(unit: str, *options: str) -> Iterator[JournalEntry]:
    """journald cuts a line at 48 KB, so a long line's later pieces come as entries of their own."""
    require_access()
    # Without --all, a message above 4 KB comes back as null.
    command = ["journalctl", "--quiet", "--all", "--output=json", "--output-fields=MESSAGE,_SYSTEMD_INVOCATION_ID"]
    with tempfile.TemporaryFile() as errors:
        argv = [*command, f"--unit={unit}.service", *options]
        with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as process:
            for line in process.stdout or ():
                entry = json.loads(line)
                message = entry.get("MESSAGE") or ""
                text = message if isinstance(message, str) else bytes(message).decode(errors="replace")
                yield JournalEntry(
                    int(entry["__REALTIME_TIMESTAMP"]) / 1e6,
                    entry.get("_SYSTEMD_INVOCATION_ID", ""),
                    text,
                    entry["__CURSOR"],
                )
        errors.seek(0)
        complaint = errors.read().decode(errors="replace").strip()
        # --grep exits 1, silently, when nothing matches.
        if process.returncode and complaint:
            raise Problem(f"journalctl: {complaint[:200]}")
