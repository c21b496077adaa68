"""Whether a server logs requests now, and where."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote.logs.events import Damaged, parse_event
from orchestrator.remote.logs.sinks import log_files
from orchestrator.remote.logs.sources import output_lines
from orchestrator.remote.process.server import Server

_SWITCH = r"^\[[^\]]*\] (Config logging: obj=.*)"
_DESTS = {f"--{dest}": dest.replace("-", "_") for dest in ("log-requests", "log-requests-level", "log-requests-target")}


@dataclass
class Logging:
    on: bool
    level: int


def current(unit: str, server: Server) -> Logging:
    """/server_info keeps the launch values, so the calls to /configure_logging are read from the log."""
    flags = server.flags(_DESTS)
    level = "".join(flags["log_requests_level"].values) if "log_requests_level" in flags else ""
    state = Logging("log_requests" in flags, int(level) if level.isdigit() else 2)
    entries = output_lines(unit, server, server.started, _SWITCH)
    lines = [entry.text for entry in sorted(entries, key=lambda entry: entry.time) if entry.time >= server.started]
    for path in log_files(server):
        with contextlib.suppress(FileNotFoundError), open(path, encoding="utf-8", errors="replace") as file:
            lines += _since_start(file)
    for switch in filter(None, (re.match(_SWITCH, line) for line in lines)):
        with contextlib.suppress(Damaged):
            asked = parse_event(switch[1]).obj
            state.on = state.on if asked.get("log_requests") is None else asked["log_requests"] is True
            state.level = state.level if asked.get("log_requests_level") is None else int(asked["log_requests_level"])
    return state


def _since_start(lines: Iterable[str]) -> list[str]:
    switches: list[str] = []
    for line in lines:
        if "] server_args=" in line[:80]:
            switches = []
        elif "] Config logging: " in line[:80]:
            switches.append(line)
    return switches


def files(server: Server | None, declared_folders: list[str]) -> list[Path]:
    """Its log folders, and what its output is redirected to. Oldest first, with the rotated files."""
    names, written = [folder for folder in declared_folders if folder != "stdout"], []
    if server:
        target = server.flags(_DESTS).get("log_requests_target")
        names += [name for name in (target.values if target else ()) if name.lower() != "stdout"]
        written = [Path(path) for path in log_files(server)]
    folders = [Path(server.on_host(name) if server else name) for name in names]
    # Listing, unlike globbing, does not take a folder that we may not read for an empty one.
    found = {path for folder in folders if folder.is_dir() for path in folder.iterdir() if ".log" in path.name}
    found |= {path for live in written for path in live.parent.iterdir() if path.name.startswith(live.name)}
    by_inode = {(path.stat().st_dev, path.stat().st_ino): path for path in found if path.is_file()}
    return sorted(by_inode.values(), key=lambda path: path.stat().st_mtime)
