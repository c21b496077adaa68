"""Whether a host's runtime has the packages that a release needs."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import BadInput
from orchestrator.remote.releases.readiness import PythonRuntime
from orchestrator.rollout.plan.change import Change
from orchestrator.userfiles import read_text
from orchestrator.wording import some

_COMMENT_OR_OPTION = re.compile(r"(?:^|\s)(?:#|--?[a-z])")


def requirements(lock: str | None, base: tuple[str, ...]) -> list[Requirement]:
    text = read_text(Path(lock)).replace("\\\n", " ") if lock else "\n".join(base)
    lines = (_COMMENT_OR_OPTION.split(line)[0].strip() for line in text.splitlines())
    try:
        return [Requirement(line) for line in lines if line]
    except InvalidRequirement as error:
        raise BadInput(f"{lock}: not a requirements file: {' '.join(str(error).split())}") from error


def problems(change: Change) -> Iterator[str]:
    python, runtime = change.target.python, change.host.runtime
    if runtime is None:
        yield f"there is no runtime at {python}; run dsv4ops provision, or set dsv4_python"
    elif wrong := list(_unmet(change, runtime)):
        has_lock = change.worker.settings.runtime_lock
        against = "dsv4_runtime_lock" if has_lock else "the base's pins (dsv4_runtime_lock replaces them)"
        yield f"the runtime {python} differs from {against}: {some(wrong)}"


def _unmet(change: Change, runtime: PythonRuntime) -> Iterator[str]:
    release = change.target.release
    installed = {canonicalize_name(name): version for name, version in runtime.packages.items()}
    in_release = {"sglang", *(canonicalize_name(wheel.name.partition("-")[0]) for wheel in release.component_wheels)}
    markers = _markers(runtime)
    for needed in requirements(change.worker.settings.runtime_lock, release.base_requirements):
        name = canonicalize_name(needed.name)
        if name in in_release or (needed.marker and not needed.marker.evaluate(markers)):
            continue
        version = installed.get(name)
        if version is None or not needed.specifier.contains(version, prereleases=True):
            yield f"{needed.name} is {version or 'missing'}, needs {needed.specifier or 'any'}"


def _markers(runtime: PythonRuntime) -> dict[str, str]:
    """The host's, and not this machine's."""
    return {
        "python_version": runtime.python,
        "python_full_version": runtime.python,
        "platform_machine": runtime.machine,
        "sys_platform": "linux",
        "platform_system": "Linux",
        "os_name": "posix",
        "extra": "",
    }
