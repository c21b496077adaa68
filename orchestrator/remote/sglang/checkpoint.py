"""Running the encoder that ships inside a checkpoint, as the service would."""

from __future__ import annotations

import json
import os
import pwd
import subprocess
from typing import Any

from orchestrator.remote.process.server import identity_of
from orchestrator.remote.releases.staging import file_sha256
from orchestrator.remote.sglang import model

_TIMEOUT = 60
_ENCODERS = ("encoding_dsv4.py", "encoding.py")
"""V4's, and V4.1's."""

# Runs in the service's Python. The checkpoint's code is not ours, so it gets a process of its own.
_RUNNER = r"""
import glob, json, os, runpy, sys

encoder, calls = json.load(sys.stdin)
folder = os.path.dirname(encoder)
out, sys.stdout = sys.stdout, sys.stderr
sys.path.insert(0, folder)
encode = runpy.run_path(encoder)["encode_messages"]

def at_effort(effort):
    return encode([{"role": "user", "content": "."}], thinking_mode="thinking", reasoning_effort=effort)

def prompt_for(call):
    arguments = json.loads(call)
    if is_v41:
        # It thinks at a high effort unless told otherwise, and would give an empty system message a token.
        arguments["reasoning_effort"] = arguments["reasoning_effort"] or "low"
        if arguments["messages"][0] == {"role": "system", "content": ""}:
            del arguments["messages"][0]
    return encode(**arguments)

def reproduces(path):
    with open(path, encoding="utf-8") as file:
        given = json.load(file)
    name = os.path.basename(path).replace("input", "output")[: -len("json")] + "txt"
    with open(os.path.join(os.path.dirname(path), name), encoding="utf-8") as file:
        expected = file.read()
    messages = given["messages"] if isinstance(given, dict) else given
    if isinstance(given, dict) and given.get("tools"):
        messages[0]["tools"] = given["tools"]
    said = given if isinstance(given, dict) else {}
    modes = [said["thinking_mode"]] if said.get("thinking_mode") else ["thinking", "chat"]
    effort = {"reasoning_effort": said["reasoning_effort"]} if said.get("reasoning_effort") else {}
    prompts = [encode(json.loads(json.dumps(messages)), thinking_mode=mode, **effort) for mode in modes]
    return any(expected in (prompt, prompt + "\n") for prompt in prompts)

def attempt(function, argument):
    try:
        return function(argument)
    except Exception:
        return None

plain, high, most = (at_effort(effort) for effort in (None, "high", "max"))
if most in (plain, high):
    sys.exit("it adds no text of its own for effort max, so it is of no known revision")
is_v41 = "<\uff5cSystem\uff5c>" in most
prompts = {key: attempt(prompt_for, call) for key, call in calls.items()}
vectors = sorted(glob.glob(os.path.join(glob.escape(folder), "tests", "test_input_*.json")))
failed = [os.path.basename(path) for path in vectors if not attempt(reproduces, path)]
json.dump(
    {
        "revision": "v4.1" if is_v41 else "preview" if high == plain else "0731",
        "prompts": {key: prompt for key, prompt in prompts.items() if isinstance(prompt, str)},
        "vectors": {"total": len(vectors), "failed": failed},
    },
    out,
)
"""


def inspect(folder: str, python: str, user: str | None, plan: dict[str, Any]) -> dict[str, Any]:
    """`folder` is the model's. `revision` is None if its encoder did not run; `problem` says why, if there is one.

    `configured` is the revision that its config.json tells, which only V4.1's does.
    """
    encoding = os.path.join(os.path.abspath(folder), "encoding")
    found: dict[str, Any] = {
        "tokenizer_sha256": _sha256(os.path.join(folder, "tokenizer.json")),
        "encoder_sha256": _sha256(encoder_in(folder)),
        "revision": None,
        "configured": "v4.1" if model.is_v41(folder) else None,
        "problem": None,
        "prompts": {},
        "vectors": {"total": 0, "failed": []},
    }
    try:
        os.stat(encoding)
    except (FileNotFoundError, NotADirectoryError):
        return found
    except OSError as error:
        return {**found, "problem": f"{encoding}: {error.strerror}"}
    result = _run(encoder_in(folder), python, user, plan["encoder_calls"])
    return {**found, **({"problem": f"{encoding}: {result}"} if isinstance(result, str) else result)}


def encoder_in(folder: str) -> str:
    paths = [os.path.join(os.path.abspath(folder), "encoding", name) for name in _ENCODERS]
    return next(filter(os.path.exists, paths), paths[0])


def _sha256(path: str) -> str | None:
    try:
        return file_sha256(path)
    except OSError:
        return None


def _identity(user: str | None) -> dict[str, Any]:
    """How to become `user`. Without root we stay who we are, which is never more than the service may do."""
    if not user or os.geteuid() != 0:
        return {}
    return identity_of(int(user) if user.isdigit() else pwd.getpwnam(user).pw_uid)


def _run(encoder: str, python: str, user: str | None, calls: dict[str, str]) -> dict[str, Any] | str:
    """The runner's findings, or what went wrong."""
    try:
        done = subprocess.run(
            [python, "-I", "-B", "-c", _RUNNER],
            input=json.dumps([encoder, calls]).encode(),
            capture_output=True,
            cwd="/",
            env={"PATH": os.environ.get("PATH", os.defpath)},
            timeout=_TIMEOUT,
            check=False,
            **_identity(user),
        )
    except KeyError:
        return f'there is no user "{user}" to run its encoder as'
    except subprocess.TimeoutExpired:
        return f"its encoder did not finish in {_TIMEOUT} s"
    except OSError as error:
        return f"cannot run {python}: {error.strerror}"
    if done.returncode == 0:
        try:
            return dict(json.loads(done.stdout))
        except (ValueError, TypeError):
            return "its encoder ended without an answer"
    lines = done.stderr.decode(errors="replace").strip().splitlines()
    return f"its encoder failed: {lines[-1][:300] if lines else f'exit status {done.returncode}'}"
