"""Variables: declared, on disk and in the live process."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from orchestrator.audit.checks.variables import TRUE
from orchestrator.audit.finding import CheckOutcome, Finding, gap, kind_of_drift
from orchestrator.fleet import declared
from orchestrator.observe.observation import WorkerObservation
from orchestrator.observe.values import plain, quoted
from orchestrator.remote.masking import mask_directive, masked_env, masked_words, stands_for
from orchestrator.remote.sglang.launch import Launch, LaunchContext
from orchestrator.remote.systemd.units import Unit, UnitSetting, how_to_unset, sets_itself
from orchestrator.wording import count


def expected_env(observed: WorkerObservation) -> dict[str, str]:
    """A worker is held to the release that it runs. Being behind the workspace is the code check's matter."""
    process, launch, wanted = observed.facts.process, observed.facts.launch, observed.worker.settings.env
    if launch and not observed.worker.is_declared:
        return {name: value for name, value in launch.env.items() if not observed.is_ambient(name)}
    if process and process.release and process.deployment:
        patch_env = {name: value for patch in observed.facts.patches for name, value in patch.env.items()}
        wanted = declared.environment(observed.worker, process.release, process.python, patch_env, observed.facts.cache)
        wanted[declared.DEPLOYMENT_VARIABLE] = process.deployment
    return masked_env(wanted, observed.salt)


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    launch, unit = observed.facts.launch, observed.facts.unit
    if launch is None:
        yield gap(observed, "env", "location", "launch")
        return
    if "unit" in observed.facts.unread:
        yield gap(observed, "env", "unit")
    wanted, disk = expected_env(observed), unit.env if unit else {}
    for name in sorted({*wanted, *launch.env, *disk}):
        if observed.worker.settings.ignores(name):
            continue
        if name not in wanted and observed.is_ambient(name):
            continue
        live, on_disk = launch.env.get(name), disk.get(name)
        if not _same(name, wanted.get(name), live, launch):
            yield _drift(name, wanted.get(name), live, on_disk, launch)
        elif unit and not _same(name, _value(on_disk), live, launch) and not _set_elsewhere(name, on_disk, launch):
            yield Finding(
                "env.not-restarted",
                "fail",
                name,
                f"{name} is {quoted(_value(on_disk))} on disk but {quoted(live)} in the process: "
                "changed on disk but not restarted",
                fix="undo the edit, or declare it and roll out; the next restart would apply it",
                expected=plain(live),
                actual=plain(_value(on_disk)),
                source=on_disk.source if on_disk else unit.path,
            )
    if unit:
        yield from _from_systemd(observed, launch, wanted)
    yield from _admin_calls(observed)
    yield from _unit(observed, launch)


def _from_systemd(observed: WorkerObservation, launch: Launch, wanted: Mapping[str, str]) -> Iterator[Finding]:
    for name in launch.manager_variables:
        if not (name in launch.env or name in wanted or sets_itself(name) or observed.worker.settings.ignores(name)):
            message = f"systemd now gives every unit {name}, so the next start would have it"
            yield Finding("env.host", "fail", name, message, how_to_unset(name))


def _admin_calls(observed: WorkerObservation) -> Iterator[Finding]:
    """Known only where the logging check has read the log."""
    if observed.facts.sinks is None:
        return
    fix = f"undo it with: dsv4ops restart {observed.worker.name}; or waive this finding"
    for path, calls in observed.facts.sinks.admin_calls.items():
        seen = f"its log shows {count(calls, 'call')} to {path} since it started"
        yield Finding("env.admin-call", "warn", path, f"{seen}, which may have changed how it serves", fix)


def _value(setting: UnitSetting | None) -> str | None:
    return setting.value if setting else None


def _set_elsewhere(name: str, on_disk: UnitSetting | None, launch: Launch) -> bool:
    return name in launch.wrapper_variables or (on_disk is None and name in launch.manager_variables)


def _same(name: str, one: str | None, other: str | None, launch: Launch) -> bool:
    if one is None or other is None:
        return one == other
    kind = launch.rules.types.get(name, "")
    if kind.startswith("EnvBool") and {one.lower(), other.lower()} <= set(launch.rules.booleans):
        return (one.lower() in TRUE) == (other.lower() in TRUE)
    if kind.startswith("EnvFloat"):
        with suppress(ValueError):
            return float(one) == float(other)
    return one == other or stands_for(one, other)


