"""Reasons not to start, found before anything restarts. Each names the workers that have it, and the way out."""

import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from orchestrator.audit.checks import variables
from orchestrator.errors import Doubt, Refused, did_you_mean
from orchestrator.fleet import agreement, declared
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Inventory, Worker, by_role
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.gates.registry import WAY_BACK, Suite
from orchestrator.remote.masking import PLACEHOLDER
from orchestrator.remote.process.flags import parse_flags
from orchestrator.remote.sglang import registry
from orchestrator.remote.sglang.arguments import RemovedOptions, flag_registry, removed_options
from orchestrator.remote.systemd.scripts import expanded_in
from orchestrator.rollout.plan import metrics, runtime
from orchestrator.rollout.plan.change import Change
from orchestrator.rollout.plan.plan import Plan
from orchestrator.wording import some


@dataclass(frozen=True)
class _Accepted:
    """The flags and the environment variables that the release's own source knows."""

    flags: Mapping[str, Mapping[str, Any]]
    """Empty if they could not be read."""
    env: registry.EnvRules
    removed: RemovedOptions

    @property
    def dests(self) -> dict[str, str]:
        return {name: entry["dest"] for name, entry in self.flags.items()}


def problems(plan: Plan, fleet: Fleet, options: RolloutOptions, suite: Suite) -> list[str]:
    package = str(plan.release.tree() / "sglang")
    given = sorted({name for change in plan.restarts for node in change.nodes for name in node.target.env})
    accepted = _Accepted(flag_registry(package), registry.env_rules(package, given), removed_options(package))

    if not accepted.flags:
        why = "cannot tell from its source which flags the release has; its own parser judges them once it is staged"
        warnings.warn(why, Doubt, stacklevel=1)

    affected: dict[str, list[str]] = {}
    for change in plan.changes:
        for node in change.nodes:
            own = _of_a_worker(node, accepted) if change.reasons else ()
            for problem in [*own, *_way_back(node, options)]:
                affected.setdefault(problem, []).append(node.worker.name)
    to_withdraw = [change.worker for change in plan.restarts if change.observed.healthy]
    return [
        *(f"{some(workers)}: {problem}" for problem, workers in affected.items()),
        *(_disagreements(fleet.inventory, accepted) if fleet.inventory.routers else ()),
        *fleet.traffic.obstacles(plan.routing, to_withdraw),
        *metrics.problems(plan, fleet.inventory, options),
        *_limit(plan, fleet.inventory),
        *plan.stale_addresses,
        *_gates(plan, options, suite),
    ]


def require_none(found: Sequence[str]) -> None:
    if found:
        raise Refused("preflight: " + "\n       ".join(found), "nothing was changed")


def _of_a_worker(change: Change, accepted: _Accepted) -> Iterator[str]:
    yield from _host(change)
    yield from runtime.problems(change)
    yield from _gpus(change)
    yield from change.installation.obstacles
    yield from _placeholders(change)
    yield from _flags(change, accepted)
    yield from _env(change, accepted)
    yield from _nodes(change, accepted)


def _nodes(change: Change, accepted: _Accepted) -> Iterator[str]:
    def shared(node: Worker) -> dict[str, str]:
        return agreement.shared_by_nodes(parse_flags(declared.arguments(node), accepted.dests), node.settings.env)

    worker, launch = change.worker, change.observed.facts.launch
    for node in worker.followers:
        ours, theirs = shared(worker), shared(node)
        if differing := sorted(name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)):
            yield f"its node {node.host} is declared to differ in {some(differing)}; set that for their group"
    live = launch.flags["nnodes"].values if launch and "nnodes" in launch.flags else ["1"]
    if worker.span:
        return
    for size in {*live, *worker.settings.flags.get("--nnodes", ())} - {"1"}:
        yield f"it spans {size} machines, and the others would be left as they are; name them in dsv4_nodes"


def _way_back(change: Change, options: RolloutOptions) -> Iterator[str]:
    if change.obstacles_to_return and WAY_BACK not in options.accept:
        fix = f"put that right; only a rollout can go on with no way back: rollout --accept {WAY_BACK} --reason TEXT"
        yield f"it could not be rolled back: {'; '.join(change.obstacles_to_return)}; {fix}"


def _host(change: Change) -> Iterator[str]:
    host, settings = change.host, change.worker.settings
    yield from host.obstacles
    if not host.has_user:
        yield f"there is no user {settings.user}; run dsv4ops provision, or set dsv4_user"
    closure, named = change.observed.facts.closure, " ".join(declared.arguments(change.worker))
    if closure:
        for defect in closure.differences:
            if defect.change in ("truncated", "closed") and defect.source.partition("@")[0] in named:
                yield f"{defect.subject} is cut short or unreadable, so the worker would not start again; restore it"
    if not host.has_model:
        yield f"the model folder {settings.model_path} does not exist"
    needed = _bytes_needed(change)
    if host.free_bytes < needed:
        yield f"{settings.root} has {host.free_bytes >> 20} MB of disk space free, and needs {needed >> 20} MB"
    process = change.observed.facts.process
    if process and not process.owns_port:
        yield f"a process outside {change.worker.unit} holds its port; stop it"


