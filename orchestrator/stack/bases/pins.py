"""`stack.lock`: what the base was when it was first used."""

from collections.abc import Mapping
from pathlib import Path

import yaml

from orchestrator.errors import BadInput
from orchestrator.stack.locks import locked
from orchestrator.userfiles import read_yaml, shown, write_atomic

LOCK = "stack.lock"
FORMAT = 1
_HEAD = "# Each base's SHA-256, commit or digest, recorded on first use. Keep this under version control.\n"


def read_pins(folder: Path) -> dict[str, str]:
    path = folder / LOCK
    if not path.exists():
        return {}
    document = read_yaml(path)
    if not (isinstance(document, dict) and document.get("format") == FORMAT and isinstance(document.get("pins"), dict)):
        raise BadInput(f"{shown(path)}: not a lock file of format {FORMAT}", "restore it, or delete it to pin anew")
    return {str(name): str(value) for name, value in document["pins"].items()}


def own_wheel_pin(wheel: str) -> str:
    """The name in the lock of a `wheel:` base whose hash is part of the release's id."""
    return f"wheel {wheel}"


def keeps_version_id(pins: Mapping[str, str], wheel: str, sha256: str) -> bool:
    """Whether a `wheel:` base is the one wheel of its version that is pinned by its bare name, as 0.1.0 pinned them.

    Its releases are deployed under ids that hold only the version, and another id would restart their workers.
    """
    of_this_version = {name: pin for name, pin in pins.items() if _version(name) == _version(wheel)}
    return of_this_version == {wheel: sha256} and own_wheel_pin(wheel) not in pins


def _version(name: str) -> list[str]:
    return name.split("-")[:2]


def pin_file(folder: Path, name: str, value: str) -> dict[str, bytes]:
    """The lock file to write, unless it has this name already."""
    pins = read_pins(folder)
    return {} if name in pins else _lock_file({**pins, name: value})


def repinned(folder: Path, name: str, value: str) -> dict[str, bytes]:
    """The lock file for a new base: only other platforms' wheels of the same version stay in it."""
    kept = {
        other: pin
        for other, pin in read_pins(folder).items()
        if _version(other) == _version(name) and not other.startswith("image ")
    }
    return _lock_file({**kept, name: value})


def _lock_file(pins: dict[str, str]) -> dict[str, bytes]:
    return {LOCK: (_HEAD + yaml.safe_dump({"format": FORMAT, "pins": pins})).encode()}


def record_pin(folder: Path, name: str, value: str) -> None:
    with locked(folder):
        for file, data in pin_file(folder, name, value).items():
            write_atomic(folder / file, data)
