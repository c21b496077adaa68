"""The service's user and the Python environment of a worker or a router."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from orchestrator.errors import BadInput, Refused
from orchestrator.fleet import declared
from orchestrator.fleet.model import Place, Router, Worker
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.transport.ansible import Job
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.releases import readiness
from orchestrator.stack import Platform
from orchestrator.userfiles import read_text

Pins = Callable[[Platform], Sequence[str]]
"""The base's requirements on a platform."""


def router_python(router: Router) -> str:
    settings = router.settings
    name = "".join(each if each.isalnum() or each == "." else "-" for each in settings.router_package)
    return settings.router_python or f"{settings.root}/runtimes/{name.replace('--', '-')}/bin/python"


def router_user(router: Router) -> str:
    return router.settings.router_user or router.settings.user


def runtime_job(place: Place, sessions: Sessions, base_version: str, pins: Pins) -> Job | None:
    """None if it has all that it needs."""
    settings, session = place.settings, sessions[place.machine]
    if isinstance(place, Worker):
        python, is_theirs = declared.runtime_python(place, base_version), bool(settings.python)
    else:
        python, is_theirs = router_python(place), bool(settings.router_python)

    user = settings.user if isinstance(place, Worker) else router_user(place)
    needed = python if is_theirs else settings.system_python
    host = session.call(readiness.survey, settings.root, needed, user, "")
    if host.runtime is None and is_theirs:
        hint = "leave dsv4_python or dsv4_router_python unset to have a runtime built"
        raise Refused(f"{python} does not exist", hint)
    if host.runtime is None:
        raise Refused(f"{settings.system_python} is not installed", "install it, or set dsv4_system_python")

    venv = str(PurePosixPath(python).parents[1])
    is_built = is_theirs or session.call(readiness.holds, {f"{venv}/.complete": ""})
    if host.has_user and is_built:
        return None

    requirements, pip_arguments = _requirements(place, host.runtime, pins)
    wheelhouse, wheels_from = _wheelhouse(settings)
    if wheelhouse:
        pip_arguments += ["--no-index", "--find-links", wheelhouse]
    # An index's URL can hold a password, so it goes in a file that only root reads and not on a command line.
    index = f"--index-url {settings.index_url}" if settings.index_url else ""
    variables = {
        "user": user,
        "create_user": not host.has_user,
        "venv": "" if is_built else venv,
        "system_python": settings.system_python,
        "requirements": f"{index}\n{requirements}\n",
        "pip_arguments": shlex.join(pip_arguments),
        "wheelhouse": wheelhouse,
        "wheels_from": wheels_from,
    }
    return Job(place.host, place.machine, variables)


def _requirements(place: Place, runtime: readiness.PythonRuntime, pins: Pins) -> tuple[str, list[str]]:
    """The text of a requirements file, and the arguments that pip needs for it."""
    if isinstance(place, Router):
        return place.settings.router_package, []
    if place.settings.runtime_lock:
        return read_text(Path(place.settings.runtime_lock)), ["--no-deps"]
    return "\n".join(pins(Platform(runtime.python, runtime.machine, runtime.glibc))), []


def _wheelhouse(settings: Settings) -> tuple[str, str]:
    """The folder on the host, and the local one to fill it from. Each is empty if there is none."""
    folder = settings.wheelhouse or ""
    if not folder or folder.startswith("/"):
        return folder, ""
    if not Path(folder).is_dir():
        raise BadInput(f"dsv4_wheelhouse: the workspace has no folder {folder}")
    return f"{settings.root}/wheelhouse", str(Path(folder).resolve())
