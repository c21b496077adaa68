"""Getting deployments onto the hosts, and trying their imports, while every worker still serves."""

import json
from collections.abc import Sequence

from orchestrator.errors import Refused
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Worker
from orchestrator.fleet.store.store import Lease
from orchestrator.rollout.plan.change import Change
from orchestrator.rollout.run import interrupts
from orchestrator.stack import Release


def stage(fleet: Fleet, lease: Lease, changes: Sequence[Change]) -> None:
    permit = lease.permit(change.worker for change in changes)
    with interrupts.deferred():
        fleet.supervisor.stage(permit, [node.shipment for change in changes for node in change.nodes])


def check_imports(fleet: Fleet, changes: Sequence[Change]) -> None:
    """A patch can apply and still break every start. One host of each kind is enough to find that out."""
    untried = [change for change in changes if change.observed.release != change.target.release.id]
    by_kind = {
        (change.target.python, repr(change.target.runtime), change.target.release.tree_digest): change
        for change in untried
    }
    samples = {change.worker: change.target for change in by_kind.values()}

    def check(worker: Worker) -> None:
        modules = _patched_modules(samples[worker].release)
        problem = fleet.supervisor.try_import(worker, samples[worker], modules) if modules else None
        if problem is not None:
            raise Refused(f"a patched module does not import: {problem}", "no worker was restarted")

    fleet.clock.each(samples, check)


def _patched_modules(release: Release) -> list[str]:
    modules = []
    for path, file in json.loads(release.manifest.read_bytes())["files"].items():
        is_module = path.startswith("sglang/") and path.endswith(".py") and not path.endswith("__main__.py")
        if is_module and file["patches"]:
            modules.append(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    return modules
