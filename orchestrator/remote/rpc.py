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
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from orchestrator.remote.problems import Problem, explain

REPLY = "dsv4ops-reply:"
SILENCE_LIMIT = 90
"""Seconds without a call or a heartbeat after which this process ends, and so lets go of what it holds."""

# Lines before ours are skipped: sudo leaves a password unread if it needs none.
_BOOT = """
import gc
gc.set_threshold(50_000)
import binascii, functools, importlib.util, marshal, sys, zlib
words = next(line for line in sys.stdin.buffer if line.startswith(b"dsv4ops ")).split()
@functools.cache
def unpacked(index):
    return marshal.loads(zlib.decompress(binascii.a2b_base64(words[index])))
compiled = unpacked(3) if words[2:3] == [importlib.util.MAGIC_NUMBER.hex().encode()] else {}
class Importer:
    def find_spec(self, name, path=None, target=None):
        if name in compiled or name.startswith("orchestrator") and name in unpacked(1):
            return importlib.util.spec_from_loader(name, self, is_package=True)
    def create_module(self, spec):
        pass
    def exec_module(self, module):
        name = module.__name__
        exec(compiled[name] if name in compiled else compile(unpacked(1)[name], name, "exec"), module.__dict__)
sys.meta_path.insert(0, Importer())
importlib.import_module("orchestrator.remote.rpc").main(sys.stdin.buffer.readline())
"""
PYTHON_ARGUMENTS = ("-I", "-S", "-B", "-c", _BOOT)


def pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def call_line(
    function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any], timeout: float
) -> str:
    return pack(pickle.dumps((function, tuple(arguments), dict(options), timeout), protocol=4)) + "\n"


def greeting_received() -> bytes:
    """The line that brought this package, with which a further process can be started."""
    return b" ".join(sys.modules["__main__"].words) + b"\n"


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
