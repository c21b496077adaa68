"""Answer one call from the controller."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import pickle
import select
import signal
import sys
import traceback
from typing import Any

from .units import Problem

REPLY = "dsv4ops-reply:"
SILENCE_LIMIT = 90
"""Seconds without a heartbeat after which a lingering call ends, and so lets go of what it holds."""


def _give_up(*_: Any) -> None:
    # Closing the SSH channel does not end a command, so it ends itself, with its children.
    os.killpg(0, signal.SIGKILL)


def main(request: bytes) -> None:
    function, arguments, options, timeout, linger = pickle.loads(request)
    with contextlib.suppress(PermissionError):  # already a session leader
        os.setpgid(0, 0)
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(int(timeout) + 5)
    os.umask(0o022)
    reply: dict[str, Any]
    try:
        reply = {"result": function(*arguments, **options)}
    except (Problem, OSError) as error:
        reply = {"problem": str(error)}
    except Exception as error:
        # Its message could quote a prompt or a key.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        reply = {"problem": f"unexpected {type(error).__name__} in {frame.filename}:{frame.lineno}"}
    print("\n" + REPLY + json.dumps(reply, default=dataclasses.asdict), flush=True)
    signal.alarm(0)
    while linger and select.select([0], [], [], SILENCE_LIMIT)[0] and os.read(0, 4096):
        pass
    sys.exit("problem" in reply)
