"""The packages of a worker's runtime, against its lock."""

from collections.abc import Iterator

from packaging.requirements import Requirement

from orchestrator.audit.finding import CheckOutcome, Finding, Unchecked
from orchestrator.errors import BadInput
from orchestrator.fleet.requirements import markers_of, requirements, unmet
from orchestrator.observe.observation import WorkerObservation
from orchestrator.wording import count, some

_MOST = 20


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    """A hand-run worker is held to the lock only if its Python is the declared one: `provision` would build another."""
    settings, process, closure = observed.worker.settings, observed.facts.process, observed.facts.closure
    installed = closure and closure.packages
    if not (installed and process and (observed.deployment or settings.python == process.python)):
        return
    try:
        wanted = [*requirements(settings.runtime_lock, ()), *map(Requirement, settings.packages)]
    except BadInput as error:
        yield Unchecked("code", error.in_one_line)
        return
    markers = markers_of(installed.python, installed.machine)
    wrong = list(unmet(wanted, installed.versions, ["sglang", *installed.of_the_release], markers))
    fix = "install the declared version, and restart the worker; or change dsv4_runtime_lock"
    for needed, version in wrong[:_MOST]:
        declared = str(needed.specifier) or "any version"
        message = f"the package {needed.name} is {version or 'missing'}, declared {declared}"
        yield Finding("code.dependency", "fail", needed.name, message, fix, declared, version)
    if rest := [needed.name for needed, _ in wrong[_MOST:]]:
        message = f"{count(len(rest), 'more package')} differ from what is declared"
        yield Finding("code.dependency", "fail", "more", message, fix, detail=some(rest))
