"""Starting, stopping and restoring units, with the playbooks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.errors import HostError
from orchestrator.fleet.model import Worker, WorkerResults
from orchestrator.fleet.supervisors import shipping
from orchestrator.fleet.supervisors.supervisor import Deployment, Installation, Shipment, Switch
from orchestrator.fleet.supervisors.systemd.installation import compare
from orchestrator.fleet.supervisors.systemd.rendering import deployment_for
from orchestrator.fleet.supervisors.systemd.secrecy import secrets_of, split_arguments
from orchestrator.fleet.transport import rpc
from orchestrator.fleet.transport.ansible import Job, play
from orchestrator.fleet.transport.permit import Permit
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.facts import WorkerFacts
from orchestrator.remote.logs import tail
from orchestrator.remote.releases import deploy, hand_starts, snapshots, wayback
from orchestrator.remote.sglang import watch
from orchestrator.stack.release.built import Release


@dataclass(frozen=True)
class SystemdSupervisor:
    sessions: Sessions
    decodes: Sequence[Worker]

    def _pause(self, worker: Worker, together: Collection[Worker]) -> float:
        """Between stop and start. A decode worker that misses too few heartbeats keeps the old addresses for good."""
        is_watched = worker.role == "prefill" and any(decode not in together for decode in self.decodes)
        return worker.settings.prefill_pause if is_watched else 0

    def render(
        self, worker: Worker, release: Release, python: str, identifier: str | None = None, cache: str | None = None
    ) -> Deployment:
        return deployment_for(worker, release, python, identifier, cache)

    def installation(self, worker: Worker, facts: WorkerFacts, target: Deployment) -> Installation:
        return compare(worker, facts, target)

    def kept_launch(self, worker: Worker, deployment: str, salt: str) -> deploy.KeptLaunch | None:
        return self.sessions[worker.machine].call(deploy.kept_launch, worker.folder, deployment, salt)

    def stage(self, permit: Permit, shipments: Sequence[Shipment]) -> None:
        shipping.stage(permit, shipments, self.sessions)

    def try_import(
        self, worker: Worker, deployment: Deployment, modules: Sequence[str], alike: Sequence[Worker]
    ) -> str | None:
        command_lines = [split_arguments(each)[0] for each in alike]
        return shipping.try_import(worker, deployment, modules, command_lines, self.sessions)

    def run_checks(
        self, worker: Worker, deployment: str, python: str, checks: Mapping[str, str]
    ) -> list[deploy.PatchCheckResult]:
        return shipping.run_checks(worker, deployment, python, checks, self.sessions)

    def stop(self, permit: Permit, run: str, switches: Sequence[Switch]) -> None:
        self._switch(permit, run, switches, stop=True, start=False)

    def activate(self, permit: Permit, run: str, switches: Sequence[Switch]) -> None:
        self._switch(permit, run, switches, stop=False, start=True)

    def restart(self, permit: Permit, run: str, switches: Sequence[Switch]) -> None:
        self._switch(permit, run, switches, stop=True, start=True)

    def _switch(self, permit: Permit, run: str, switches: Sequence[Switch], stop: bool, start: bool) -> None:
        jobs, together = [], {switch.worker for switch in switches}
        for switch in switches:
            worker, set_aside = switch.worker, list(switch.set_aside)
            variables = {
                "unit": worker.unit,
                "unit_file": worker.folder.unit_file,
                "staged_unit": worker.folder.deployment(switch.deployment) / "unit",
                "set_aside": set_aside,
                "remember": rpc.request(snapshots.remember, (worker.folder, run, set_aside)),
                "stop_by_hand": rpc.request(snapshots.stop_by_hand, (worker.folder, run)),
                "stop": stop,
                "start": start,
                "pause": self._pause(worker, together),
            }
            jobs.append(Job(worker.name, worker.machine, variables))
        play("switch", jobs, self.sessions, permit).require()

    def start_anew(self, permit: Permit, workers: Sequence[Worker]) -> None:
        self._as_it_is(permit, workers, start=True)

    def retire(self, permit: Permit, workers: Sequence[Worker]) -> None:
        self._as_it_is(permit, workers, start=False)

    def _as_it_is(self, permit: Permit, workers: Sequence[Worker], start: bool) -> None:
        jobs = []
        for worker in workers:
            pause = self._pause(worker, workers)
            request = rpc.request(hand_starts.tend_by_hand, (worker.folder, start, pause))
            variables = {"unit": worker.unit, "start": start, "pause": pause, "by_hand": request}
            jobs.append(Job(worker.name, worker.machine, variables))
        play("service", jobs, self.sessions, permit).require()

    def log(self, worker: Worker, lines: int, after: tail.Bookmark | None) -> tail.LogPage:
        return self.sessions[worker.machine].call(tail.read, worker.ref, lines, after, secrets_of(worker))

    def await_start(self, worker: Worker, seconds: float) -> watch.StartState:
        return self.sessions[worker.machine].call(watch.await_start, worker.ref, seconds, secrets_of(worker))

    def condition(self, worker: Worker) -> watch.Condition:
        return self.sessions[worker.machine].call(watch.condition, worker.ref)

    def obstacles_to_return(self, worker: Worker, run: str | None, edited: list[str] | None) -> list[str]:
        return self.sessions[worker.machine].call(wayback.obstacles, worker.folder, run, edited)

    def damage(self, worker: Worker, edited: list[str] | None) -> str | None:
        return self.sessions[worker.machine].call(wayback.damage, worker.folder, edited)

    def has_snapshot(self, worker: Worker, run: str) -> bool:
        return self.sessions[worker.machine].call(snapshots.has_snapshot, worker.folder, run)

    def restore(self, permit: Permit, run: str, edited: Mapping[Worker, list[str] | None]) -> WorkerResults:
        jobs = []
        for worker, files in edited.items():
            request = rpc.request(wayback.go_back, (worker.folder, run, files, self._pause(worker, edited)))
            jobs.append(Job(worker.name, worker.machine, {"unit": worker.unit, "put_back": request}))
        failures = play("restore", jobs, self.sessions, permit).failures
        return {worker: HostError(failures[worker.name]) if worker.name in failures else None for worker in edited}

    def prune(self, permit: Permit, workers: Sequence[Worker], finished_runs: Sequence[str]) -> dict[str, str]:
        return shipping.prune(permit, workers, finished_runs, self.sessions)
