"""What a host is set to do to a service from outside its unit. Keys are as in `settings`."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from orchestrator.remote.files import read_text
from orchestrator.remote.masking import digest, mask
from orchestrator.remote.systemd import unitsyntax

TUNING = ("/etc/sysctl.conf", "/etc/sysctl.d/", "/etc/modprobe.d/")
_MOUNT = "the mount at "
_SCHEDULES = ("/etc/systemd/system/*.service", "/etc/crontab", "/etc/cron.*/*", "/var/spool/cron/**", "/etc/rc.local")
_LONGEST = 1 << 18


def describe(unit: str, salt: str) -> dict[str, str]:
    target = os.path.basename(os.path.realpath("/etc/systemd/system/default.target"))
    # With no link of its own, a host boots into its distribution's, which includes multi-user.target too.
    is_usual = target in ("default.target", "multi-user.target", "graphical.target")
    found = {"the target that it boots into": "multi-user.target" if is_usual else target}
    for path, text in _texts("/etc/systemd/system.conf", "/etc/systemd/system.conf.d/*.conf"):
        for _, key, value in unitsyntax.directives(text):
            shown = digest(value, salt) if "Environment" in key else mask(key, value, salt)
            name = f"systemd's {key}=\t{path}"
            found[name] = f"{found[name]}; {shown}" if name in found else shown
    for path, text in _texts(*(f"{each}*.conf" if each.endswith("/") else each for each in TUNING)):
        if lines := _lines(text):
            found[f"the kernel's tuning\t{path}"] = mask("", "; ".join(lines), salt)
    return {**found, **dict(_mounts(salt)), **dict(_jobs(unit))}


def about(settings: dict[str, str], paths: Collection[str]) -> dict[str, str]:
    """Without the mounts that hold none of these paths."""

    def matters(subject: str) -> bool:
        place = subject.removeprefix(_MOUNT)
        return place == subject or any(PurePosixPath(path).is_relative_to(place) for path in paths)

    return {key: value for key, value in settings.items() if matters(key.partition("\t")[0])}


def _texts(*patterns: str) -> Iterator[tuple[str, str]]:
    for path in sorted(path for pattern in patterns for path in glob.glob(pattern, recursive=True)):
        if os.path.isfile(path) and os.access(path, os.R_OK) and os.path.getsize(path) < _LONGEST:
            yield path, read_text(path)


def _lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip() and line.strip()[0] not in "#;"]


def _mounts(salt: str) -> Iterator[tuple[str, str]]:
    """Those that a boot makes."""
    for path, text in _texts("/etc/fstab"):
        for source, place, *rest in (words for words in map(str.split, _lines(text)) if len(words) > 2):
            yield f"{_MOUNT}{place}\t{path}", _mount(source, rest[0], "".join(rest[1:2]), salt)
    for path, text in _texts("/etc/systemd/system/*.wants/*.mount", "/etc/systemd/system/*.requires/*.mount"):
        given = {key: value for _, key, value in unitsyntax.directives(text)}
        source, kind, options = (given.get(key, "") for key in ("What", "Type", "Options"))
        yield f"{_MOUNT}{given.get('Where')}\t{os.path.realpath(path)}", _mount(source, kind, options, salt)


def _mount(source: str, kind: str, options: str, salt: str) -> str:
    """Options can hold a password in many forms."""
    return f"{mask('', source, salt)} {kind}, with the options {digest(options, salt)}"


def _jobs(unit: str) -> Iterator[tuple[str, str]]:
    """Units and cron jobs that stop it. Another worker's unit, which stops its own container, is none."""
    name = rf"(?<![\w-]){re.escape(unit)}(?![\w-])"
    stops = re.compile(rf"(\b(stop|restart|kill|disable|mask)\b|Conflicts=).*{name}|\b(pkill|killall)\b.*sglang")
    for path, text in _texts(*_SCHEDULES):
        is_a_server = os.path.basename(path) == f"{unit}.service" or re.search(r"-m\W+sglang\.launch_server", text)
        if not is_a_server and any(map(stops.search, _lines(text))):
            yield f"a job that stops or restarts it\t{path}", "there"
