"""Making bare hosts ready: the service's user, a runtime, and the router's unit. No worker is started or stopped."""

from dataclasses import dataclass

from orchestrator.fleet.connect import fleet_over
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Inventory, Router, Worker
from orchestrator.fleet.transport.ansible import Job, play
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.observe.gather import gather
from orchestrator.provision.router import router_job
from orchestrator.provision.runtimes import Pins, runtime_job


@dataclass(frozen=True)
class Work:
    fleet: Fleet
    sessions: Sessions
    runtimes: list[Job]
    routers: list[Job]

    @property
    def summary(self) -> list[str]:
        lines = []
        for job in self.runtimes:
            if job.variables["create_user"]:
                lines.append(f"{job.name}: create the user {job.variables['user']}")
            if job.variables["venv"]:
                lines.append(f"{job.name}: build the runtime {job.variables['venv']}")
        for job in self.routers:
            lines.append(f"{job.name}: write the router's unit; a running router keeps running as it is")
        return lines

    def carry_out(self) -> None:
        with self.fleet.store.lease("provisioning"):
            # One machine's jobs in turn: two at once could both create its user.
            pending = list(self.runtimes)
            while pending:
                batch = list({job.machine: job for job in pending}.values())
                play("provision", batch, self.sessions).require()
                pending = [job for job in pending if job not in batch]
            play("router", self.routers, self.sessions).require()


def plan_work(inventory: Inventory, sessions: Sessions, base_version: str, pins: Pins) -> Work:
    fleet = fleet_over(sessions, inventory)
    observation = gather(fleet, inventory.chosen, [], inventory.routers).require_all()
    observation.refuse_if_busy()

    routers = [router for router in inventory.routers if router.host in inventory.selected]
    places: list[Worker | Router] = [*inventory.chosen, *routers]
    jobs = fleet.clock.each(places, lambda place: runtime_job(place, sessions, base_version, pins))
    # Workers on one machine often share a user and a runtime.
    runtimes = {(job.machine, job.variables["user"], job.variables["venv"]): job for job in jobs.values() if job}
    router_jobs = [router_job(router, inventory, observation, sessions) for router in routers]
    return Work(fleet, sessions, list(runtimes.values()), [job for job in router_jobs if job])
