"""Answer calls from the controller."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import json
import os
import pickle
import signal
import sys
import traceback
import zlib
from collections.abc import Callable
from typing import Any

from orchestrator.remote.problems import Problem, explain

REPLY = "dsv4ops-reply:"
SILENCE_LIMIT = 90
"""Seconds without a call or a heartbeat after which this process ends, and so lets go of what it holds."""


def _give_up(*_: Any) -> None:
    # Closing the SSH channel does not end a command, so it ends itself, with its children.
    os.killpg(0, signal.SIGKILL)


def main(line: bytes) -> None:
    """Serve this line and each later one. Exits 1 if the last call failed, which is how Ansible tells."""
    with contextlib.suppress(PermissionError):  # already a session leader
        os.setpgid(0, 0)
    signal.signal(signal.SIGALRM, _give_up)
    os.umask(0o022)
    reply: dict[str, Any] = {}
    while line:
        if line.strip():  # an empty line is a heartbeat
            reply = _answer(*pickle.loads(zlib.decompress(base64.b64decode(line))))
            print("\n" + REPLY + json.dumps(reply, default=dataclasses.asdict), flush=True)
        signal.alarm(SILENCE_LIMIT)
        line = sys.stdin.buffer.readline()
    os._exit("problem" in reply)  # every reply was flushed, and tidying up Python's objects only costs the host time


def _answer(function: Callable[..., Any], arguments: Any, options: Any, timeout: float) -> dict[str, Any]:
    signal.alarm(int(timeout) + 5)
    try:
        return {"result": function(*arguments, **options)}
    except (Problem, OSError) as error:
        return {"problem": explain(error)}
    except Exception as error:
        # Its message could quote a prompt or a key.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return {"problem": f"unexpected {type(error).__name__} in {frame.filename}:{frame.lineno}"}