def _bytes_needed(change: Change) -> int:
    caches = change.host.caches
    # A new cache will grow as large as the others.
    for_a_cache = 0 if change.target.cache in caches else max(caches.values(), default=0)
    if change.staged.intact:
        return for_a_cache + 2**20
    release = change.target.release
    # The files, their bytecode, and the wheel on its way in.
    return for_a_cache + 3 * sum(map(_unpacked_size, (release.base_wheel, *release.component_wheels)))


@cache
def _unpacked_size(wheel: Path) -> int:
    with zipfile.ZipFile(wheel) as archive:
        return sum(max(entry.file_size, 4096) for entry in archive.infolist())


def _gpus(change: Change) -> Iterator[str]:
    facts = change.observed.facts
    present = {"sm" + gpu.compute_cap.replace(".", "") for gpu in facts.gpus or ()}
    for patch in change.target.release.patches:
        if patch.gpu and not (present and present <= set(patch.gpu)):
            has = ", ".join(sorted(present)) or facts.unread.get("gpus", "no GPU")
            yield f"the patch {patch.name} is for {', '.join(patch.gpu)}, and the host has {has}; disable the patch"


def _placeholders(change: Change) -> Iterator[str]:
    settings = change.worker.settings
    flags = {flag: " ".join(values) for flag, values in settings.flags.items()}
    values = [*{**settings.env, **declared.keys(change.worker), **flags}.items()]
    values += [("a word of dsv4_launch_prefix", word) for word in settings.launch_prefix]
    values += [
        ("an option of dsv4_container_args", PLACEHOLDER) for each in settings.container_args if PLACEHOLDER in each
    ]
    values += [("a line of dsv4_before_start", line) for line in settings.before_start]
    for name, value in values:
        if value == PLACEHOLDER:
            yield f"{name} is still the placeholder {PLACEHOLDER}; put its value in the inventory"


def _flags(change: Change, accepted: _Accepted) -> Iterator[str]:
    known = accepted.flags
    given, removed = change.worker.settings.flags, accepted.removed
    yield from (f"the release refuses {name}; {removed.flags[name]}" for name in given if name in removed.flags)
    # One that was removed could pass as the abbreviation of another.
    words = declared.flag_words({name: values for name, values in given.items() if name not in removed.flags})
    if not known:
        return
    for dest, flag in parse_flags(words, accepted.dests).items():
        if better := removed.values.get(dest, {}).get(" ".join(flag.values)):
            yield f"the release refuses {flag.name} {flag.values[0]}; use {better}"
        elif not flag.known:
            yield f"the release has no flag {flag.name}; {did_you_mean(flag.name, known) or 'remove it'}"
        elif known[flag.name]["switch"] and flag.values:
            yield f"{flag.name} is a switch and takes no value; write true or false, without quotes"
        elif known[flag.name]["needs_value"] and not flag.values:
            yield f"{flag.name} needs a value, and YAML reads true, on and yes as a bare switch; put it in quotes"


def _env(change: Change, accepted: _Accepted) -> Iterator[str]:
    used = expanded_in("\n".join(change.worker.settings.before_start))
    for name, value in change.target.env.items():
        if change.worker.settings.ignores(name):
            continue
        finding = variables.judge(name, value, accepted.env, has_another_reader=name in used)
        if finding and finding.id != "env.renamed":
            yield f"{finding.message} ({finding.fix})"


def _disagreements(inventory: Inventory, accepted: _Accepted) -> Iterator[str]:
    camps: dict[agreement.Term, dict[str, list[str]]] = {}
    for worker in inventory.workers:
        for term, value in agreement.declared_terms(worker, accepted.dests).items():
            camps.setdefault(term, {}).setdefault(value, []).append(worker.name)
    disputed = {term: sides for term, sides in camps.items() if len(sides) > 1}
    for term, sides in disputed.items():
        if not term.is_secret:
            values = "; ".join(f"{value} on {some(workers)}" for value, workers in sides.items())
            roles = " and ".join(by_role(inventory.workers))
            yield f"{roles} workers must agree on {term.as_declared}, which is {values}"
    if any(term.is_secret for term in disputed):
        yield "the API keys must be the same on every worker: the router forwards one key to all"


def _limit(plan: Plan, inventory: Inventory) -> Iterator[str]:
    if plan.incompatible and plan.service.busy.difference(inventory.chosen):
        yield f"{plan.incompatible}, so every worker must move in one rollout; leave out --limit"
    if plan.incompatible and plan.undeclared:
        others = f"the router has {some(plan.undeclared)}, which would not move"
        yield f"{plan.incompatible}, and {others}; add it to the inventory, or take it out of the router"


def _gates(plan: Plan, options: RolloutOptions, suite: Suite) -> Iterator[str]:
    for worker in plan.canary_workers:
        for gate in suite.for_worker(worker.settings):
            if gate.name not in options.accept:
                yield from (f"{worker.name}: {obstacle}" for obstacle in gate.obstacles(worker))
