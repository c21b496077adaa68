"""Why a worker needs a restart: how its live process differs from its deployment."""

from collections.abc import Iterator

from orchestrator.audit.checks import boot, check_worker, recorded
from orchestrator.audit.finding import Finding
from orchestrator.fleet import declared
from orchestrator.fleet.supervisors.supervisor import Deployment, Installation
from orchestrator.observe.observation import WorkerObservation
from orchestrator.observe.values import quoted
from orchestrator.remote.facts import Process
from orchestrator.remote.masking import masked_env
from orchestrator.wording import some


def reasons(observed: WorkerObservation, target: Deployment, installation: Installation) -> list[str]:
    """Empty if the worker is right as it is."""
    set_aside = [f"{path} is set aside" for path in installation.set_aside]
    facts, process = observed.facts, observed.facts.process
    if process is None:
        return [f"not running: {facts.unread.get('process', facts.state.active)}", *set_aside]

    found = [f"unhealthy: {facts.health_problem}"] if facts.health_problem else []
    if process.deployment == target.id:
        found += _drift_on_target(observed, installation)
    else:
        found += _change_of_code(observed, process, target)
        if installation.dropped:
            found.append(f"the unit loses {', '.join(f'{key}=' for key in installation.dropped)}")
        found += _change_of_env(observed, target)
        unsaid = [each for each in _drift(observed) if not (_is_about_a_variable(each) or each.subject == "the image")]
        found += [finding.message for finding in unsaid]
        found = found or ["its unit changes"]
    return [*found, *set_aside]


def _drift(observed: WorkerObservation) -> list[Finding]:
    return [finding for finding in _findings(observed) if finding.is_drift]


def _findings(observed: WorkerObservation) -> list[Finding]:
    outcomes = [*check_worker(observed, ["env", "logging", "code"]), *boot.check(observed)]
    return [outcome for outcome in outcomes if isinstance(outcome, Finding) and outcome.severity != "info"]


def unrepaired(observed: WorkerObservation, target: Deployment, installation: Installation) -> list[str]:
    """What differs from the record, and still would after a restart on this deployment."""
    facts, closure = observed.facts, observed.facts.closure
    keeps_runtime = facts.process is not None and target.python in (facts.process.python, "python3")
    keeps_runtime &= (facts.container and facts.container.pin) == (target.runtime and target.runtime.image)
    lasting = {"model", "file", "host", *(("hook", "package", "runtime", "library") if keeps_runtime else ())}
    replaced = ("", facts.unit and facts.unit.path, *installation.set_aside)
    differences = [
        each
        for each in (closure.differences if closure else ())
        if each.kind in lasting or (each.kind == "unit" and each.source not in replaced)
    ]
    found = [finding.message for finding in recorded.findings_of(differences)]
    if "closure" in facts.unread:
        found.append(f"whatever differs from its record, which is not known: {facts.unread['closure']}")
    if observed.deployment == target.id and installation.is_target:
        others = ("code.dependency", *(() if installation.set_aside else ("fleet.would-not-start",)))
        found += [finding.message for finding in _findings(observed) if finding.id in others]
    return found


def _is_about_a_variable(finding: Finding) -> bool:
    """The audit holds those to the running release. The plan shows them against the target."""
    return finding.id in ("env.added", "env.missing", "env.changed", "env.not-restarted")


def _drift_on_target(observed: WorkerObservation, installation: Installation) -> Iterator[str]:
    if not installation.is_target and not (observed.facts.boot and observed.facts.boot.is_masked):
        yield "its unit file was edited"
    for part in ("location", "launch", "code"):
        if part in observed.facts.unread:
            yield f"cannot be verified: {observed.facts.unread[part]}"
    for finding in _drift(observed):
        yield finding.message


def _change_of_code(observed: WorkerObservation, process: Process, target: Deployment) -> Iterator[str]:
    if process.release != target.release.id:
        yield f"release {process.release or '(unmanaged)'} -> {target.release.id}"
    container = observed.facts.container
    image, wanted = container and container.pin, target.runtime and target.runtime.image
    if container and not container.is_ours:
        yield f"the container {container.name} is stopped, and kept for a rollback"
    if image != wanted:
        yield f"image {image or '(none)'} -> {wanted or '(none)'}"
    if process.python != target.python and "/" in target.python:
        yield f"runtime {process.python} -> {target.python}"
    if observed.facts.gpus and observed.facts.cache not in (None, target.cache):
        yield "its kernels are compiled anew, unless the host has done that before"
    before = [patch.name for patch in observed.facts.patches]
    after = [patch.name for patch in target.release.patches]
    if added := [name for name in after if name not in before]:
        yield f"patches + {some(added, 20)}"
    if removed := [name for name in before if name not in after]:
        yield f"patches - {some(removed, 20)}"


def _change_of_env(observed: WorkerObservation, target: Deployment) -> Iterator[str]:
    if observed.facts.launch is None:
        return
    live = observed.facts.launch.env
    wanted = masked_env(target.env, observed.salt)
    for name in sorted({*wanted, *live} - declared.changing_with_the_release(observed.worker)):
        if name not in wanted and observed.is_ambient(name):
            continue
        if wanted.get(name) != live.get(name):
            yield f"env {name}: {quoted(live.get(name))} -> {quoted(wanted.get(name))}"
