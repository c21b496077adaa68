"""Reading what a plan needs from the hosts, and building what they should run. Changes no host."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from orchestrator.fleet import declared
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker, nodes_of
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.fleet.supervisors.nodes import tagged
from orchestrator.fleet.supervisors.supervisor import Deployment
from orchestrator.observe.gather import Depth, gather
from orchestrator.observe.observation import FleetObservation
from orchestrator.remote.facts import WorkerFacts
from orchestrator.remote.releases.readiness import HostSurvey
from orchestrator.rollout.plan.caches import cache_for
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
    image_pins: Mapping[str, str] = field(default_factory=dict)


def observe(fleet: Fleet, against_record: Depth | None = "sampled") -> FleetObservation:
    """The workers that --limit leaves out count too, as capacity and as partners. Only they may be unreachable."""
    inventory = fleet.inventory
    subjects = ["env", "logging", "code", "health"]
    chosen = gather(fleet, inventory.chosen, subjects, inventory.routers, against_record=against_record).require_all()
    left_out = [worker for worker in inventory.workers if worker.host not in inventory.selected]
    others = gather(fleet, left_out, ["env", "health"], deadline=_OTHERS_DEADLINE)
    return replace(chosen, workers=[*chosen.workers, *others.workers])


def plan_for(fleet: Fleet, observation: FleetObservation, source: ReleaseSource, options: RolloutOptions) -> Plan:
    workers = fleet.inventory.chosen
    pythons = {node: declared.runtime_python(node, source.base_version) for node in nodes_of(workers)}
    hosts = fleet.clock.each(
        pythons, lambda node: fleet.hosts.survey(node, pythons[node], declared.image_runtime(node, source.image_pins))
    )

    capabilities = sorted({gpu.compute_cap for observed in observation.nodes for gpu in observed.facts.gpus or ()})
    platforms = {node: _platform(hosts[worker]) for worker in workers for node in worker.nodes}
    built = {platform: source.build(platform, capabilities) for platform in dict.fromkeys(platforms.values())}
    releases = {worker: built[platform] for worker, platform in platforms.items()}
    staged = fleet.clock.each(hosts, lambda node: fleet.hosts.staged(node, releases[node]))

    observed = {each.worker: each for each in observation.nodes}

    def change_of(node: Worker, target: Deployment) -> Change:
        installation = fleet.supervisor.installation(node, observed[node].facts, target)
        others = [change_of(*each) for each in zip(node.followers, target.of_followers, strict=True)]
        return Change(observed[node], hosts[node], target, staged[node], installation, of_followers=others)

    def target_of(worker: Worker) -> Deployment:
        """Another cache is no reason for a restart, so a worker that needs none keeps the one that it has."""
        render, facts = (
            partial(fleet.supervisor.render, worker, releases[worker], pythons[worker]),
            observed[worker].facts,
        )
        if facts.cache and (same := render(cache=facts.cache)).id == _deployment_of(facts):
            return same
        return render(cache=cache_for(observed[worker], hosts[worker], releases[worker], pythons[worker]))

    changes = [change_of(worker, target_of(worker)) for worker in workers]
    return replace(make_plan(fleet.inventory, fleet.topology, observation, changes, options), lineage=source.lineage)


def _deployment_of(facts: WorkerFacts) -> str | None:
    """Of its process; or, while it is down, of its unit."""
    if facts.process:
        return facts.process.deployment
    setting = facts.unit.env.get(declared.DEPLOYMENT_VARIABLE) if facts.unit else None
    return setting.value if setting else None


def with_ways_back(fleet: Fleet, plan: Plan, changes: Sequence[Change]) -> Plan:
    """The plan, with what stands in the way of undoing each of these changes."""
    by_worker = {change.worker: change for change in changes}

    def look_back(worker: Worker) -> Change:
        obstacles = fleet.supervisor.obstacles_to_return(worker, None, by_worker[worker].edited)
        return replace(by_worker[worker], obstacles_to_return=[*obstacles, *_to_a_start(by_worker[worker], obstacles)])

    checked = fleet.clock.each(by_worker, look_back)
    return replace(plan, changes=[checked.get(change.worker, change) for change in plan.changes])


def _to_a_start(change: Change, known: Sequence[str]) -> Iterator[str]:
    """A rollback makes a JIT cache anew, and the preflight has its own word on that disk."""
    for node in change.nodes:
        boot, caches = node.observed.facts.boot, f"{node.worker.settings.root}/cache"
        if boot:
            for subject, why in boot.obstacles.items():
                if not (subject.startswith(caches) or any(subject in each for each in known)):
                    yield from tagged(node.worker, [why])


def _platform(host: HostSurvey) -> Platform:
    runtime = host.runtime
    return Platform(runtime.python, runtime.machine, runtime.glibc) if runtime else Platform.local()
