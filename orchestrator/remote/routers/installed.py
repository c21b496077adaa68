"""Which of sglang-router and smg a Python has."""

from __future__ import annotations

import contextlib
import re
import subprocess

from orchestrator.remote.process import table
from orchestrator.remote.routers import sglang_router
from orchestrator.remote.routers.start import PACKAGES
from orchestrator.remote.systemd import units

_FIND = "import importlib.util, sys; print(*filter(importlib.util.find_spec, sys.argv[1:]))"


def packages_of(python: str, unit: str) -> list[str]:
    """The one that the unit runs now comes first. Empty if it has neither, or cannot be asked."""
    try:
        asked = subprocess.run([python, "-I", "-c", _FIND, *PACKAGES], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return []
    found = [package for package in PACKAGES if package in asked.stdout.split()]
    return found[::-1] if _runs_smg(unit) else found


def _runs_smg(name: str) -> bool:
    """The command `smg` does not tell, since sglang-router installs one too."""
    for pid in table.in_cgroup(units.state(name).cgroup):
        with contextlib.suppress(*table.GONE):
            if table.entries(pid, "cmdline")[:1] == ["smg::router"]:
                return True
    unit = sglang_router.own_unit(name)
    return bool(unit and re.search(r"-m smg\b", " ".join(units.command(name, unit))))
