"""What a rollout would do, worked out from live facts. Changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from orchestrator.errors import CannotTell
from orchestrator.fleet import declared
from orchestrator.fleet.model import Inventory, Pair, Worker
from orchestrator.fleet.store import store
from orchestrator.fleet.store.record import AFTER_BISECT, RolloutOptions, WorkerStep
from orchestrator.fleet.supervisors.systemd.rendering import Deployment, deployment_for
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.observe.gather import gather, require_all
from orchestrator.observe.observation import FleetObservation, WorkerObservation
from orchestrator.remote.releases import readiness
from orchestrator.rollout.plan import drift, waves
from orchestrator.stack import Platform, Release

Build = Callable[[Platform, Sequence[str]], Release]
"""The release for a platform and for these compute capabilities."""


@dataclass(frozen=True)
class Change:
    observed: WorkerObservation
    host: readiness.HostSurvey
    target: Deployment
    staged: readiness.StagedRelease
    reasons: list[str]
    set_aside: list[str]
    """Drop-ins that do nothing but add undeclared variables."""

    @property
    def worker(self) -> Worker:
        return self.observed.worker

    @property
    def healthy(self) -> bool:
        return self.observed.facts.process is not None and not self.observed.facts.health_problem


@dataclass
class Plan:
    release: Release
    observation: FleetObservation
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

    def step(self, change: Change) -> WorkerStep:
        """The change as a run records it."""
        process, unit, target = change.observed.facts.process, change.observed.facts.unit, change.target
        return WorkerStep(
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


def refuse_if_busy(observation: FleetObservation) -> None:
    for observed in observation.routers:
        if observed.lock:
            raise CannotTell(
                f"the fleet is locked: {store.describe(observed.lock)}", "wait, or break the lock: dsv4ops unlock"
            )
        if run := observed.unfinished:
            if run.kind == "bisect":
                raise CannotTell(f"a bisect by {run.owner} has workers out of the router", AFTER_BISECT)
            state, way = ("is held", "promote") if run.outcome == "held" else ("did not finish", "rollout --resume")
            raise CannotTell(
                f"the rollout of {run.release} by {run.owner} {state}", f"dsv4ops {way}, or dsv4ops rollback"
            )


def make_plan(
    inventory: Inventory,
    sessions: Sessions,
    base_version: str,
    build: Build,
    options: RolloutOptions,
    has_lock: bool = False,
) -> Plan:
    observation = require_all(
        gather(sessions, inventory.chosen, ["env", "logging", "code", "health"], inventory.routers)
    )
    if not has_lock:
        refuse_if_busy(observation)
    pythons = {worker: declared.runtime_python(worker, base_version) for worker in inventory.chosen}

    def survey(worker: Worker) -> readiness.HostSurvey:
        settings = worker.settings
        return sessions[worker.machine].call(
            readiness.survey, settings.root, pythons[worker], settings.user, settings.model_path or ""
        )

    hosts = parallel.each(inventory.chosen, survey)
    capabilities = sorted({gpu.compute_cap for observed in observation.workers for gpu in observed.facts.gpus or ()})
    platforms = {worker: _platform(host) for worker, host in hosts.items()}
    releases = {platform: build(platform, capabilities) for platform in set(platforms.values())}

    def staged(worker: Worker) -> readiness.StagedRelease:
        release = releases[platforms[worker]]
        return sessions[worker.machine].call(
            readiness.staged, worker.settings.root, release.id, release.base_sha256, release.tree_digest
        )

    states, changes = parallel.each(inventory.chosen, staged), []
    for observed in observation.workers:
        worker = observed.worker
        target = deployment_for(worker, releases[platforms[worker]], pythons[worker])
        strays = _stray_drop_ins(observed, target)
        reasons = [*drift.reasons(observed, target), *(f"{path} is set aside" for path in strays)]
        changes.append(Change(observed, hosts[worker], target, states[worker], reasons, strays))
    plan = Plan(changes[0].target.release, observation, changes, _serving(inventory, observation, changes))
    _schedule(plan, inventory, options)
    return plan


def _platform(host: readiness.HostSurvey) -> Platform:
    runtime = host.runtime
    return Platform(runtime.python, runtime.machine, runtime.glibc) if runtime else Platform.local()


def _stray_drop_ins(observed: WorkerObservation, target: Deployment) -> list[str]:
    own_folder = f"{observed.worker.place.unit_file}.d/"
    return [
        drop_in.path
        for drop_in in (observed.facts.unit.drop_ins if observed.facts.unit else ())
        if drop_in.path.replace("/run/", "/etc/", 1).startswith(own_folder)
        and drop_in.keys
        and set(drop_in.keys) <= {"Environment", "EnvironmentFile"}
        and not {"*", *target.env} & set(drop_in.variables)
        and not all(observed.worker.settings.ignores(name) for name in drop_in.variables)
    ]


def _serving(inventory: Inventory, observation: FleetObservation, changes: Sequence[Change]) -> set[Worker]:
    """A router takes minutes to notice a dead worker, so its word alone is not enough."""
    dead = {change.worker for change in changes if not change.healthy}
    return inventory.listed_by_all([observed.facts for observed in observation.routers]) - dead


def _schedule(plan: Plan, inventory: Inventory, options: RolloutOptions) -> None:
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
        drift.wire_change(change.observed, change.target) for change in plan.restarts if change.worker in plan.serving
    )
    plan.incompatible = next(filter(None, changes), None)
    if plan.incompatible:
        gaps.insert(
            0, f"{plan.incompatible}, so old and new workers cannot share the router: all traffic moves at once"
        )
    plan.downtime = next(filter(None, gaps), None)
