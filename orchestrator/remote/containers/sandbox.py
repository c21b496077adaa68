"""Calling a function of this package as a container sees things, with the container's own Python.

The package travels on stdin, as it came to this host, so nothing is installed. The engine confines the call as it does
the server, which would not be so if this process, which is root, entered the container's namespaces itself.
"""

from __future__ import annotations

import base64
import dataclasses
import io
import json
import pickle
import signal
import subprocess
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from orchestrator.remote import rpc
from orchestrator.remote.containers.engine import Engine
from orchestrator.remote.problems import Problem

R = TypeVar("R")
_SECONDS = 900


class _OnlyOurData(pickle.Unpickler):
    """A container must not be able to make its host run anything."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name) if module.startswith("orchestrator.remote.") else None
        if not (isinstance(found, type) and dataclasses.is_dataclass(found)):
            raise Problem(f"the container answered with a {name}, which makes no sense")
        return found


def _pickled(function: Callable[..., Any], arguments: Sequence[Any]) -> str:
    return base64.b64encode(pickle.dumps(function(*arguments), protocol=4)).decode()


def call(engine: Engine, entry: Sequence[str], function: Callable[..., R], *arguments: Any) -> R:
    """`entry` are the engine's arguments that start a Python in the container, and pass it our stdin."""
    seconds = max(_SECONDS, signal.getitimer(signal.ITIMER_REAL)[0])  # what is left of this call's own time
    request = rpc.greeting_received() + rpc.call_line(_pickled, (function, arguments), {}, seconds).encode()
    done = subprocess.run([engine.name, *entry, *rpc.PYTHON_ARGUMENTS], input=request, capture_output=True)
    _, found, reply = done.stdout.decode(errors="replace").rpartition(rpc.REPLY)
    if not found:
        raise engine.failure(entry[0], done.stderr or done.stdout or b"its Python ended without an answer")
    answer = json.loads(reply.partition("\n")[0])
    if "problem" in answer:
        raise Problem(f"in the container: {answer['problem']}")
    result: R = _OnlyOurData(io.BytesIO(base64.b64decode(answer["result"]))).load()
    return result
