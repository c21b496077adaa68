"""Whether a host's runtime has the packages that a release needs, and the host its compilers."""

from collections.abc import Iterator

from packaging.requirements import Requirement

from orchestrator.fleet import libraries
from orchestrator.fleet.requirements import markers_of, requirements, unmet
from orchestrator.remote.containers import options
from orchestrator.remote.containers.image import ImageRuntime, is_pinned
from orchestrator.remote.releases.readiness import PythonRuntime
from orchestrator.rollout.plan.change import Change
from orchestrator.wording import some

_TO_GET = {
    "nvcc": "install the CUDA toolkit, or set CUDA_HOME in dsv4_env",
    "c++": "install g++, or set CXX in dsv4_env",
}


def problems(change: Change) -> Iterator[str]:
    python, runtime = change.target.python, change.host.runtime
    if change.target.runtime:
        yield from _image(change, change.target.runtime)
        return
    if runtime is None:
        yield f"there is no runtime at {python}; run dsv4ops provision, or set dsv4_python"
        return
    yield from _libraries(change, runtime)
    yield from _compilers(change)
    if wrong := list(_unmet(change, runtime, list(map(Requirement, change.worker.settings.packages)))):
        yield f"the runtime {python} differs from dsv4_packages: {some(wrong)}"
    pinned = requirements(change.worker.settings.runtime_lock, change.target.release.base_requirements)
    if wrong := list(_unmet(change, runtime, pinned)):
        has_lock = change.worker.settings.runtime_lock
        against = "dsv4_runtime_lock" if has_lock else "the base's pins (dsv4_runtime_lock replaces them)"
        yield f"the runtime {python} differs from {against}: {some(wrong)}"


def _image(change: Change, image: ImageRuntime) -> Iterator[str]:
    """One that the host lacks is pulled when the release is staged."""
    settings, runtime = change.worker.settings, change.host.runtime
    if not is_pinned(image.image):
        pin = change.host.image_pin or f"{image.image}@sha256:DIGEST"
        yield f"the tag {image.image} can move, and the stack does not pin it; set dsv4_image to {pin}"
    published = [binding.outer for binding in options.bindings(image.options)]
    if "host" not in options.values(image.options, "network") and settings.port not in published:
        yield f"its container would not publish the port {settings.port}; add that to dsv4_container_args"
    if settings.packages:
        yield "dsv4_packages cannot add to an image; build them into it"
    if runtime is None:
        return
    yield from _libraries(change, runtime)
    yield from _compilers(change)
    if wrong := list(
        _unmet(change, runtime, requirements(settings.runtime_lock, change.target.release.base_requirements))
    ):
        against = "dsv4_runtime_lock" if settings.runtime_lock else "the base's pins"
        yield f"its image differs from {against}: {some(wrong)}; dsv4ops patch rebase image:NAME makes it the base"


def _libraries(change: Change, runtime: PythonRuntime) -> Iterator[str]:
    worker, release = change.worker, change.target.release
    for library, flag in libraries.needed_by(worker).items():
        if library.module in runtime.modules or library.is_among(release.components):
            continue
        package = library.package(worker, release.base_requirements) or "a wheel of it that fits the runtime's torch"
        if worker.settings.image:
            fix = f"use an image that has {package}"
        elif worker.settings.python:
            fix = f"install {package} there"
        elif worker.settings.runtime_lock:
            fix = f"add {package} and its dependencies to dsv4_runtime_lock, then run dsv4ops provision"
        else:
            fix = f"add {package} to dsv4_packages, then run dsv4ops provision"
        yield f"{flag} needs {library.name}, which the runtime {change.target.python} lacks; {fix}"


def _compilers(change: Change) -> Iterator[str]:
    """A server starts without them, and fails at the first kernel that is not in its cache."""
    if change.observed.facts.gpus and not libraries.is_on_cpu(change.worker):
        for compiler in change.host.missing_compilers:
            yield f"SGLang compiles kernels as it runs, and there is no {compiler}; {_TO_GET[compiler]}"


def _unmet(change: Change, runtime: PythonRuntime, wanted: list[Requirement]) -> Iterator[str]:
    in_release = {"sglang", *change.target.release.components}
    for needed, version in unmet(wanted, runtime.packages, in_release, markers_of(runtime.python, runtime.machine)):
        yield f"{needed.name} is {version or 'missing'}, needs {needed.specifier or 'any'}"
