"""Reasons not to start, found before anything restarts."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from orchestrator.audit.checks import env, variables
from orchestrator.errors import BadInput, did_you_mean
from orchestrator.fleet import declared
from orchestrator.fleet.model import Inventory
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.remote.masking import PLACEHOLDER
from orchestrator.remote.process.flags import parse_flags
from orchestrator.remote.sglang import registry
from orchestrator.rollout.plan.plan import Change, Plan
from orchestrator.userfiles import read_text
from orchestrator.wording import some

_OVERRIDING = {"ExecStart", "User", "WorkingDirectory", "RootDirectory", "RootImage", "Type", "UnsetEnvironment"}
_MUST_AGREE = (
    "page_size",
    "kv_cache_dtype",
    "disaggregation_transfer_backend",
    "served_model_name",
    "tool_call_parser",
)
_ENCODING_VARIABLES = ("SGLANG_DEFAULT_THINKING", "SGLANG_DSV4_REASONING_EFFORT")


def problems(plan: Plan, inventory: Inventory, options: RolloutOptions) -> list[str]:
    """Each names the workers that have it, and the way out."""
    package = str(plan.release.tree() / "sglang")
    flags = registry.flag_registry(package)
    rules = registry.env_rules(package, sorted({name for change in plan.restarts for name in change.target.env}))
    found: dict[str, list[str]] = {}
    for change in plan.restarts:
        for problem in (
            *_host(change),
            *_runtime(change),
            *_gpus(change),
            *_overrides(change),
            *_settings(change, flags, rules),
        ):
            found.setdefault(problem, []).append(change.worker.name)
    dests = {name: entry["dest"] for name, entry in flags.items()}
    return [
        *(f"{some(workers)}: {problem}" for problem, workers in found.items()),
        *_agreement(inventory, dests),
        *_routers(plan, inventory),
        *_reach(plan, inventory, options),
    ]


@cache
def _unpacked_size(wheel: Path) -> int:
    with zipfile.ZipFile(wheel) as archive:
        return sum(max(entry.file_size, 4096) for entry in archive.infolist())


def _host(change: Change) -> Iterator[str]:
    host, settings, release = change.host, change.worker.settings, change.target.release
    if not host.has_user:
        yield f"there is no user {settings.user}; run dsv4ops provision, or set dsv4_user"
    if not host.has_model:
        yield f"the model folder {settings.model_path} does not exist"
    # The files, their bytecode, and the wheel on its way in.
    needed = (
        2**20 if change.staged.intact else 3 * sum(map(_unpacked_size, (release.base_wheel, *release.component_wheels)))
    )
    if host.free_bytes < needed:
        yield f"{settings.root} has {host.free_bytes >> 20} MB of disk space free, and needs {needed >> 20} MB"
    process = change.observed.facts.process
    if process and not process.owns_port:
        yield f"a process outside {change.worker.unit} holds its port; stop it"


def requirements(lock: str | None, base: tuple[str, ...]) -> list[Requirement]:
    text = read_text(Path(lock)).replace("\\\n", " ") if lock else "\n".join(base)
    lines = (re.split(r"(?:^|\s)(?:#|--?[a-z])", line)[0].strip() for line in text.splitlines())
    try:
        return [Requirement(line) for line in lines if line]
    except InvalidRequirement as error:
        raise BadInput(f"{lock}: not a requirements file: {' '.join(str(error).split())}") from error


def _runtime(change: Change) -> Iterator[str]:
    runtime, lock = change.host.runtime, change.worker.settings.runtime_lock
    if runtime is None:
        yield f"there is no runtime at {change.target.python}; run dsv4ops provision, or set dsv4_python"
        return
    installed: dict[str, str] = {canonicalize_name(name): version for name, version in runtime.packages.items()}
    platform = {
        "python_version": runtime.python,
        "python_full_version": runtime.python,
        "platform_machine": runtime.machine,
    }
    platform |= {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "extra": ""}
    built = {canonicalize_name(wheel.name.partition("-")[0]) for wheel in change.target.release.component_wheels}
    wrong = [
        f"{each.name} is {installed.get(canonicalize_name(each.name), 'missing')}, needs {each.specifier or 'any'}"
        for each in requirements(lock, change.target.release.base_requirements)
        if (not each.marker or each.marker.evaluate(platform))
        and canonicalize_name(each.name) not in {"sglang", *built}
        if (version := installed.get(canonicalize_name(each.name))) is None
        or not each.specifier.contains(version, prereleases=True)
    ]
    if wrong:
        against = "dsv4_runtime_lock" if lock else "the base's pins (dsv4_runtime_lock replaces them)"
        yield f"the runtime {change.target.python} differs from {against}: {some(wrong)}"


def _gpus(change: Change) -> Iterator[str]:
    facts = change.observed.facts
    present = {"sm" + gpu.compute_cap.replace(".", "") for gpu in facts.gpus or ()}
    for patch in change.target.release.patches:
        if patch.gpu and not (present and present <= set(patch.gpu)):
            has = ", ".join(sorted(present)) or facts.gaps.get("gpus", "no GPU")
            yield f"the patch {patch.name} is for {', '.join(patch.gpu)}, and the host has {has}; disable the patch"


def _overrides(change: Change) -> Iterator[str]:
    facts, ignores = change.observed.facts, change.worker.settings.ignores
    for drop_in in facts.unit.drop_ins if facts.unit else ():
        names = [name for name in drop_in.variables if name in change.target.env or not ignores(name)]
        sets = [*(f"{key}=" for key in dict.fromkeys(drop_in.keys) if key in _OVERRIDING), *names]
        if sets and drop_in.path not in change.set_aside:
            yield (
                f"the drop-in {drop_in.path} would override the release ({some(sets)}); "
                "move that to the inventory, and remove it"
            )
    for name in facts.launch.manager_variables if facts.launch else ():
        if name not in change.target.env and not ignores(name) and not env.is_systemds(name):
            yield f"systemd gives every unit {name}; run systemctl unset-environment {name}, or set dsv4_env_ignore"


def _settings(change: Change, known: Mapping[str, Mapping[str, object]], rules: registry.EnvRules) -> Iterator[str]:
    settings = change.worker.settings
    dests = {name: str(entry["dest"]) for name, entry in known.items()}
    given = {
        **settings.env,
        **declared.keys(change.worker),
        **{flag: " ".join(each) for flag, each in settings.flags.items()},
    }
    for name in (name for name, value in given.items() if value == PLACEHOLDER):
        yield f"{name} is still the placeholder {PLACEHOLDER}; put its value in the inventory"
    for flag in parse_flags(declared.flag_words(settings.flags), dests).values():
        if not flag.known:
            yield f"the release has no flag {flag.name}; {did_you_mean(flag.name, known) or 'remove it'}"
        elif known[flag.name]["switch"] and flag.values:
            yield f"{flag.name} is a switch and takes no value; write true or false, without quotes"
        elif known[flag.name]["needs_value"] and not flag.values:
            yield f"{flag.name} needs a value, and YAML reads true, on and yes as a bare switch; put it in quotes"
    for name, value in change.target.env.items():
        finding = None if settings.ignores(name) else variables.judge(name, value, rules)
        if finding and finding.id != "env.renamed":
            yield f"{finding.message} ({finding.fix})"


def _agreement(inventory: Inventory, dests: Mapping[str, str]) -> Iterator[str]:
    values: dict[str, dict[str, list[str]]] = {}
    for worker in inventory.workers:
        flags = parse_flags(declared.arguments(worker), dests)
        mine = {
            f"--{dest.replace('_', '-')}": " ".join(flags[dest].values) if dest in flags else "unset"
            for dest in _MUST_AGREE
        }
        for subject, value in (
            mine | {name: worker.settings.env.get(name, "unset") for name in _ENCODING_VARIABLES}
        ).items():
            values.setdefault(subject, {}).setdefault(value, []).append(worker.name)
    for subject, camps in values.items():
        if len(camps) > 1:
            sides = "; ".join(f"{value} on {some(workers)}" for value, workers in camps.items())
            yield f"prefill and decode workers must agree on {subject}, which is {sides}"
    if len({(worker.settings.api_key, worker.settings.admin_api_key) for worker in inventory.workers}) > 1:
        yield "the API keys must be the same on every worker: the router forwards one key to both roles"


def _routers(plan: Plan, inventory: Inventory) -> Iterator[str]:
    for seen in plan.observation.routers:
        host, facts = seen.router.host, seen.facts
        if facts.members is None:
            yield f"{host}: the router is {facts.active} ({facts.problem}); start it, or run dsv4ops provision"
            continue
        if facts.starts_with is None:
            yield (
                f"{host}: the router's unit does not list its workers, so a restart of the router could readmit a "
                "canary; dsv4ops provision writes a unit that does, with no restart"
            )
        listed = {member.url for member in facts.members}
        strangers = sorted(listed - {worker.url for worker in inventory.workers})
        absent = [change.worker.url for change in plan.restarts if change.healthy and change.worker.url not in listed]
        if strangers and absent:
            yield f"{host}: the router has {some(strangers)} but not {some(absent)}; correct dsv4_address or the router"


def _reach(plan: Plan, inventory: Inventory, options: RolloutOptions) -> Iterator[str]:
    if plan.incompatible and plan.serving - set(inventory.chosen):
        yield f"{plan.incompatible}, so every worker must move in one rollout; leave out --limit"
    for worker in plan.canary.workers if plan.canary and "soak" not in options.accept else ():
        if worker.settings.soak_seconds and "--enable-metrics" not in worker.settings.flags:
            yield f"{worker.name}: the soak needs enable-metrics in dsv4_flags; or set dsv4_soak_seconds to 0"
