"""The things that a rollout and a rollback do to workers and routers."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.errors import CannotTell, Dsv4Error, Refused
from orchestrator.fleet import declared
from orchestrator.fleet.model import Inventory, Router, Worker
from orchestrator.fleet.store.record import Run, WorkerStep
from orchestrator.fleet.store.store import Ledger
from orchestrator.fleet.transport import parallel, rpc
from orchestrator.fleet.transport.ansible import Job, PlayOutcome, play
from orchestrator.fleet.transport.rpc import HostError
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.masking import is_secret
from orchestrator.remote.releases import deploy
from orchestrator.remote.routers import sglang_router
from orchestrator.remote.sglang import watch
from orchestrator.rollout.run import interrupts
from orchestrator.rollout.run.progress import Progress

_POLL = 10
_ROUTER_START = 30


def _accounts_for(facts: sglang_router.RouterFacts, worker: Worker) -> bool:
    return worker.url in facts.held or any(member.url == worker.url for member in facts.members or ())


@dataclass
class Fleet:
    inventory: Inventory
    sessions: Sessions
    ledger: Ledger
    run: Run
    progress: Progress
    undoing: bool = False
    """A rollback goes on where a rollout would stop: past a stopped router, or a record that cannot be written."""
    _lost: set[Worker] = field(default_factory=set)

    def step(self, worker: Worker) -> WorkerStep:
        step = self.run.step(worker)
        assert step, worker
        return step

    def at(self, *stages: str) -> list[Worker]:
        return [worker for worker in self.inventory.workers if (step := self.run.step(worker)) and step.stage in stages]

    def restarting(self, workers: Iterable[Worker]) -> list[Worker]:
        return [worker for worker in workers if self.step(worker).restart]

    def save(self) -> None:
        try:
            with interrupts.deferred():
                self.ledger.save(self.run)
        except HostError:
            if not self.undoing:
                raise

    def mark(
        self, workers: Iterable[Worker], stage: Literal["out", "switching", "proven", "done", "restoring", "restored"]
    ) -> None:
        """Recorded before the step that it announces, so the record never claims less than was done."""
        for worker in workers:
            self.step(worker).stage = stage
        self.save()

    def serving(self) -> set[Worker]:
        """A router that is restarting lists nobody, and taking that at its word would put every worker in one wave."""
        deadline = time.monotonic() + _ROUTER_START
        while True:
            routers = parallel.each(self.inventory.routers, self._describe)
            running = [facts for facts in routers.values() if facts.active not in ("inactive", "failed")]
            if not self.undoing and len(running) < len(routers):
                raise CannotTell("a router is stopped")
            expected = [worker for worker in self.at("pending", "done", "restored") if self.step(worker).was_serving]
            absent = {worker for worker in expected for facts in running if not _accounts_for(facts, worker)}
            problem = next((facts.problem for facts in running if facts.members is None), None)
            if not (problem or absent - self._lost) or time.monotonic() > deadline:
                break
            time.sleep(0.5)
        if problem:
            raise CannotTell(problem)
        self._lost = absent
        dead = {worker for worker in self.at("pending") if not self.step(worker).was_healthy}
        return self.inventory.listed_by_all(running) - dead

    def _describe(self, at: Router) -> sglang_router.RouterFacts:
        return self.sessions[at.machine].call(sglang_router.describe, at.access, "")

    def is_healthy(self, worker: Worker) -> bool:
        return self.sessions[worker.machine].call(watch.is_healthy, worker.unit)

    def route(self, out: Collection[Worker] = (), into: Collection[Worker] = (), free: Collection[Worker] = ()) -> None:
        """Take `out` from every router, then put `into` in. `free` stays out, but is no longer held."""

        def change(at: Router, hold: Collection[Worker], admit: Collection[Worker]) -> None:
            urls, members, key = (
                [each.url for each in hold],
                [each.member for each in admit],
                self.inventory.workers[0].settings.api_key,
            )
            running = self.sessions[at.machine].call(
                sglang_router.change, at.access, urls, members, [each.url for each in free], key
            )
            if not running and not self.undoing:
                raise CannotTell(f"the router ({at.settings.router_unit}) is stopped")

        with interrupts.deferred():
            if out or free:
                parallel.each(self.inventory.routers, lambda at: change(at, out, ()))
            if into:
                parallel.each(self.inventory.routers, lambda at: change(at, (), into))
        self.progress.workers(into, "serving")

    def serve(self, ready: Sequence[Worker], rivals: Sequence[Worker]) -> None:
        """Admit workers of one generation. An incompatible other one leaves first, once these can replace it."""
        serving = self.serving()
        evicted = [worker for worker in rivals if worker in serving] if self.run.incompatible else []
        if {worker.role for worker in evicted} <= {worker.role for worker in ready}:
            # A rival that is dead now would be readmitted by a restarted router.
            self.route(out=rivals if self.run.incompatible else (), into=ready)
            self.progress.workers(evicted, "out of the router")

    def drain(self, workers: Sequence[Worker]) -> dict[Worker, Dsv4Error | None]:
        def wait(worker: Worker) -> None:
            deadline = time.monotonic() + worker.settings.drain_timeout
            while busy := self._in_flight(worker, min(_POLL, worker.settings.drain_timeout)):
                self.progress.workers([worker], f"draining: {busy} in flight")
                if time.monotonic() > deadline and self.undoing:
                    return
                if time.monotonic() > deadline:
                    message = f"{busy} requests are still in flight after {worker.settings.drain_timeout:.0f} s"
                    raise CannotTell(message, "raise dsv4_drain_timeout, or stop clients that bypass the router")

        self.route(out=workers)
        self.progress.workers(workers, "draining")
        results = parallel.attempt(workers, wait)
        # A router that was restarting just then may have taken them in from its old command line.
        if self.serving() & set(workers):
            return self.drain(workers)
        return results

    def _in_flight(self, worker: Worker, wait: float) -> int:
        # A hung worker never becomes idle, and has no request that could still finish.
        strict = self.step(worker).was_healthy and not self.undoing
        return self.sessions[worker.machine].call(watch.await_idle, worker.unit, wait, strict)

    def switch(self, workers: Sequence[Worker], stop: bool = True, start: bool = True) -> None:
        def job(worker: Worker) -> Job:
            step, place = self.step(worker), worker.place
            variables = {
                "unit": worker.unit,
                "unit_file": place.unit_file,
                "staged_unit": place.deployment(step.deployment) / "unit",
                "set_aside": step.set_aside,
                "remember": rpc.request(deploy.remember, (place, self.run.id, step.set_aside)),
            }
            return Job(worker.name, worker.machine, {**variables, "stop": stop, "start": start})

        self.progress.workers(workers, "restarting" if stop and start else "stopping" if stop else "starting")
        with interrupts.deferred():
            play("switch", [job(worker) for worker in workers], self.sessions).require()

    def restore(self, workers: Sequence[Worker]) -> PlayOutcome:
        self.progress.workers(workers, "restoring")
        jobs = [
            Job(
                each.name,
                each.machine,
                {"unit": each.unit, "put_back": rpc.request(deploy.put_back, (each.place, self.run.id))},
            )
            for each in workers
        ]
        return play("restore", jobs, self.sessions)

    def await_start(self, workers: Sequence[Worker]) -> dict[Worker, Dsv4Error | None]:
        """A crash ends the wait at once, for all of them; a slow model load is given its time."""
        crashed: list[Worker] = []

        def wait(worker: Worker) -> None:
            started, settings = time.monotonic(), worker.settings
            secrets = [
                *declared.keys(worker).values(),
                *(value for name, value in settings.env.items() if is_secret(name, value)),
            ]
            while not (crashed and not self.undoing):
                start = self.sessions[worker.machine].call(watch.await_start, worker.unit, _POLL / 2, secrets)
                if start.ready:
                    return self.progress.workers([worker], f"up after {time.monotonic() - started:.0f} s")
                if start.crash or time.monotonic() - started > settings.start_timeout:
                    crashed.append(worker)
                    late = f"{worker.unit} is not healthy after {settings.start_timeout:.0f} s (dsv4_start_timeout)"
                    raise Refused(f"{worker.unit} crashed at start:\n{start.crash}" if start.crash else late)
            return None

        self.progress.workers(workers, "loading")
        return parallel.attempt(workers, wait)
