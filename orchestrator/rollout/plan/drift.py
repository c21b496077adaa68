"""Why a worker needs a restart: how its live process differs from its deployment."""

from collections.abc import Iterator

from orchestrator.audit.checks import check_worker, env, flags
from orchestrator.audit.finding import CheckOutcome, Finding
from orchestrator.fleet.declared import OWN_VARIABLES
from orchestrator.fleet.supervisors.systemd.rendering import Deployment
from orchestrator.observe.observation import WorkerObservation
from orchestrator.observe.values import quoted
from orchestrator.remote.masking import mask
from orchestrator.remote.systemd.unitsyntax import directives
from orchestrator.wording import some

_REPAIRABLE = (
    *("env.added", "env.missing", "env.changed", "env.not-restarted", "env.service"),
    *("env.flag-added", "env.flag-missing", "env.flag-changed"),
    *("code.modified", "code.missing", "code.extra", "code.manifest", "code.shadowed", "code.stale-process"),
    *("logging.requests-at-run-time", "logging.dump-at-run-time"),
)


def is_drift(result: CheckOutcome) -> bool:
    """Something that a fresh start from a freshly staged deployment would not have."""
    return isinstance(result, Finding) and result.id in _REPAIRABLE


def reasons(observed: WorkerObservation, target: Deployment) -> list[str]:
    """Empty if the worker is right as it is."""
    facts, process = observed.facts, observed.facts.process
    if process is None:
        return [f"not running: {facts.gaps.get('process', facts.state.active)}"]
    found = [f"unhealthy: {facts.health_problem}"] if facts.health_problem else []
    results = check_worker(observed, ["env", "logging", "code"])
    drift = [result for result in results if isinstance(result, Finding) and is_drift(result)]
    if process.deployment != target.id:
        others = [
            each.message for each in drift if each.check != "env" or each.id.startswith(("env.flag-", "env.service"))
        ]
        return [*found, *_differences(observed, target), *others] or ["its unit changes"]
    if facts.unit is None or facts.unit.sha256 != target.unit_sha256:
        found.append("its unit file was edited")
    found += [
        f"cannot be verified: {facts.gaps[part]}" for part in ("location", "launch", "code") if part in facts.gaps
    ]
    return found + [finding.message for finding in drift]


def _differences(observed: WorkerObservation, target: Deployment) -> Iterator[str]:
    process, launch = observed.facts.process, observed.facts.launch
    assert process
    if process.release != target.release.id:
        yield f"release {process.release or '(unmanaged)'} -> {target.release.id}"
    if process.python != target.python:
        yield f"runtime {process.python} -> {target.python}"
    before, after = [patch.name for patch in observed.facts.patches], [patch.name for patch in target.release.patches]
    for sign, these, those in (("+", after, before), ("-", before, after)):
        if changed := [name for name in these if name not in those]:
            yield f"patches {sign} {some(changed, 20)}"
    kept = {key for _, key, _ in directives(target.files["unit"])}
    unit = observed.facts.unit
    if (
        lost := [key for key, each in unit.service.items() if each.source == unit.path and key not in kept]
        if unit
        else []
    ):
        yield f"the unit loses {', '.join(f'{key}=' for key in lost)} (dsv4_service can keep them)"
    if launch is None:
        return
    wanted = {name: mask(name, value, observed.salt) for name, value in target.env.items()}
    ours = {*OWN_VARIABLES, *({"PYTHONPATH", "PATH"} - observed.worker.settings.env.keys())}
    for name in sorted({*wanted, *launch.env} - ours):
        if wanted.get(name) != launch.env.get(name) and (name in wanted or not env.is_ambient(name, observed)):
            yield f"env {name}: {quoted(launch.env.get(name))} -> {quoted(wanted.get(name))}"


def wire_change(observed: WorkerObservation, target: Deployment) -> str | None:
    """A change after which this worker's KV transfer could not work with the workers that it served with before."""
    effective, launch = observed.facts.effective, observed.facts.launch
    if effective is None or launch is None:
        return None
    running = str(effective.get("version")).partition("+")[0]
    if running != target.release.base_version:
        return f"the base changes from {running} to {target.release.base_version}"
    wanted = flags.expected_flags(observed, launch)
    for dest in ("page_size", "kv_cache_dtype", "disaggregation_transfer_backend", "api_key"):
        new = wanted.get(dest)
        if not flags.same(new, launch.flags.get(dest)) and not (new and new.values == [str(effective.get(dest))]):
            return f"--{dest.replace('_', '-')} changes"
    return None
