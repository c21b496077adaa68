"""The shell scripts that a unit's command names."""

from __future__ import annotations

import os
import re

from orchestrator.remote.files import read_text
from orchestrator.remote.systemd import units

_SOURCES = re.compile(r"""(?:^|[;&]|\bthen|\s-[a-z]*c)\s*(?:source|\.)\s+["']?(/[^\s"';&]+)""", re.MULTILINE)


def texts(command: list[str], source: str) -> dict[str, str]:
    """By path, without comments. The command itself stands under `source`."""
    found = {source: " ".join(command)}
    pending = [word for words in units.shell_commands(command) for word in words[:2]]
    pending += _SOURCES.findall(found[source])
    for path in pending:  # grows as scripts name the files that they source
        if path not in found and os.path.isabs(path) and os.path.isfile(path) and os.path.getsize(path) < 1 << 18:
            text = read_text(path)
            if "\0" not in text and "python" not in text.partition("\n")[0]:
                found[path] = re.sub(r"(?m)^\s*#.*", "", text)
                pending += _SOURCES.findall(found[path])
    return found


def expanded_in(text: str) -> list[str]:
    """The variables that a unit's command or a script uses. One that is only passed on, as in X=${X:-1}, is not."""
    lines = (re.sub(r"^\s*#.*", "", line) for line in text.splitlines())
    used = (name for line in lines for name in re.findall(r"\$\{?(\w+)", line) if not re.search(rf"\b{name}=", line))
    return sorted(set(used))
