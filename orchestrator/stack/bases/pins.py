"""`stack.lock`: what the base was when it was first used."""

from pathlib import Path

import yaml

from orchestrator.errors import BadInput
from orchestrator.stack.locks import locked
from orchestrator.userfiles import read_yaml, shown, write_atomic

LOCK = "stack.lock"
FORMAT = 1
_HEAD = "# Each base wheel's SHA-256, or a git ref's commit, recorded on first use. Keep this under version control.\n"


def read_pins(folder: Path) -> dict[str, str]:
    path = folder / LOCK
    if not path.exists():
        return {}
    document = read_yaml(path)
    if not (isinstance(document, dict) and document.get("format") == FORMAT and isinstance(document.get("pins"), dict)):
        raise BadInput(f"{shown(path)}: not a lock file of format {FORMAT}", "restore it, or delete it to pin anew")
    return {str(name): str(value) for name, value in document["pins"].items()}


def pin_file(folder: Path, name: str, value: str) -> dict[str, bytes]:
    """The lock file to write, unless it has this name already."""
    pins = read_pins(folder)
    return {} if name in pins else _lock_file({**pins, name: value})


def repinned(folder: Path, name: str, value: str) -> dict[str, bytes]:
    """The lock file for a new base: only other platforms' wheels of the same version stay in it."""
    version = name.split("-")[:2]
    kept = {other: pin for other, pin in read_pins(folder).items() if other.split("-")[:2] == version}
    return _lock_file({**kept, name: value})


def _lock_file(pins: dict[str, str]) -> dict[str, bytes]:
    return {LOCK: (_HEAD + yaml.safe_dump({"format": FORMAT, "pins": pins})).encode()}


def record_pin(folder: Path, name: str, value: str) -> None:
    with locked(folder):
        for file, data in pin_file(folder, name, value).items():
            write_atomic(folder / file, data)
