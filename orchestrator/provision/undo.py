"""Putting back the router's files that the last `provision` replaced. Users and runtimes stay, and nothing restarts."""

from dataclasses import dataclass

from orchestrator.errors import Refused
from orchestrator.fleet import recording
from orchestrator.fleet.connect import fleet_over
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Inventory, Router
from orchestrator.fleet.transport import rpc
from orchestrator.fleet.transport.ansible import Job, play
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.observe.gather import gather
from orchestrator.remote.routers import earlier
from orchestrator.remote.routers.diffs import FileChange
from orchestrator.remote.store import Fence
from orchestrator.wording import some


@dataclass(frozen=True)
class ProvisionUndo:
    fleet: Fleet
    sessions: Sessions
    previews: dict[Router, earlier.UndoPreview]

    @property
    def summary(self) -> list[str]:
        lines = []
        for router, preview in self.previews.items():
            lines.append(f"{router.host}: put back the router's earlier files; a running router keeps running as it is")
            if preview.removes_unit:
                lines.append(f"{router.host}: the router had no unit then, so once it stops nothing starts it again")
        return lines

    @property
    def diffs(self) -> list[tuple[str, FileChange]]:
        return [(router.host, change) for router, preview in self.previews.items() for change in preview.changes]

    def carry_out(self) -> list[str]:
        """Returns warnings."""
        with self.fleet.store.lease("undoing provision") as lease:
            jobs = [_job(router, preview, lease.token) for router, preview in self.previews.items()]
            play("router_undo", jobs, self.sessions, lease.permit(self.previews)).require()
            recorded = recording.record(self.fleet, dict.fromkeys(self.previews, "provisioned"))
        return list(recording.failures(recorded))


def plan_undo(inventory: Inventory, sessions: Sessions) -> ProvisionUndo:
    fleet = fleet_over(sessions, inventory)
    gather(fleet, [], [], inventory.routers).require_all().refuse_if_busy()

    def preview(router: Router) -> earlier.UndoPreview | None:
        return sessions[router.machine].call(earlier.preview_undo, router.folder, router.settings.router_unit)

    routers = [router for router in inventory.routers if router.host in inventory.selected]
    found = {router: each for router, each in fleet.clock.each(routers, preview).items() if each}
    # A router that the last provision left alone has an older record, which is not this undo's.
    last = max((each.number for each in found.values()), default=0)
    previews = {router: each for router, each in found.items() if each.number == last}
    for router, each in previews.items():
        if each.missing:
            message = f"{router.host}: the earlier unit could not start, since {some(each.missing)} is gone"
            raise Refused(message, "put that back first")
    return ProvisionUndo(fleet, sessions, previews)


def _job(router: Router, preview: earlier.UndoPreview, token: str) -> Job:
    arguments = (Fence(router.folder, token), router.settings.router_unit, preview.number, preview.fingerprint)
    return Job(router.host, router.machine, {"put_back": rpc.request(earlier.put_back, arguments)})
