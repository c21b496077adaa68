"""Where dsv4ops keeps things on the controller."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def _xdg(variable: str, default: str) -> Path:
    value = os.environ.get(variable, "")
    return (Path(value) if os.path.isabs(value) else Path.home() / default) / "dsv4ops"


def cache_dir() -> Path:
    """Holds only what can be made again."""
    return _xdg("XDG_CACHE_HOME", ".cache")


def state_dir() -> Path:
    """Holds what would be missed, such as the audit's history."""
    return _xdg("XDG_STATE_HOME", ".local/state")


def shipped(name: str) -> Path:
    """`playbooks`, `patches` or `inventories`: inside the wheel, or beside the package in a checkout."""
    packaged = _PACKAGE / "shipped" / name
    return packaged if packaged.is_dir() else _PACKAGE.parent / name
