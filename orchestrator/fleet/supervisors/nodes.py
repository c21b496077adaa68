"""Supervising a worker that spans machines as one, with a supervisor that knows only single nodes."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from orchestrator.errors import Dsv4Error, HostError
from orchestrator.fleet import declared
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.model import Worker, WorkerResults, nodes_of
from orchestrator.fleet.supervisors.supervisor import Deployment, Installation, Shipment, Supervisor, Switch
from orchestrator.fleet.transport.permit import Permit
from orchestrator.remote.facts import WorkerFacts
from orchestrator.remote.logs.tail import Bookmark, LogPage
from orchestrator.remote.releases.deploy import KeptLaunch, PatchCheckResult
from orchestrator.remote.sglang.watch import Condition, StartState
from orchestrator.stack.release.built import Release

R = TypeVar("R")


def tagged(node: Worker, paths: Iterable[str]) -> list[str]:
    """A run records one list of paths for a worker. In it, a further node's are HOST: PATH."""
    return [f"{node.host}: {path}" if node.is_follower else path for path in paths]


def _own(node: Worker, paths: Sequence[str]) -> list[str]:
    places = (path.rpartition(": ") for path in paths) if node.span else (("", "", path) for path in paths)
    return [path for host, _, path in places if host == (node.host if node.is_follower else "")]


def dead_follower(node: Worker) -> str:
    return f"its node {node.host} runs no server"


