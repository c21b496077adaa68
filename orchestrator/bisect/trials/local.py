"""Trials on this machine, with no hosts."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestrator.bisect.driver import Record, broken
from orchestrator.bisect.journal import BisectState
from orchestrator.bisect.scope import Scope
from orchestrator.bisect.search.space import Chosen
from orchestrator.bisect.trials.script import Script
from orchestrator.errors import BadInput, Refused
from orchestrator.fleet.declared import jit_caches
from orchestrator.stack import Platform, Release, Stack, build_release
from orchestrator.stack.release.builder import Builder


class DoesNotBuild(Refused):
    pass


@dataclass(frozen=True)
class Releases:
    """Builds the release of each trial."""

    stack: Stack
    scope: Scope
    announce: Callable[[str], None]
    builder: Builder | None = None
    gpus: Sequence[str] = ()

    def build(self, chosen: Chosen, platform: Platform | None = None, gpus: Sequence[str] = ()) -> Release:
        with_, without = self.scope.toggles(chosen)
        try:
            return build_release(
                self.stack,
                with_=with_,
                without=without,
                platform=platform,
                builder=self.builder,
                gpus=self.gpus or gpus,
                announce=self.announce,
            )
        except (Refused, BadInput) as error:
            raise DoesNotBuild(error.message) from error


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
    releases: Releases

    def ready(self, chosen: Chosen, record: Record) -> Release | None:
        try:
            return self.releases.build(chosen)
        except DoesNotBuild as error:
            record(broken(self.state, chosen, "build", error.message))
            return None


@dataclass(frozen=True)
class LocalBench:
    loader: LocalLoader
    script: Script
    width: int = 1

    def try_sets(self, sets: Sequence[Chosen], record: Record) -> None:
        for chosen in sets:
            started = time.monotonic()
            if release := self.loader.ready(chosen, record):
                result = self.script.judge(chosen, variables(release))
                record(result.as_trial(chosen, release.id, time.monotonic() - started))
