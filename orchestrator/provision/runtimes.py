"""The service's user and the Python environment of a worker or a router."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from orchestrator.errors import BadInput, Refused
from orchestrator.fleet import declared, libraries
from orchestrator.fleet.model import Place, Router, Worker
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.transport import rpc
from orchestrator.fleet.transport.ansible import Job
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.containers import image
from orchestrator.remote.containers.image import ImageRuntime
from orchestrator.remote.releases import readiness
from orchestrator.stack import Platform, Release
from orchestrator.userfiles import read_text

ReleaseFor = Callable[[Platform], Release]


def router_python(router: Router) -> str:
    settings = router.settings
    name = "".join(each if each.isalnum() or each == "." else "-" for each in settings.router_package)
    return settings.router_python or f"{settings.root}/runtimes/{name.replace('--', '-')}/bin/python"


def router_user(router: Router) -> str:
    return router.settings.router_user or router.settings.user


def runtime_job(
    place: Place, workers: Sequence[Worker], sessions: Sessions, base_version: str, release_for: ReleaseFor
) -> Job | None:
    """None if it has all that it needs. `workers` are all of the inventory's, some of which may share its runtime."""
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

    sharing = [
        each
        for each in workers
        if (each.machine, declared.runtime_python(each, base_version)) == (place.machine, python)
    ]
    requirements, pip_arguments = ("", []) if is_built else _requirements(place, sharing, host.runtime, release_for)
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
        "image": "",
    }
    return Job(place.host, place.machine, variables)


def image_job(worker: Worker, runtime: ImageRuntime, sessions: Sessions) -> Job | None:
    """None if its host has the image."""
    if sessions[worker.machine].call(image.is_present, runtime):
        return None
    variables = {"user": "", "create_user": False, "venv": "", "image": runtime.image}
    return Job(worker.host, worker.machine, {**variables, "pull": rpc.request(image.pull, (runtime,))})


def _requirements(
    place: Place, sharing: Sequence[Worker], runtime: readiness.PythonRuntime, release_for: ReleaseFor
) -> tuple[str, list[str]]:
    """The text of a requirements file, and the arguments that pip needs for it."""
    settings = place.settings
    if isinstance(place, Router):
        return settings.router_package, []
    if settings.runtime_lock:
        return "\n".join([read_text(Path(settings.runtime_lock)), *settings.packages]), ["--no-deps"]
    release = release_for(Platform(runtime.python, runtime.machine, runtime.glibc))
    return "\n".join(with_libraries(sharing, release.base_requirements, release.components)), []


def with_libraries(sharing: Sequence[Worker], pins: Sequence[str], built: Sequence[str] = ()) -> list[str]:
    """The base's pins, dsv4_packages, and what the workers' flags need beyond those and the `built` components."""
    wanted = [*pins, *sharing[0].settings.packages]
    for worker in sharing:
        for library, flag in libraries.needed_by(worker).items():
            if library.is_among([*wanted, *built]):
                continue
            if not (package := library.package(worker, pins)):
                raise Refused(
                    f"{flag} needs {library.name}, which this SGLang does not name, and which is built for one torch",
                    f'build its wheel, and add to dsv4_packages: "{library.module} @ file:///PATH/ON/THE/HOSTS.whl"',
                )
            wanted.append(package)
    return wanted


def _wheelhouse(settings: Settings) -> tuple[str, str]:
    """The folder on the host, and the local one to fill it from. Each is empty if there is none."""
    folder = settings.wheelhouse or ""
    if not folder or folder.startswith("/"):
        return folder, ""
    if not Path(folder).is_dir():
        raise BadInput(f"dsv4_wheelhouse: the workspace has no folder {folder}")
    return f"{settings.root}/wheelhouse", str(Path(folder).resolve())
