"""Behind the operator's commands, only a worker's own counters can show that it has been withdrawn."""

from collections.abc import Iterator

from orchestrator.fleet.model import Inventory
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.rollout.plan.plan import Plan
from orchestrator.wording import some

_WHY = "only its metrics can show that dsv4_withdraw_command has worked"


def problems(plan: Plan, inventory: Inventory, options: RolloutOptions) -> Iterator[str]:
    if not any(router.takes_commands for router in inventory.routers):
        return
    undeclared, unseen = [], []
    for change in plan.changes:
        if "--enable-metrics" not in change.worker.settings.flags:
            undeclared.append(change.worker.name)
        elif change.observed.healthy and not (change.observed.facts.effective or {}).get("enable_metrics", True):
            unseen.append(change.worker.name)
    if undeclared:
        yield f"{some(undeclared)}: {_WHY}; add enable-metrics to dsv4_flags"
    if unseen and not options.allow_downtime:
        way_on = "--allow-downtime takes the command on trust until the worker has restarted"
        yield f"{some(unseen)}: it runs without --enable-metrics, and {_WHY}; {way_on}"
