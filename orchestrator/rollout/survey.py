"""Reading what a plan needs from the hosts, and building what they should run. Changes no host."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from orchestrator.fleet import declared
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.observe.gather import gather
from orchestrator.observe.observation import FleetObservation
from orchestrator.remote.releases.readiness import HostSurvey
from orchestrator.rollout.plan.change import Change
from orchestrator.rollout.plan.plan import Plan, make_plan
from orchestrator.stack import Platform, Release
from orchestrator.stack.release.lineage import Lineage

_OTHERS_DEADLINE = 90


@dataclass(frozen=True)
class ReleaseSource:
    """One release, which is built for whichever platforms the hosts turn out to have."""

    stack: str
    base_version: str
    build: Callable[[Platform, Sequence[str]], Release]
    """Also takes the compute capabilities of the fleet's GPUs."""
    lineage: Lineage | None = None


def observe(fleet: Fleet) -> FleetObservation:
    """The workers that --limit leaves out count too, as capacity and as partners. Only they may be unreachable."""
    inventory = fleet.inventory
    chosen = gather(fleet, inventory.chosen, ["env", "logging", "code", "health"], inventory.routers).require_all()
    left_out = [worker for worker in inventory.workers if worker.host not in inventory.selected]
    others = gather(fleet, left_out, ["env", "health"], deadline=_OTHERS_DEADLINE)
    return replace(chosen, workers=[*chosen.workers, *others.workers])


def plan_for(fleet: Fleet, observation: FleetObservation, source: ReleaseSource, options: RolloutOptions) -> Plan:
    workers = fleet.inventory.chosen
    pythons = {worker: declared.runtime_python(worker, source.base_version) for worker in workers}
    hosts = fleet.clock.each(workers, lambda worker: fleet.hosts.survey(worker, pythons[worker]))

    capabilities = sorted({gpu.compute_cap for observed in observation.workers for gpu in observed.facts.gpus or ()})
    platforms = {worker: _platform(host) for worker, host in hosts.items()}
    built = {platform: source.build(platform, capabilities) for platform in dict.fromkeys(platforms.values())}
    releases = {worker: built[platform] for worker, platform in platforms.items()}
    staged = fleet.clock.each(workers, lambda worker: fleet.hosts.staged(worker, releases[worker]))

    changes = []
    for observed in observation.workers:
        worker = observed.worker
        if worker in hosts:
            target = fleet.supervisor.render(worker, releases[worker], pythons[worker])
            installation = fleet.supervisor.installation(worker, observed.facts, target)
            changes.append(Change(observed, hosts[worker], target, staged[worker], installation))
    return replace(make_plan(fleet.inventory, fleet.topology, observation, changes, options), lineage=source.lineage)


def with_ways_back(fleet: Fleet, plan: Plan, changes: Sequence[Change]) -> Plan:
    """The plan, with what stands in the way of undoing each of these changes."""
    by_worker = {change.worker: change for change in changes}

    def look_back(worker: Worker) -> Change:
        obstacles = fleet.supervisor.obstacles_to_return(worker, None, by_worker[worker].edited)
        return replace(by_worker[worker], obstacles_to_return=obstacles)

    checked = fleet.clock.each(by_worker, look_back)
    return replace(plan, changes=[checked.get(change.worker, change) for change in plan.changes])


def _platform(host: HostSurvey) -> Platform:
    runtime = host.runtime
    return Platform(runtime.python, runtime.machine, runtime.glibc) if runtime else Platform.local()
