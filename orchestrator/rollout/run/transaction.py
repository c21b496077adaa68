"""A run under the lease: its record, and each thing that it can do to workers and routers.

A step is recorded before it is taken, so the record never claims less than was done, and any checkout can finish or
undo the run from it. A rollout and a bisect are both written in these terms, and so both have their guards.
"""

from collections.abc import Collection, Iterable, Sequence

from orchestrator.errors import CannotTell, Refused
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker, WorkerResults, names, of_role
from orchestrator.fleet.store.record import Run, Stage, WorkerStep
from orchestrator.fleet.store.store import Lease
from orchestrator.fleet.supervisors.supervisor import Deployment, Switch
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.fleet.traffic.traffic import ForeignRouter, RouterStopped
from orchestrator.fleet.transport import parallel
from orchestrator.observe.service import Service
from orchestrator.rollout.plan import capacity
from orchestrator.rollout.run import interrupts, roster
from orchestrator.rollout.run.arrivals import Arrivals
from orchestrator.rollout.run.departure import DirectDeparture, RoutedDeparture
from orchestrator.rollout.run.draining import await_idle
from orchestrator.rollout.run.monitor import FleetMonitor, Look
from orchestrator.rollout.run.outage import Outage
from orchestrator.rollout.run.progress import Progress

_START_POLL = 5


class CapacityLost(CannotTell):
    """Going on would leave a gap in service that nobody has allowed."""


