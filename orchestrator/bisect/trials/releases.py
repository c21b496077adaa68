"""The release of each trial, and the settings that it starts with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from orchestrator.bisect.launches import GoodLaunches
from orchestrator.bisect.scope import Scope
from orchestrator.bisect.search.space import Chosen
from orchestrator.errors import BadInput, Refused
from orchestrator.rollout.survey import ReleaseSource
from orchestrator.stack import Platform, Release, Stack, build_release
from orchestrator.stack.bases.imagebase import image_pins
from orchestrator.stack.release.builder import Builder


class DoesNotBuild(Refused):
    pass


@dataclass(frozen=True)
class TrialReleases:
    stack: Stack
    scope: Scope
    announce: Callable[[str], None]
    builder: Builder | None = None
    gpus: Sequence[str] = ()
    """Those that the inventory declares, which win over those that hosts report."""
    launches: GoodLaunches = field(default_factory=GoodLaunches)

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

    def source(self, chosen: Chosen) -> ReleaseSource:
        return ReleaseSource(
            self.scope.stack, self.scope.base_version, partial(self.build, chosen), None, image_pins(self.stack.folder)
        )
