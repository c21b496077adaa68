"""The unit that runs a container. The server is in the container's cgroup, so only the unit's text tells."""

from __future__ import annotations

import os
import re
from typing import Literal

from orchestrator.remote.containers.carrying import COMPOSE_PROJECT
from orchestrator.remote.containers.container import UNIT_LABEL, Container
from orchestrator.remote.systemd import scripts, units

_STARTS_ONE = re.compile(r"(?<![\w.-])(docker|podman)(-compose)?(\s+\S+)*?\s+(run|start|up)(?!\S)")
_OF_THE_ENGINES = re.compile(r"(docker|containerd|podman)([-@].*)?")


def _start_text(name: str, unit: units.Unit) -> str:
    return "\n".join(scripts.texts(units.command(name, unit), unit.path).values()).replace("\\\n", " ")


def starts_a_container(name: str, unit: units.Unit) -> bool:
    return _STARTS_ONE.search(_start_text(name, unit)) is not None


def what_it_starts(name: str) -> Literal["ours", "theirs"] | None:
    """Whose container this unit runs, if any."""
    unit = units.read_unit(name)
    if unit is None or not starts_a_container(name, unit):
        return None
    return "ours" if f"--label={UNIT_LABEL}=" in _start_text(name, unit) else "theirs"


def unit_of(container: Container) -> str | None:
    """None if it was started by hand, or if several units might have."""
    named = (container.unit or container.labels.get("PODMAN_SYSTEMD_UNIT", "")).removesuffix(".service")
    if named and units.unit_files(named):
        return named
    listed = units.systemctl("list-units", "--type=service", "--state=active,activating", "--plain", "--no-legend")
    likeness = {}
    for name in (line.split()[0].removesuffix(".service") for line in listed.splitlines() if line.strip()):
        if not _OF_THE_ENGINES.fullmatch(name) and (unit := units.read_unit(name)):
            likeness[name] = _likeness(container, name, unit)
    best = [name for name, score in likeness.items() if score and score == max(likeness.values())]
    return best[0] if len(best) == 1 else None


def _likeness(container: Container, name: str, unit: units.Unit) -> int:
    text = _start_text(name, unit)
    if not _STARTS_ONE.search(text):
        return 0
    words = set(re.split(r"""[\s"'=;]+""", text))
    if COMPOSE_PROJECT in container.labels:
        folder = container.labels.get(f"{COMPOSE_PROJECT}.working_dir", "")
        places = {
            *words,
            *map(os.path.dirname, words),
            unit.service.get("WorkingDirectory", units.UnitSetting("", "")).value,
        }
        return 3 if "compose" in text and folder in {place.rstrip("/") for place in places if place} else 0
    if container.name in words and re.search(rf"""(--name[ =]|start\b.*\s)["']?{re.escape(container.name)}""", text):
        return 3
    # With no name to go by, a unit of the same image and command. One that names its container made another.
    if container.reference in words and not re.search(r"""--name[ =]+["']?\w""", text):
        return 1 + all(word in text for word in container.command[1:])
    return 0
