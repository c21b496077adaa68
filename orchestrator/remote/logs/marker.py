"""One test request with a text of its own, to see whether prompts are logged."""

from __future__ import annotations

import os
import secrets
import time
from dataclasses import dataclass
from typing import Any

from orchestrator.remote.logs.sources import file_lines, output_lines
from orchestrator.remote.own_requests import FAKE_BOOTSTRAP_HOST, OWN_RID
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import Server
from orchestrator.remote.process.vitals import WatchedWorker
from orchestrator.remote.systemd import journal


@dataclass
class Marker:
    """Where a request that we sent turned up."""

    logged_in: list[str]
    text_in: list[str]


def send_marker(
    unit: str, server: Server, worker: WatchedWorker, effective: dict[str, Any], files: list[str]
) -> Marker:
    rid, text, control = (prefix + secrets.token_hex(8) for prefix in (OWN_RID, "marker", "control"))
    sizes, since = {path: os.path.getsize(path) for path in files}, int(time.time()) - 1
    body = {
        "rid": rid,
        # The log gets the text and the engine gets the one id. A longer prompt could be split: see limits.solo_limits.
        "text": text,
        "input_ids": [0],
        "sampling_params": {"max_new_tokens": 1},
        "bootstrap_host": FAKE_BOOTSTRAP_HOST,
        "bootstrap_room": secrets.randbits(62),
    }
    reply = worker.post(f"/generate?{control}", body, 60)
    if not reply.ok:
        raise Problem(f"the test request that checks for logged prompts failed: {reply.problem}")
    # The access log's line proves that we read where the server writes, and that journald dropped nothing.
    has_access_log = (effective.get("log_level_http") or effective.get("log_level") or "").lower() in ("info", "debug")
    has_access_log &= not effective.get("uvicorn_access_log_exclude_prefixes")

    def look() -> tuple[Marker, bool]:
        logged: dict[str, list[str]] = {}
        for line in output_lines(unit, server, since):
            logged.setdefault(line.place, []).append(line.text)
        places = {place: "\n".join(texts) for place, texts in logged.items()}
        places.update({path: "".join(file_lines(path, size)) for path, size in sizes.items()})
        found = Marker(*([place for place, log in places.items() if word in log] for word in (rid, text)))
        return found, any(control in log for log in places.values())

    # That line comes last, and is usually there already, which spares the host's disk a sync of the journal.
    if has_access_log and not files:
        found, is_complete = look()
        if is_complete:
            return found
    for pause in (0.0, 0.3, 1.0, 2.0):
        time.sleep(pause)
        journal.sync()
        found, is_complete = look()
        if found.logged_in or is_complete or not has_access_log:
            return found
    raise Problem("the server's output reached neither the journal nor a file that it has open (a rate limit?)")
