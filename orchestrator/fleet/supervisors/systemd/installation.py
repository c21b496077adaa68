"""A worker's unit and drop-ins as they are on its host, against a deployment."""

import hashlib
from collections.abc import Iterator

from orchestrator.fleet.model import Worker
from orchestrator.fleet.supervisors.supervisor import Deployment, Installation
from orchestrator.remote.closure.settings import is_recorded
from orchestrator.remote.facts import WorkerFacts
from orchestrator.remote.systemd import units
from orchestrator.remote.systemd.unitsyntax import directives
from orchestrator.wording import some

_OVERRIDING = {"ExecStart", "User", "WorkingDirectory", "RootDirectory", "RootImage", "Type", "UnsetEnvironment"}
_OF_ITS_CLIENT = {"User", "WorkingDirectory", "RemainAfterExit", "NotifyAccess", "Delegate", "PIDFile", "ExecStop"}
_OF_ITS_CLIENT |= {"ExecReload", "TimeoutStartSec", "SyslogIdentifier", "LimitNOFILE", "LimitMEMLOCK"}
"""In a unit that runs a container, these say nothing about the server."""


def compare(worker: Worker, facts: WorkerFacts, target: Deployment) -> Installation:
    beyond_the_unit = [
        *_manager_variables(worker, facts, target),
        *(facts.container.obstacles if facts.container else ()),
    ]
    unit = facts.unit
    if unit is None:
        return Installation(is_target=False, obstacles=[*_other_owner(worker, facts), *beyond_the_unit])
    set_aside = [
        drop_in.path
        for drop_in in unit.drop_ins
        if _is_own(drop_in, worker)
        and (_only_adds_variables(drop_in, worker, target) or _is_stray(drop_in, worker, facts, target))
    ]
    staying = [drop_in for drop_in in unit.drop_ins if drop_in.path not in set_aside]
    overrides = [problem for drop_in in staying for problem in _overrides(drop_in, worker, target)]
    return Installation(
        is_target=unit.sha256 in (_sha256(target.files["unit"]), _sha256(target.earlier_form)),
        dropped=_lost_directives(worker, unit, target),
        set_aside=set_aside,
        obstacles=[*overrides, *beyond_the_unit],
    )


def _other_owner(worker: Worker, facts: WorkerFacts) -> Iterator[str]:
    if owner := facts.process and facts.process.other_unit:
        yield (
            f"there is no unit {worker.unit}, and its server belongs to {owner}, which may start it again; "
            "if that unit exists only to run it, name it in dsv4_unit; if not, start the server from a login"
        )


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _is_own(drop_in: units.DropIn, worker: Worker) -> bool:
    """A drop-in for a whole family of units, such as service.d/, is not this worker's to remove. Nor is a package's."""
    return drop_in.path.startswith(("/etc/", "/run/")) and f"/{worker.unit}.service.d/" in drop_in.path


def _is_stray(drop_in: units.DropIn, worker: Worker, facts: WorkerFacts, target: Deployment) -> bool:
    """All its directives came after the record. One that overrides the release is for the operator to sort out."""
    differences = facts.closure.differences if facts.closure else []
    added = {each.subject[:-1] for each in differences if (each.source, each.change) == (drop_in.path, "added")}
    overrides = _OVERRIDING.intersection(drop_in.keys) or not {"*", *target.env}.isdisjoint(drop_in.variables)
    if any(map(worker.settings.ignores, drop_in.variables)):  # `systemctl edit` adds to the file that holds a token
        return False
    return bool(added) and not overrides and all(key in added for key in drop_in.keys if is_recorded(key))


def _only_adds_variables(drop_in: units.DropIn, worker: Worker, target: Deployment) -> bool:
    only_variables = bool(drop_in.keys) and set(drop_in.keys) <= {"Environment", "EnvironmentFile"}
    touches_declared = not {"*", *target.env}.isdisjoint(drop_in.variables)
    all_ignored = all(worker.settings.ignores(name) for name in drop_in.variables)
    return only_variables and not touches_declared and not all_ignored


def _overrides(drop_in: units.DropIn, worker: Worker, target: Deployment) -> Iterator[str]:
    keys = [f"{key}=" for key in dict.fromkeys(drop_in.keys) if key in _OVERRIDING]
    variables = [name for name in drop_in.variables if name in target.env or not worker.settings.ignores(name)]
    if keys or variables:
        yield (
            f"the drop-in {drop_in.path} would override the release ({some([*keys, *variables])}); "
            "move that to the inventory, and remove it"
        )


def _manager_variables(worker: Worker, facts: WorkerFacts, target: Deployment) -> Iterator[str]:
    if not facts.launch:
        return
    for name in facts.launch.manager_variables:
        if not (name in target.env or worker.settings.ignores(name) or units.sets_itself(name)):
            yield f"systemd gives every unit {name}; {units.how_to_unset(name)}, or set dsv4_env_ignore"


def _lost_directives(worker: Worker, unit: units.Unit, target: Deployment) -> list[str]:
    kept = {"Type", *(key for _, key, _ in directives(target.earlier_form))}
    if target.runtime:
        kept |= _OF_ITS_CLIENT
    folder = unit.service.get("WorkingDirectory")
    if folder and folder.value.startswith(f"-{worker.settings.root}/cache/"):
        kept.add("ExecStartPre")  # ours, which makes that folder
    return [key for key, setting in unit.service.items() if setting.source == unit.path and key not in kept]
