"""Trials on this machine, with no hosts."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.bisect.driver import Record, broken
from orchestrator.bisect.journal import BisectState
from orchestrator.bisect.search.space import Chosen
from orchestrator.bisect.trials.releases import DoesNotBuild, TrialReleases
from orchestrator.bisect.trials.script import Script
from orchestrator.fleet.declared import jit_caches
from orchestrator.stack import Release


def variables(release: Release) -> dict[str, str]:
    """What a test of this release adds to the environment."""
    tree = str(release.tree())
    return {
        **release.env,
        "PYTHONPATH": os.pathsep.join(filter(None, [tree, os.environ.get("PYTHONPATH")])),
        "DSV4OPS_RELEASE_DIR": tree,
        "DSV4OPS_RELEASE": release.id,
        **jit_caches(str(release.overlay.parent / "jit")),
    }


@dataclass(frozen=True)
class LocalLoader:
    state: BisectState
    releases: TrialReleases

    def ready(self, chosen: Chosen, record: Record) -> Release | None:
        try:
            return self.releases.build(chosen)
        except DoesNotBuild as error:
            record(broken(self.state, chosen, "build", error.message))
            return None


@dataclass(frozen=True)
class LocalTrials:
    loader: LocalLoader
    script: Script
    width: int = 1

    def try_sets(self, sets: Sequence[Chosen], record: Record) -> None:
        for chosen in sets:
            started = time.monotonic()
            if release := self.loader.ready(chosen, record):
                result = self.script.judge(chosen, variables(release))
                record(result.as_trial(chosen, release.id, time.monotonic() - started))
