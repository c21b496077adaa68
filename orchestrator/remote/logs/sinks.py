"""Where a worker's prompts and keys end up. Only counts, sizes and dates leave the host; pickles are never opened."""

from __future__ import annotations

import contextlib
import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.remote.files import read_text
from orchestrator.remote.logs.marker import Marker, send_marker
from orchestrator.remote.logs.sources import file_lines, logging_container, output_lines
from orchestrator.remote.own_requests import OWN_RID
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import Server
from orchestrator.remote.process.table import open_files
from orchestrator.remote.process.vitals import watched

_STAMP = r"^\[[^\]]*\] "
_REQUEST = r'(Receive OpenAI|Receive|Finish): obj=|\{"timestamp": "[^"]*", "event": "request\.'
_KINDS = {
    "request log": re.compile(
        rf"""{_STAMP}(?:{_REQUEST})(?:(?<=OpenAI: obj=)|received\.openai|.*?(?:[ (](?:text|input_ids)=['"\[]"""
        r"""|"(?:text|input_ids)": ["\[]))"""
    ),
    "watchdog dump": re.compile(r"Req\(rid=[^,]*, input_ids="),
    "grammar error": re.compile(r"Hit invalid \w+: key_string="),
}
_OWN = re.compile(rf"""(rid=|['"]rid['"]: )['"]?({OWN_RID}|HEALTH_CHECK)""")
_CONFIG = re.compile(_STAMP + r"Config logging: obj=")
_STARTUP = re.compile(_STAMP + r"server_args=")
_ADMIN = (
    r'"(?:POST|PUT|GET) (/(?:slow_down|set_internal_state|pd_role_switch|start_profile|stop_profile|set_trace_level'
    r"|(?:pause|continue)_generation|(?:release|resume)_memory_occupation|update_weights_from_\w+|plugin_weight_update"
    r'|(?:un)?load_lora_adapter\w*|(?:start|stop)_expert_distribution_record))\S* HTTP/[\d.]+" 200'
)
"""A line of the access log, for a call whose effect lasts."""
_ADMIN_CALL = re.compile(rf"{_STAMP}(?:INFO: +\S+ - )?{_ADMIN}")
_UNDOES = {"stop_": "start_", "continue_": "pause_", "resume_": "release_"}
_WORTH_READING = rf"{_ADMIN}|{_REQUEST}|Config logging: obj=|server_args=|Req\(rid=|Hit invalid |--(admin-)?api"
_FOLDERS = (
    "dump_requests_folder",
    "crash_dump_folder",
    "export_metrics_to_file_dir",
    "debug_tensor_dump_output_folder",
)
_FILES = re.compile(r"\.(pkl|pt)$|^core\.cuda\.|^sglang-request-metrics-.*\.log")


@dataclass
class Residue:
    place: str
    kind: str
    count: int
    bytes: int
    oldest: float
    newest: float


@dataclass
class Sinks:
    marker: Marker | None = None
    marker_problem: str | None = None
    runtime: dict[str, str] = field(default_factory=dict)
    """What /configure_logging has set since this process started."""
    saw_startup: bool = False
    """Whether the log reaches back to the start, so that `runtime` is complete."""
    residue: list[Residue] = field(default_factory=list)
    keys_in: list[str] = field(default_factory=list)
    harm: str | None = None
    """What became of the worker, if it did not survive the marker."""
    admin_calls: dict[str, int] = field(default_factory=dict)
    """Since this process started, by path."""


def log_files(server: Server) -> list[str]:
    """What the unit's processes are writing to: a redirect, tee, --log-requests-target, a custom handler."""
    found = set() if server.has_unit else set(filter(None, [server.output_file]))
    for pid in server.unit_pids:
        for descriptor, target in open_files(pid):
            with contextlib.suppress(FileNotFoundError):
                mode = int(read_text(f"/proc/{pid}/fdinfo/{descriptor}").partition("flags:")[2].split()[0], 8)
                if mode & os.O_ACCMODE == os.O_WRONLY and os.path.isfile(server.on_host(target)):
                    found.add(server.on_host(target))
    # The metrics export holds prompts too, but it is a sink of its own and no sign of request logging.
    return sorted(path for path in found if not _FILES.search(os.path.basename(path)))


