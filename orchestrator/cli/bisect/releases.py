"""Opening what a bisect builds its trials from."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator import workspace

if TYPE_CHECKING:
    from orchestrator.bisect.trials.releases import TrialReleases
    from orchestrator.fleet.model import Inventory


def trial_releases(
    inventory: "Inventory | None",
    stack: str | None,
    good: str | None,
    announce: Callable[[str], None],
    with_settings: bool = True,
) -> "TrialReleases":
    """For a bisect. With no inventory it is local, and `good` must have been built on this machine."""
    from orchestrator.bisect.launches import GoodLaunches, good_launches, rollouts_named
    from orchestrator.bisect.scope import make_scope
    from orchestrator.bisect.trials.releases import TrialReleases
    from orchestrator.stack import open_stack
    from orchestrator.stack.bases.base import open_base

    if inventory is None:
        opened = open_stack(Path.cwd(), stack)
        return TrialReleases(opened, make_scope(opened, good), announce)

    def on_hosts(release: str) -> list[str]:
        with workspace.connect(inventory) as fleet:
            for worker in inventory.chosen:
                if manifest := fleet.hosts.manifest(worker, release):
                    return [manifest]
        return []

    opened = open_stack(Path.cwd(), stack or inventory.stack)
    workspace.read_base_of(opened.name, inventory, announce)
    release, launches = good, GoodLaunches()
    if good:
        with workspace.connect(inventory) as fleet:
            rollouts = rollouts_named(fleet.store.runs(), good)
            release = rollouts[0].release if rollouts else good
            if with_settings:
                launches = good_launches(fleet, rollouts, open_base(opened).version)
    scope = make_scope(opened, release, on_hosts, launches)
    scope.good_rollout = good if good != release else None
    return TrialReleases(opened, scope, announce, workspace.remote_builder(inventory), inventory.gpus, launches)
