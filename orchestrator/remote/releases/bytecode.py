"""Python trusts a compiled file whose header fits its source, whatever the rest of that file holds."""

from __future__ import annotations

import ast
import contextlib
import json
from collections.abc import Collection
from pathlib import Path

from orchestrator.remote import files
from orchestrator.remote.files import read_text
from orchestrator.remote.process.server import Server
from orchestrator.remote.releases.staging import file_sha256

_SEAL = "__pycache__/seal.json"
_SECONDS = 3600
_RECOMPILE = """
import importlib.util, json, marshal, os, sys, warnings
warnings.simplefilter("ignore")
def is_used(data, source, status):
    kind = int.from_bytes(data[4:8], "little")
    if kind & 1:
        return not kind & 2 or data[8:16] == importlib.util.source_hash(source)
    return data[8:16] == b"".join((int(n) % 2**32).to_bytes(4, "little") for n in (status.st_mtime, status.st_size))
def differs(compiled, path):
    try:
        data, source, status = open(compiled, "rb").read(), open(path, "rb").read(), os.stat(path)
    except OSError:
        return False
    if data[:4] != importlib.util.MAGIC_NUMBER or not is_used(data, source, status):
        return False
    try:
        fresh = lambda: compile(source, path, "exec", dont_inherit=True)
        return marshal.loads(data[16:]) != fresh() and fresh() == fresh()  # with a NaN in it, code equals no other
    except Exception:
        return True
print(ascii([compiled for compiled, path in json.load(sys.stdin) if differs(compiled, path)]))
"""


def not_from_source(server: Server, pairs: Collection[tuple[str, str]]) -> list[str]:
    """Of (compiled file, source), the compiled files that the server's Python would run, and would not have made."""
    if not pairs:
        return []
    return list(ast.literal_eval(server.run_python(_RECOMPILE, given=json.dumps(list(pairs)), timeout=_SECONDS)))


def _digest(path: Path) -> str:
    return file_sha256(path)[:32]


def seal(release: Path) -> None:
    """Note the bytecode that was just made for a release, so that an edit of it can be told without compiling."""
    digests = {str(path.relative_to(release)): _digest(path) for path in release.glob("**/__pycache__/*.pyc")}
    files.replace(release / _SEAL, json.dumps(digests).encode())


def sealed(release: Path) -> dict[str, str]:
    """Empty for a release that 0.1.0 staged."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        return dict(json.loads(read_text(release / _SEAL)))
    return {}


def intact(release: Path) -> dict[str, bool]:
    """For each sealed file that is still there."""
    present = ((name, digest) for name, digest in sealed(release).items() if (release / name).is_file())
    return {name: _digest(release / name) == digest for name, digest in present}