def _drift(name: str, wanted: str | None, live: str | None, on_disk: UnitSetting | None, launch: Launch) -> Finding:
    kind = kind_of_drift(wanted, live)
    fix = "roll out to apply what is declared, or change dsv4_env"
    if on_disk and on_disk.value == live:
        source = on_disk.source
    elif name in launch.wrapper_variables:
        source = launch.wrapper_variables[name]
    elif live is not None and name in launch.manager_variables:
        source = "systemd's own environment (systemctl show-environment)"
        fix = f"{how_to_unset(name)}, then roll out; or declare it in dsv4_env"
    elif _value(on_disk) == wanted:
        source = "the process only: it was changed on disk but not restarted"
        source += ", or a wrapper sets it" if launch.wrapped else ""
        fix = "roll out, which restarts the worker"
    else:
        source = "" if live is None else "the process only"
    if kind == "added" and source.startswith("/"):
        fix = "remove it there and restart, or roll out; or declare the variable in dsv4_env"
    wording = "another secret" if plain(wanted) == plain(live) else quoted(wanted)
    message = f"{name} is {quoted(live)}, declared {wording}"
    return Finding(f"env.{kind}", "fail", name, message, fix, plain(wanted), plain(live), source)


def _unit(observed: WorkerObservation, launch: Launch) -> Iterator[Finding]:
    settings, unit, process = observed.worker.settings, observed.facts.unit, observed.facts.process
    for path in launch.newer_files:
        message = f"{path} was changed on disk after the server started"
        yield Finding("env.file-changed", "warn", path, message, "check the edit: the next restart would apply it")
    if unit:
        for path in unit.missing_env_files:
            message = f"the unit needs {path}, which is gone: it would not start again"
            yield Finding("env.not-restarted", "fail", path, message, "restore the file, or roll out")
    if unit:
        by_script = {key: UnitSetting(value, unit.path) for key, value in launch.surroundings.directives.items()}
        yield from _directives(settings.service, replace(unit, service=unit.service | by_script), observed.salt)
    if not observed.worker.is_declared:
        return
    yield from _surroundings(observed, launch.surroundings)
    has_a_user = not observed.facts.container and (observed.deployment or "user" in settings.model_fields_set)
    if process and has_a_user and settings.user != process.user:
        yield _service_drift("the user", settings.user, process.user)
    if process and settings.python and settings.python != process.python:
        yield _service_drift("the Python", settings.python, process.python)


def _surroundings(observed: WorkerObservation, live: LaunchContext) -> Iterator[Finding]:
    """A hand-run worker is held only to what is declared. What else it has, a rollout's plan names."""
    settings = observed.worker.settings
    prefix = masked_words(settings.launch_prefix, observed.salt)
    if (prefix or observed.deployment) and not is_same_command(prefix, live.prefix):
        yield _service_drift("the launch prefix", shlex.join(prefix) or None, shlex.join(live.prefix) or None)
    if settings.working_folder and settings.working_folder not in live.folder_names:
        yield _service_drift("the working folder", settings.working_folder, live.folder)


def is_same_command(one: Sequence[str], other: Sequence[str]) -> bool:
    """numactl is /usr/bin/numactl."""
    return [word.rpartition("/bin/")[2] for word in one] == [word.rpartition("/bin/")[2] for word in other]


def _directives(service: Mapping[str, str], unit: Unit, salt: str) -> Iterator[Finding]:
    for key, value in service.items():
        on_disk = unit.service.get(key)
        # A drop-in adds to these, and the facts hold only the last one.
        if on_disk and on_disk.source != unit.path and key.startswith(("Exec", "SetCredential")):
            continue
        wanted = mask_directive(key, value.strip(), salt)
        if wanted != _value(on_disk):
            yield _service_drift(f"{key}=", wanted, _value(on_disk))


def _service_drift(subject: str, wanted: str | None, actual: str | None) -> Finding:
    wording = "another value" if plain(wanted) == plain(actual) else quoted(wanted)
    message = f"{subject} is {quoted(actual)}, declared {wording}"
    return Finding("env.service", "fail", subject, message, "roll out, or change the inventory")
