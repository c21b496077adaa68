"""Starting, stopping and restoring simulated workers."""

import hashlib
import json
from contextlib import contextmanager

from orchestrator.errors import HostError
from orchestrator.fleet import declared
from orchestrator.fleet.supervisors.supervisor import Deployment, Installation
from orchestrator.remote.releases.deploy import PatchCheckResult
from orchestrator.remote.sglang.watch import Condition, StartState
from tests.simulation import invariants
from tests.simulation.worker import Launch

_HEALTH_TIMEOUT = 20


class SimulatedSupervisor:
    def __init__(self, connection, clock):
        self._connection = connection
        self._call = connection.call
        self._clock = clock
        self._world = connection.world

    @contextmanager
    def _task(self, permit, what, worker):
        """One task of a playbook."""
        if worker.machine in permit.refusals:
            raise permit.refusals[worker.machine]
        with self._call(what, worker.host) as host:
            if permit.token not in host.permits:
                raise HostError("the lock was broken or taken over, or the host has rebooted")
            invariants.on_task(self._connection, f"{what} {worker.host}")
            yield host

    def render(self, worker, release, python, identifier=None, cache=None):
        env = declared.environment(worker, release.id, python, release.env, cache)
        text = json.dumps([declared.arguments(worker), env, python])
        identifier = identifier or hashlib.sha256(text.encode()).hexdigest()[:12]
        env[declared.DEPLOYMENT_VARIABLE] = identifier
        return Deployment(identifier, release, python, env, {"launch": text}, cache=cache)

    def installation(self, worker, facts, target):
        return Installation(is_target=facts.unit.sha256 == target.id)

    def stage(self, permit, shipments):
        invariants.on_change(self._connection, "staging")
        deployments = {shipment.worker: shipment.deployment for shipment in shipments}
        self._clock.each(deployments, lambda worker: self._stage(permit, worker, deployments[worker]))

    def _stage(self, permit, worker, deployment):
        release = deployment.release
        patches = tuple(patch.name for patch in release.patches)
        launch = Launch(
            release.base_version, tuple(declared.arguments(worker)), deployment.env, deployment.python, patches
        )
        with self._task(permit, "stage", worker) as host:
            self._connection.need_space(worker.host)
            host.releases.add(release.id)
            host.overlays.add(release.id)
            host.staged[deployment.id] = launch

    def try_import(self, worker, deployment, modules, alike):
        with self._call("import", worker.host):
            return "sglang.bad_import: ModuleNotFoundError" if "sglang.bad_import" in modules else None

    def run_checks(self, worker, deployment, python, checks):
        with self._call("check", worker.host) as host:
            if host.process:
                raise HostError(f"{worker.unit} was started again by someone else, so its GPUs are not free")
            return [PatchCheckResult(patch, line == "true", "") for patch, line in checks.items()]

    def stop(self, permit, run, switches):
        self._for_each(switches, lambda switch: self._stop(permit, run, switch))

    def activate(self, permit, run, switches):
        self._for_each(switches, lambda switch: self._activate(permit, switch))

    def restart(self, permit, run, switches):
        self._for_each(switches, lambda switch: (self._stop(permit, run, switch), self._activate(permit, switch)))

    def _for_each(self, switches, work):
        invariants.on_change(self._connection, "a switch")
        by_worker = {switch.worker: switch for switch in switches}
        self._clock.each(by_worker, lambda worker: work(by_worker[worker]))

    def _stop(self, permit, run, switch):
        with self._task(permit, "snapshot", switch.worker) as host:
            self._connection.need_space(host.name)
            host.snapshots.setdefault(run, host.unit)
        with self._task(permit, "stop", switch.worker) as host:
            # With no deployment to switch to, it is a rollback that stops all nodes before it restores any.
            invariants.on_stop(self._world, host.leader, is_switch=bool(switch.deployment))
            if not switch.deployment:
                invariants.on_put_back(self._world, host, run)
            host.stop()

    def _activate(self, permit, switch):
        with self._task(permit, "start", switch.worker) as host:
            self._connection.need_space(host.name)
            host.unit = host.staged[switch.deployment]
            host.start()

    def start_anew(self, permit, workers):
        self.retire(permit, workers)
        for worker in workers:
            with self._task(permit, "start", worker) as host:
                host.start()

    def retire(self, permit, workers):
        invariants.on_change(self._connection, "a stop")
        for worker in workers:
            with self._task(permit, "stop", worker) as host:
                invariants.on_stop(self._world, host.leader, is_switch=True)
                host.stop()

    def await_start(self, worker, seconds):
        with self._call("await-start" if seconds else "last-words", worker.host) as host:

            def is_over():
                return host.process is None or host.has_crashed

            self._world.wait_for(lambda: is_over() or host.is_ready, seconds)
            return StartState(False, "RuntimeError: planted") if is_over() else StartState(host.is_ready)

    def condition(self, worker):
        with self._call("condition", worker.host) as host:
            if host.is_hung:
                self._world.advance(_HEALTH_TIMEOUT)
            process = host.process
            if process is None:
                return Condition("down", "", host.has_crashed, has_server=False)
            health = "healthy" if host.is_ready else "doubtful" if host.is_hung else "down"
            launch = process.launch
            return Condition(health, str(process.pid), host.has_crashed, launch.release, launch.deployment)

    def obstacles_to_return(self, worker, run, edited):
        with self._call("way-back", worker.host) as host:
            release = (self._snapshot(host, run) if run else host.unit).release
            is_gone = host.lacks(release) and release not in host.overlays
            return [f"releases/{release}/manifest.json is missing or damaged"] if is_gone else []

    def damage(self, worker, edited):
        with self._call("damage", worker.host) as host:
            release = host.unit.release
            return f"releases/{release}/manifest.json is missing or damaged" if host.lacks(release) else None

    def _snapshot(self, host, run):
        if host.has_damaged_snapshots or run not in host.snapshots:
            raise HostError(f"before/{run}.json is damaged, so what it ran before is not known")
        return host.snapshots[run]

    def has_snapshot(self, worker, run):
        with self._call("has-snapshot", worker.host) as host:
            invariants.before_rollback(self._world, host, run)
            return run in host.snapshots

    def restore(self, permit, run, edited):
        if edited:
            invariants.on_change(self._connection, "a restore")
        return self._clock.attempt(edited, lambda worker: self._restore(permit, run, worker))

    def _restore(self, permit, run, worker):
        with self._task(permit, "put-back", worker) as host:
            earlier = self._snapshot(host, run)
            host.releases |= host.overlays & {earlier.release}
            invariants.on_stop(self._world, host.leader, is_switch=False)
            invariants.on_put_back(self._world, host, run)
            host.stop()
            if host.unit != earlier:
                self._connection.need_space(host.name)
            host.unit = earlier
        with self._task(permit, "start-again", worker) as host:
            host.start()

    def prune(self, permit, workers, finished_runs):
        invariants.on_change(self._connection, "pruning")
        results = self._clock.attempt(workers, lambda worker: self._prune(permit, worker, finished_runs))
        return {worker.host: error.message for worker, error in results.items() if error}

    def _prune(self, permit, worker, finished_runs):
        with self._task(permit, "prune", worker) as host:
            invariants.on_prune(self._world, host, host.snapshots.keys() & finished_runs)
            host.snapshots = {run: launch for run, launch in host.snapshots.items() if run not in finished_runs}
            needed = [host.unit, *host.snapshots.values()]
            host.staged = {identifier: launch for identifier, launch in host.staged.items() if launch in needed}
            host.releases &= {launch.release for launch in needed}
            host.overlays &= {launch.release for launch in needed}
