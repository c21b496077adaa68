"""Letting only the lease's owner run playbooks on this host.

A playbook outlives a controller that was killed, and goes on when a suspended one wakes. So each of its tasks is run
by a shell that belongs to one lease, and whoever takes the lease next removes that shell.
"""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

_FOLDER = Path("/run/dsv4ops/permits")


def shell(token: str) -> str:
    return str(_FOLDER / token / "sh")


def grant(token: str, units: list[str]) -> None:
    """`units` are all of the fleet's on this host, which may have other fleets' too."""
    own = _FOLDER / token
    for folder in (_FOLDER.parent, _FOLDER, own):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)  # the shell is started before sudo is
    for unit in units:
        (own / f"{unit}.service").touch()
    with contextlib.suppress(FileExistsError):
        Path(shell(token)).symlink_to("/bin/sh")


def revoke(units: list[str]) -> None:
    for folder in list(_FOLDER.glob("*")):
        if any((folder / f"{unit}.service").exists() for unit in units):
            shutil.rmtree(folder, ignore_errors=True)
