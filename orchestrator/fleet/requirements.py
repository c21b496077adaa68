"""The packages that a runtime is declared to have."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import BadInput
from orchestrator.userfiles import read_text

_COMMENT_OR_OPTION = re.compile(r"(?:^|\s)(?:#|--?[a-z])")


def requirements(lock: str | None, base: tuple[str, ...]) -> list[Requirement]:
    text = read_text(Path(lock)).replace("\\\n", " ") if lock else "\n".join(base)
    lines = (_COMMENT_OR_OPTION.split(line)[0].strip() for line in text.splitlines())
    try:
        return [Requirement(line) for line in lines if line]
    except InvalidRequirement as error:
        raise BadInput(f"{lock}: not a requirements file: {' '.join(str(error).split())}") from error


def unmet(
    wanted: Iterable[Requirement], packages: Mapping[str, str], exempt: Collection[str], markers: dict[str, str]
) -> Iterator[tuple[Requirement, str | None]]:
    """Each with the version that is installed."""
    installed = {canonicalize_name(name): version for name, version in packages.items()}
    for needed in wanted:
        name = canonicalize_name(needed.name)
        if name in map(canonicalize_name, exempt) or (needed.marker and not needed.marker.evaluate(markers)):
            continue
        version = installed.get(name)
        if version is None or not needed.specifier.contains(version, prereleases=True):
            yield needed, version


def markers_of(python: str, machine: str) -> dict[str, str]:
    """A host's, and not this machine's."""
    return {
        "python_version": python,
        "python_full_version": python,
        "platform_machine": machine,
        "sys_platform": "linux",
        "platform_system": "Linux",
        "os_name": "posix",
        "extra": "",
    }
