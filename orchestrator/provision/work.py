"""Making bare hosts ready: the service's user, a runtime, and the router's unit. No worker is started or stopped."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.fleet import declared, recording
from orchestrator.fleet.connect import fleet_over
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Inventory, Place, Worker, nodes_of
from orchestrator.fleet.transport.ansible import Job, play
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.observe.gather import gather
from orchestrator.provision.router import RouterWork, plan_router
from orchestrator.provision.runtimes import ReleaseFor, image_job, runtime_job
from orchestrator.remote.routers import earlier
from orchestrator.remote.routers.diffs import FileChange

_INSTALL_SECONDS = 6 * 3600
"""A GPU runtime is many GB to download."""


@dataclass(frozen=True)
class Work:
    fleet: Fleet
    sessions: Sessions
    runtimes: list[Job]
    routers: list[RouterWork]

    @property
    def summary(self) -> list[str]:
        lines = []
        for job in self.runtimes:
            if job.variables["create_user"]:
                lines.append(f"{job.name}: create the user {job.variables['user']}")
            if job.variables["image"]:
                lines.append(f"{job.name}: pull the image {job.variables['image']}")
            if job.variables["venv"]:
                lines.append(f"{job.name}: build the runtime {job.variables['venv']}")
        for work in self.routers:
            lines += work.summary
        return lines

    @property
    def diffs(self) -> list[tuple[str, FileChange]]:
        """With its host, each existing file that would be replaced or removed."""
        return [(work.router.host, change) for work in self.routers for change in work.comparison.changes]

    def carry_out(self) -> list[str]:
        """Returns warnings."""
        with self.fleet.store.lease("provisioning") as lease:
            inventory = self.fleet.inventory
            places: list[Place] = [*inventory.chosen, *inventory.routers]
            # One machine's jobs in turn: two at once could both create its user.
            pending = list(self.runtimes)
            while pending:
                batch = list({job.machine: job for job in pending}.values())
                play("provision", batch, self.sessions, lease.permit(places), _INSTALL_SECONDS).require()
                pending = [job for job in pending if job not in batch]
            number = self._next_number()
            jobs = [work.job(lease.token, number) for work in self.routers]
            play("router", jobs, self.sessions, lease.permit(work.router for work in self.routers)).require()
            recorded = recording.record(self.fleet, {work.router: "provisioned" for work in self.routers})
        return list(recording.failures(recorded))

    def _next_number(self) -> int:
        """One for all routers, so that an undo can tell which of them changed together."""
        routers = self.fleet.inventory.routers
        last = [self.sessions[router.machine].call(earlier.last_number, router.folder) for router in routers]
        return max(last, default=0) + 1


def plan_work(
    inventory: Inventory,
    sessions: Sessions,
    base_version: str,
    release_for: ReleaseFor,
    replace_unread: bool = False,
    image_pins: Mapping[str, str] | None = None,
) -> Work:
    fleet = fleet_over(sessions, inventory)
    observation = gather(fleet, inventory.chosen, [], inventory.routers).require_all()
    observation.refuse_if_busy()

    routers = [
        router for router in inventory.routers if router.host in inventory.selected and not router.takes_commands
    ]
    router_work = [plan_router(router, inventory, observation, sessions, replace_unread) for router in routers]
    places: list[Place] = [*nodes_of(inventory.chosen), *routers]

    def job_for(place: Place) -> Job | None:
        if isinstance(place, Worker) and (image := declared.image_runtime(place, image_pins or {})):
            return image_job(place, image, sessions)
        return runtime_job(place, nodes_of(inventory.workers), sessions, base_version, release_for)

    jobs = fleet.clock.each(places, job_for)
    # Workers on one machine often share a user and a runtime.
    runtimes = {
        (job.machine, job.variables["user"], job.variables["venv"], job.variables["image"]): job
        for job in jobs.values()
        if job
    }
    return Work(fleet, sessions, list(runtimes.values()), [work for work in router_work if work])
