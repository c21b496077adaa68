"""Getting deployments onto the hosts, and trying their imports, while every worker still serves."""

from collections.abc import Sequence

from orchestrator.errors import Dsv4Error, Refused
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
    """A patch can apply and still break every start, and so can a flag's value. One host of each kind will do."""
    kinds: dict[tuple[str, ...], list[Change]] = {}
    for node in (node for change in changes for node in change.nodes):
        target = node.target
        if node.observed.deployment == target.id and node.observed.healthy:  # it shows that this starts
            continue
        kinds.setdefault((target.python, repr(target.runtime), target.release.tree_digest), []).append(node)
    samples = {kind[-1].worker: kind for kind in kinds.values()}

    def check(worker: Worker) -> None:
        kind = samples[worker]
        target = kind[-1].target
        is_new = any(change.observed.release != target.release.id for change in kind)
        by_flags = {(change.worker.role, repr(change.worker.settings.flags)): change.worker for change in kind}
        modules = _patched_modules(target.release) if is_new else []
        if (problem := fleet.supervisor.try_import(worker, target, modules, list(by_flags.values()))) is not None:
            raise Refused(problem, "no worker was restarted")

    fleet.clock.each(samples, check)


def import_problem(fleet: Fleet, changes: Sequence[Change]) -> Dsv4Error | None:
    try:
        check_imports(fleet, changes)
    except Dsv4Error as error:
        return error
    return None


def _patched_modules(release: Release) -> list[str]:
    modules = []
    for path, file in release.files().items():
        is_module = path.startswith("sglang/") and path.endswith(".py") and not path.endswith("__main__.py")
        if is_module and file["patches"]:
            modules.append(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    return modules
