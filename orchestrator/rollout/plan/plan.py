"""What a rollout would do, worked out from live facts. Changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from orchestrator.errors import CannotTell
from orchestrator.fleet import declared
from orchestrator.fleet.model import Inventory, Pair, Worker
from orchestrator.fleet.store import store
from orchestrator.fleet.store.record import AFTER_BISECT, Options, Step
from orchestrator.fleet.supervisors.deployment import Deployment, deployment_for
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.observe.gather import gather, require_all
from orchestrator.observe.observation import Evidence, Seen
from orchestrator.remote.releases import readiness
from orchestrator.rollout.plan import drift, waves
from orchestrator.stack import Platform, Release

Build = Callable[[Platform, Sequence[str]], Release]
"""The release for a platform and for these compute capabilities."""


@dataclass(frozen=True)
class Change:
    seen: Seen
    host: readiness.Host
    target: Deployment
    staged: readiness.Staged
    reasons: list[str]
    set_aside: list[str]
    """Drop-ins that do nothing but add undeclared variables."""

    @property
    def worker(self) -> Worker:
        return self.seen.worker

    @property
    def healthy(self) -> bool:
        return self.seen.facts.process is not None and not self.seen.facts.health_problem


@dataclass
class Plan:
    release: Release
    evidence: Evidence
    changes: list[Change]
    """One for each chosen worker, whether or not anything about it changes."""
    serving: set[Worker]
    canary: Pair | None = None
    waves: list[list[Worker]] = field(default_factory=list)
    incompatible: str | None = None
    downtime: str | None = None

    @property
    def restarts(self) -> list[Change]:
        return [change for change in self.changes if change.reasons]

    @property
    def pending(self) -> list[Worker]:
        return [change.worker for change in self.changes if change.reasons or change.worker not in self.serving]

    def step(self, change: Change) -> Step:
        """The change as a run records it."""
        process, unit, target = change.seen.facts.process, change.seen.facts.unit, change.target
        return Step(
            host=change.worker.host,
            role=change.worker.role,
            deployment=target.id,
            python=target.python,
            restart=bool(change.reasons),
            repair=bool((unit and unit.sha256 == target.unit_sha256) or (process and process.deployment == target.id)),
            previous=process.release if process else None,
            was_serving=change.worker in self.serving,
            was_healthy=change.healthy,
            set_aside=change.set_aside,
            canary=self.canary is not None and change.worker in self.canary.workers,
        )


def refuse_if_busy(evidence: Evidence) -> None:
    for seen in evidence.routers:
        if seen.lock:
            raise CannotTell(
                f"the fleet is locked: {store.describe(seen.lock)}", "wait, or break the lock: dsv4ops unlock"
            )
        if run := seen.unfinished:
            if run.kind == "bisect":
                raise CannotTell(f"a bisect by {run.owner} has workers out of the router", AFTER_BISECT)
            state, way = ("is held", "promote") if run.outcome == "held" else ("did not finish", "rollout --resume")
            raise CannotTell(
                f"the rollout of {run.release} by {run.owner} {state}", f"dsv4ops {way}, or dsv4ops rollback"
            )


def make_plan(
    inventory: Inventory, sessions: Sessions, base_version: str, build: Build, options: Options, has_lock: bool = False
) -> Plan:
    evidence = require_all(gather(sessions, inventory.chosen, ["env", "logging", "code", "health"], inventory.routers))
    if not has_lock:
        refuse_if_busy(evidence)
    pythons = {worker: declared.runtime_python(worker, base_version) for worker in inventory.chosen}

    def survey(worker: Worker) -> readiness.Host:
        settings = worker.settings
        return sessions[worker.machine].call(
            readiness.survey, settings.root, pythons[worker], settings.user, settings.model_path or ""
        )

    hosts = parallel.each(inventory.chosen, survey)
    capabilities = sorted({gpu.compute_cap for seen in evidence.workers for gpu in seen.facts.gpus or ()})
    platforms = {worker: _platform(host) for worker, host in hosts.items()}
    releases = {platform: build(platform, capabilities) for platform in set(platforms.values())}

    def staged(worker: Worker) -> readiness.Staged:
        release = releases[platforms[worker]]
        return sessions[worker.machine].call(
            readiness.staged, worker.settings.root, release.id, release.base_sha256, release.tree_digest
        )

    states, changes = parallel.each(inventory.chosen, staged), []
    for seen in evidence.workers:
        worker = seen.worker
        target = deployment_for(worker, releases[platforms[worker]], pythons[worker])
        strays = _stray_drop_ins(seen, target)
        reasons = [*drift.reasons(seen, target), *(f"{path} is set aside" for path in strays)]
        changes.append(Change(seen, hosts[worker], target, states[worker], reasons, strays))
    plan = Plan(changes[0].target.release, evidence, changes, _serving(inventory, evidence, changes))
    _schedule(plan, inventory, options)
    return plan


def _platform(host: readiness.Host) -> Platform:
    runtime = host.runtime
    return Platform(runtime.python, runtime.machine, runtime.glibc) if runtime else Platform.local()


def _stray_drop_ins(seen: Seen, target: Deployment) -> list[str]:
    own_folder = f"{seen.worker.place.unit_file}.d/"
    return [
        drop_in.path
        for drop_in in (seen.facts.unit.drop_ins if seen.facts.unit else ())
        if drop_in.path.replace("/run/", "/etc/", 1).startswith(own_folder)
        and drop_in.keys
        and set(drop_in.keys) <= {"Environment", "EnvironmentFile"}
        and not {"*", *target.env} & set(drop_in.variables)
        and not all(seen.worker.settings.ignores(name) for name in drop_in.variables)
    ]


def _serving(inventory: Inventory, evidence: Evidence, changes: Sequence[Change]) -> set[Worker]:
    """A router takes minutes to notice a dead worker, so its word alone is not enough."""
    dead = {change.worker for change in changes if not change.healthy}
    return inventory.listed_by_all([seen.facts for seen in evidence.routers]) - dead


def _schedule(plan: Plan, inventory: Inventory, options: Options) -> None:
    pending, serving = plan.pending, set(plan.serving)
    gaps = []
    if options.canary and plan.restarts:
        changing = [change.worker for change in plan.restarts]
        plan.canary = waves.choose_canary(inventory.chosen, changing, serving, inventory.canaries)
        gaps.append(waves.shortfall(plan.canary.workers, serving))
        pending = [worker for worker in pending if worker not in plan.canary.workers]
        serving |= set(plan.canary.workers)
    for wave, before in waves.waves(pending, serving):
        plan.waves.append(wave)
        gaps.append(waves.shortfall(wave, before))
    changes = (
        drift.wire_change(change.seen, change.target) for change in plan.restarts if change.worker in plan.serving
    )
    plan.incompatible = next(filter(None, changes), None)
    if plan.incompatible:
        gaps.insert(
            0, f"{plan.incompatible}, so old and new workers cannot share the router: all traffic moves at once"
        )
    plan.downtime = next(filter(None, gaps), None)