class _Scan:
    def __init__(self, keys: list[str]) -> None:
        self.sinks, self.keys = Sinks(), keys
        self.folders: set[str] = set()
        self.targets: set[str] = set()

    def add(self, place: str, kind: str, size: int, when: float) -> None:
        known = next((each for each in self.sinks.residue if (each.place, each.kind) == (place, kind)), None)
        if known is None:
            self.sinks.residue.append(Residue(place, kind, 1, size, when, when))
        else:
            known.count, known.bytes = known.count + 1, known.bytes + size
            known.oldest, known.newest = min(known.oldest, when), max(known.newest, when)

    def line(self, place: str, text: str, when: float, current: bool) -> None:
        if place not in self.sinks.keys_in and any(key in text for key in self.keys):
            self.sinks.keys_in.append(place)
        if _CONFIG.match(text) or _STARTUP.match(text):
            fields = re.findall(r"""(\w+)['"]?(?:=|: )(?:'([^']*)'|(True|False|\d+|\[[^\]]*\]))""", text)
            values = {name: quoted or plain for name, quoted, plain in fields}
            self.folders.update(filter(None, (values.get(name) for name in _FOLDERS)))
            self.targets.update(re.findall("'([^']+)'", values.get("log_requests_target", "")))
            if current and _CONFIG.match(text):
                self.sinks.runtime.update(values)
            elif current:
                self.sinks.saw_startup = True
        elif call := _ADMIN_CALL.match(text):
            if current:
                self.admin_call(call[1])
        elif not _OWN.search(text):
            kind = next((kind for kind, pattern in _KINDS.items() if pattern.search(text)), None)
            if kind:
                self.add(place, kind, len(text.encode()), when)

    def admin_call(self, path: str) -> None:
        calls, verb = self.sinks.admin_calls, path[1:].partition("_")[0] + "_"
        if verb in _UNDOES:
            calls.pop(path.replace(verb, _UNDOES[verb]), None)
        else:
            calls[path] = calls.get(path, 0) + 1

    def file(self, path: str, started: float) -> None:
        worth, modified = re.compile(_WORTH_READING), os.path.getmtime(path)
        for text in filter(worth.search, file_lines(path)):
            try:
                when = time.mktime(time.strptime(text[1:20], "%Y-%m-%d %H:%M:%S"))
            except ValueError:
                when = modified
            self.line(path, text, when, when >= int(started))


def inspect(unit: str, invocation: str, server: Server, effective: dict[str, Any]) -> Sinks:
    scan, files = _Scan(server.keys), log_files(server)
    for line in output_lines(unit, server, None, _WORTH_READING):
        is_current = line.time >= server.started - 1 if line.invocation is None else line.invocation == invocation
        scan.line(line.place, line.text, line.time, is_current)
    for path in files:
        scan.file(path, server.started)
    scan.targets.update(effective.get("log_requests_target") or [])
    for target in scan.targets - {"stdout"}:
        for log in Path(server.on_host(target)).glob("*.log*"):
            if str(log) not in files:
                scan.file(str(log), server.started)
    scan.folders.update(filter(None, (effective.get(name) for name in _FOLDERS)))
    for folder in sorted(scan.folders):
        # Two levels are all that SGLang makes, and the folder might be /.
        for dump in (found for pattern in ("*", "*/*") for found in Path(server.on_host(folder)).glob(pattern)):
            if _FILES.search(dump.name) and dump.is_file():
                scan.add(folder, "dump file", dump.stat().st_size, dump.stat().st_mtime)
    if server.rank:  # it takes no request
        return scan.sinks
    worker = watched(server)
    if worker.has_died():
        raise Problem("the worker stopped before the test request for logged prompts was sent")
    if not (server.has_unit or files or logging_container(server)):
        scan.sinks.marker_problem = "it has no unit, and its output goes to no file that could be read"
        return scan.sinks
    try:
        scan.sinks.marker = send_marker(unit, server, worker, effective, files)
    except Problem as problem:
        scan.sinks.marker_problem = str(problem)
    scan.sinks.harm = worker.harm()
    return scan.sinks