@dataclass(frozen=True)
class EveryNode:
    """No node starts before all have stopped: it would meet an old one at the rendezvous, and hang when that goes."""

    inner: Supervisor
    clock: Clock

    def _each(self, worker: Worker, work: Callable[[Worker], R]) -> dict[Worker, R]:
        return self.clock.each(worker.nodes, work) if worker.followers else {worker: work(worker)}

    def render(
        self, worker: Worker, release: Release, python: str, identifier: str | None = None, cache: str | None = None
    ) -> Deployment:
        if not worker.followers:
            return self.inner.render(worker, release, python, identifier, cache)
        pythons = {node: declared.runtime_python(node, release.base_version) for node in worker.followers}
        pythons = {worker: python, **pythons}
        ids = " ".join(self.inner.render(node, release, each, cache=cache).id for node, each in pythons.items())
        shared = hashlib.sha256(ids.encode()).hexdigest()[:12]
        own, *others = (self.inner.render(node, release, each, shared, cache) for node, each in pythons.items())
        return replace(own, of_followers=others)

    def stop(self, permit: Permit, run: str, switches: Sequence[Switch]) -> None:
        self.inner.stop(permit, run, _for_each_node(switches))

    def activate(self, permit: Permit, run: str, switches: Sequence[Switch]) -> None:
        self.inner.activate(permit, run, _for_each_node(switches))

    def restart(self, permit: Permit, run: str, switches: Sequence[Switch]) -> None:
        if any(switch.worker.followers for switch in switches):
            self.stop(permit, run, switches)
            permit.confirm()
            self.activate(permit, run, switches)
        else:
            self.inner.restart(permit, run, switches)

    def start_anew(self, permit: Permit, workers: Sequence[Worker]) -> None:
        if single := [worker for worker in workers if not worker.followers]:
            self.inner.start_anew(permit, single)
        if spanning := [worker for worker in workers if worker.followers]:
            permit.confirm()
            # Between the stop and the start, only a snapshot knows how a node was started by hand.
            run = f"restart-{permit.token[:12]}"
            for error in filter(None, self.restore(permit, run, dict.fromkeys(spanning)).values()):
                raise error
            permit.confirm()
            self.prune(permit, spanning, [run])

    def retire(self, permit: Permit, workers: Sequence[Worker]) -> None:
        self.inner.retire(permit, nodes_of(workers))

    def await_start(self, worker: Worker, seconds: float) -> StartState:
        """Only the leader's answer proves anything. One that waits for a node that has crashed would wait for long."""
        states = {worker: self.inner.await_start(worker, seconds)}
        states |= self.clock.each(worker.followers, lambda node: self.inner.await_start(node, 0))
        crashes = [f"on its node {node.host}:\n{states[node].crash}" for node in worker.followers if states[node].crash]
        return (
            StartState(False, "\n".join(filter(None, [states[worker].crash, *crashes]))) if crashes else states[worker]
        )

    def condition(self, worker: Worker) -> Condition:
        conditions = self._each(worker, self.inner.condition)
        found = replace(conditions[worker], has_crashed=any(each.has_crashed for each in conditions.values()))
        for node in worker.followers:
            if not conditions[node].has_server:
                health = "down" if found.health == "down" else conditions[node].health
                return replace(found, health=health, fault=dead_follower(node))
        return found

    def obstacles_to_return(self, worker: Worker, run: str | None, edited: list[str] | None) -> list[str]:
        def obstacles(node: Worker) -> list[str]:
            is_untouched = run and worker.followers and not self.inner.has_snapshot(node, run)
            found = self.inner.obstacles_to_return(node, None if is_untouched else run, edited and _own(node, edited))
            return [_on(node, each) for each in found]

        return [each for found in self._each(worker, obstacles).values() for each in found]

    def damage(self, worker: Worker, edited: list[str] | None) -> str | None:
        found = self._each(worker, lambda node: self.inner.damage(node, edited and _own(node, edited)))
        return next((_on(node, damage) for node, damage in found.items() if damage), None)

    def has_snapshot(self, worker: Worker, run: str) -> bool:
        return any(self._each(worker, lambda node: self.inner.has_snapshot(node, run)).values())

    def restore(self, permit: Permit, run: str, edited: Mapping[Worker, list[str] | None]) -> WorkerResults:
        results: WorkerResults = dict.fromkeys(edited)
        for worker in (worker for worker in edited if worker.followers):
            try:
                # This also makes the snapshot of a node that the run never came to.
                self.stop(permit, run, [Switch(worker, "", ())])
            except Dsv4Error as error:
                results[worker] = error
            permit.confirm()
        stopped = {worker: paths for worker, paths in edited.items() if not results[worker]}
        by_node = {node: paths and _own(node, paths) for worker, paths in stopped.items() for node in worker.nodes}
        restored = self.inner.restore(permit, run, by_node)
        for worker in stopped:
            errors = [(node, failure) for node in worker.nodes if (failure := restored[node])]
            for node, failure in errors[:1]:
                results[worker] = HostError(_on(node, failure.message)) if node.is_follower else failure
        return results

    def prune(self, permit: Permit, workers: Sequence[Worker], finished_runs: Sequence[str]) -> dict[str, str]:
        return self.inner.prune(permit, nodes_of(workers), finished_runs)

    # Each of these is for one node.

    def installation(self, worker: Worker, facts: WorkerFacts, target: Deployment) -> Installation:
        return self.inner.installation(worker, facts, target)

    def kept_launch(self, worker: Worker, deployment: str, salt: str) -> KeptLaunch | None:
        return self.inner.kept_launch(worker, deployment, salt)

    def stage(self, permit: Permit, shipments: Sequence[Shipment]) -> None:
        self.inner.stage(permit, shipments)

    def try_import(
        self, worker: Worker, deployment: Deployment, modules: Sequence[str], alike: Sequence[Worker]
    ) -> str | None:
        return self.inner.try_import(worker, deployment, modules, alike)

    def run_checks(
        self, worker: Worker, deployment: str, python: str, checks: Mapping[str, str]
    ) -> list[PatchCheckResult]:
        return self.inner.run_checks(worker, deployment, python, checks)

    def log(self, worker: Worker, lines: int, after: Bookmark | None) -> LogPage:
        return self.inner.log(worker, lines, after)


def _for_each_node(switches: Sequence[Switch]) -> list[Switch]:
    return [
        Switch(node, each.deployment, _own(node, each.set_aside)) for each in switches for node in each.worker.nodes
    ]


def _on(node: Worker, text: str) -> str:
    return f"on its node {node.host}, {text}" if node.is_follower else text