class Transaction:
    def __init__(self, fleet: Fleet, lease: Lease, run: Run, progress: Progress) -> None:
        self.fleet = fleet
        self.lease = lease
        self.run = run
        self.progress = progress
        self.steps, self.gone = roster.match(run, fleet)
        self.monitor = FleetMonitor(fleet, self._routing_without_intruders, self._expected_in_routers)
        self.started = set(self.restarting(self.at("proven", "done")))
        """The workers that this run has started on its deployments, and has not stopped again."""
        self.departure = RoutedDeparture(self) if fleet.inventory.routers else DirectDeparture(self)
        self.outage = Outage(fleet.clock, self._report_gap)
        self.arrivals = Arrivals(fleet, progress, run.events, goes_on_unseen=run.options.allow_downtime)

    # The record

    def at(self, *stages: Stage) -> list[Worker]:
        return [worker for worker, step in self.steps.items() if step.stage in stages]

    def restarting(self, workers: Iterable[Worker]) -> list[Worker]:
        """Those of them that this run restarts."""
        return [worker for worker in workers if self.steps[worker].restart]

    def mark(self, workers: Iterable[Worker], stage: Stage) -> None:
        for worker in workers:
            self.steps[worker].stage = stage
        self.save()

    def save(self) -> None:
        with interrupts.deferred():
            self.lease.save(self.run)

    def _report_gap(self, seconds: float) -> None:
        self.progress.step(f"service is back, after a gap of {seconds:.0f} s")
        self.run.events.append(f"service had a gap of {seconds:.0f} s")

    def retarget(self, worker: Worker, deployment: Deployment) -> None:
        """For a run that tries one deployment after another."""
        step = self.steps[worker]
        step.deployment, step.python = deployment.id, deployment.python

    # Traffic

    def service(self) -> Service:
        return self.monitor.look().service

    def read_routing(self) -> Routing:
        routing = self.fleet.traffic.routing()
        for router, facts in routing.routers.items():
            if facts.is_stopped:
                raise RouterStopped.on(router)
            if facts.is_foreign:
                raise ForeignRouter.on(router, facts)
        return routing

    def _routing_without_intruders(self) -> Routing:
        """Where generations are incompatible, a withdrawn worker that a router has taken back in crashes others."""
        routing = self.read_routing()
        if self.run.incompatible and (intruders := list(filter(routing.took_back, self.steps))):
            self.progress.step(f"warning: a router took {names(intruders)} back in; withdrawing again")
            self.withdraw(intruders)
            return self.read_routing()
        return routing

    def _expected_in_routers(self) -> list[Worker]:
        return [worker for worker in self.at("pending", "done", "restored") if self.steps[worker].was_serving]

    def outage_without(self, workers: Collection[Worker], service: Service) -> str | None:
        """Why these cannot leave. One that served nobody before this run can, unless it now stands in for another."""
        staying = service.without(workers).capacity
        served = [worker for worker, step in self.steps.items() if step.was_serving]
        served += [worker for worker in staying if worker not in self.steps]

        def stands_in(worker: Worker) -> bool:
            owed = min(len(of_role(served, worker.role)), worker.settings.min_serving)
            return len(of_role(staying, worker.role)) < owed

        needed = [worker for worker in workers if worker in served or stands_in(worker)]
        return capacity.shortfall(needed, service.without(set(workers) - set(needed)))

    def require_spare(self, workers: Collection[Worker]) -> Look:
        """Raises unless what stays is known to serve without them."""

        def gap(look: Look) -> str | None:
            if self.run.options.allow_downtime:
                return None
            # One that is drained could still be readmitted, which a stop puts an end to.
            drained = [worker for worker in workers if self.steps[worker].was_serving and look.is_healthy(worker)]
            return self.outage_without(workers, look.service.admitting(drained))

        look = self.monitor.look_until(lambda look: not gap(look), about=workers)
        if why := gap(look):
            raise CapacityLost(f"workers were lost meanwhile: {why}")
        # Between two crashes a worker looks healthy.
        staying = (self.started & look.service.capacity).difference(workers)
        if crashed := [worker for worker in self.steps if worker in staying and look.conditions[worker].has_crashed]:
            raise CannotTell(f"{names(crashed)} crashed on this release")
        return look

    def withdraw(self, workers: Collection[Worker]) -> None:
        with interrupts.deferred():
            self.require_routed(self.fleet.traffic.withdraw(self.lease, workers))

    def admit(self, workers: Collection[Worker]) -> None:
        with interrupts.deferred():
            self.require_routed(self.fleet.traffic.admit(self.lease, workers))
        self._have_admitted(workers)

    def _have_admitted(self, workers: Collection[Worker]) -> None:
        self.progress.workers(workers, "serving")
        self.outage.back(workers)
        self.arrivals.expect(workers)

    def require_routed(self, results: WorkerResults) -> None:
        for error in results.values():
            if error:
                raise error

    def dismiss(self, gone: Iterable[WorkerStep]) -> None:
        """Withdraw workers whose hosts have left the inventory."""
        urls = {step.url for step in gone if step.url} - {worker.url for worker in self.fleet.inventory.workers}
        if urls:
            self.fleet.traffic.dismiss(self.lease, sorted(urls))

    def hand_over(self, ready: Sequence[Worker], rivals: Sequence[Worker], gone: Sequence[WorkerStep] = ()) -> None:
        """Admit workers of one generation. If the other is incompatible it leaves first, once these can replace it.

        `gone` are rivals too.
        """
        if not self.run.incompatible:
            self.admit(ready)
            return
        look = self.monitor.look()
        evicted = [worker for worker in rivals if worker in look.service.busy]
        vacated = {worker.role for worker in evicted}
        vacated |= {step.role for step in gone if step.url and look.routing.lists(step.url)}
        if not vacated <= {worker.role for worker in ready}:
            return
        with interrupts.deferred():
            # All of them, since a rival that is dead now would be readmitted by a restarted router.
            self.dismiss(gone)
            self.are_leaving(evicted)
            self.withdraw(rivals)
            self.await_eviction(evicted)
            self.admit(ready)
        self.progress.workers(evicted, "out of the router")

    def await_eviction(self, evicted: Sequence[Worker]) -> None:
        """A balancer that still used them would pair them with the other generation."""
        parallel.require(self.arrivals.await_end(evicted, serving=()))

    def take_out(self, workers: Sequence[Worker]) -> None:
        """Drain them, if the fleet can spare them."""
        self.require_spare(workers)
        self.mark([worker for worker in workers if self.steps[worker].stage == "pending"], "out")
        self.departure.on_taking_out(workers)

    def are_leaving(self, workers: Collection[Worker]) -> None:
        self.outage.leaving(workers, self.monitor.last_seen, self.fleet.inventory.workers)

    def await_idle(self, workers: Sequence[Worker]) -> WorkerResults:
        # A worker that was hung already never becomes idle, and has no request that could still finish.
        must_answer = {worker: self.steps[worker].was_healthy for worker in workers}
        return await_idle(self.fleet, self.progress, must_answer, "cut" if self.run.options.cut_requests else "undo")

    # Processes. Each of these is for workers that were taken out.

    def stop(self, workers: Sequence[Worker]) -> None:
        self.clear_to_stop(workers)
        self.progress.workers(workers, "stopping")
        with interrupts.deferred():
            self.fleet.supervisor.stop(self.lease.permit(workers), self.run.id, self._switches(workers))

    def start(self, workers: Sequence[Worker]) -> None:
        """After `stop`."""
        self.progress.workers(workers, "starting")
        with interrupts.deferred():
            self.fleet.supervisor.activate(self.lease.permit(workers), self.run.id, self._switches(workers))
        self._have_started(workers)

    def restart(self, workers: Sequence[Worker]) -> None:
        self.clear_to_stop(workers)
        self.progress.workers(workers, "restarting")
        with interrupts.deferred():
            self.fleet.supervisor.restart(self.lease.permit(workers), self.run.id, self._switches(workers))
        self._have_started(workers)

    def put_back(self, workers: Sequence[Worker]) -> None:
        """Start them on what they ran before this run, and leave them out of the routers."""
        self.clear_to_stop(workers)
        self.mark(workers, "restoring")
        self.progress.workers(workers, "restoring")
        edited = {worker: self.steps[worker].edited for worker in workers}
        with interrupts.deferred():
            parallel.require(self.fleet.supervisor.restore(self.lease.permit(workers), self.run.id, edited))
        self.withdraw(workers)
        self.await_start_withdrawn(workers)
        self.mark(workers, "out")

    def await_start_withdrawn(self, workers: Sequence[Worker]) -> None:
        parallel.require(self.await_start(workers))
        # A router that started while they were down has been waiting to take them in.
        self.withdraw(workers)

    def _have_started(self, workers: Sequence[Worker]) -> None:
        self.started.update(workers)
        # A router that took them in just as they were stopped would send them users as soon as they are up.
        self.withdraw(workers)

    def clear_to_stop(self, workers: Sequence[Worker]) -> None:
        """A drain, a baseline or a trial takes minutes, in which anything may have changed."""
        if self.require_spare(workers).routing.lists_any(workers):
            self.take_out(workers)
            self.require_spare(workers)
        self.departure.before_stop(workers)
        parallel.require(self.arrivals.require_still_ended(workers, self.monitor.last_seen.capacity))
        self.started.difference_update(workers)
        self.mark(workers, "switching")

    def _switches(self, workers: Sequence[Worker]) -> list[Switch]:
        return [Switch(worker, self.steps[worker].deployment, self.steps[worker].set_aside) for worker in workers]

    def await_start(self, workers: Sequence[Worker]) -> WorkerResults:
        """One crash ends the wait for all of them, since the wave cannot succeed. A crash is a `Refused`."""
        self.progress.workers(workers, "loading")
        crashed: list[Worker] = []
        return self.fleet.clock.attempt(workers, lambda worker: self.watch_start(worker, crashed))

    def watch_start(self, worker: Worker, crashed: list[Worker]) -> None:
        """Gives up once anything is in `crashed`, to which it adds the worker if that does not come up."""
        clock, timeout = self.fleet.clock, worker.settings.start_timeout
        started = clock.now()
        while not crashed:
            state = self.fleet.supervisor.await_start(worker, _START_POLL)
            waited = clock.now() - started
            if state.ready:
                self.progress.workers([worker], f"up after {waited:.0f} s")
                self.departure.on_start(worker)
                return
            if state.crash:
                crashed.append(worker)
                raise Refused(f"{worker.unit} crashed at start:\n{state.crash}")
            if waited > timeout:
                crashed.append(worker)
                raise Refused(f"{worker.unit} is not healthy after {timeout:.0f} s (dsv4_start_timeout)")
