"""One worker as it is, beside what it should run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from orchestrator.fleet.model import Worker
from orchestrator.fleet.supervisors.nodes import tagged
from orchestrator.fleet.supervisors.supervisor import Deployment, Installation, Shipment
from orchestrator.observe.observation import WorkerObservation
from orchestrator.remote.releases.readiness import HostSurvey, StagedRelease
from orchestrator.rollout.plan import drift


@dataclass(frozen=True)
class Change:
    observed: WorkerObservation
    host: HostSurvey
    target: Deployment
    staged: StagedRelease
    installation: Installation
    obstacles_to_return: Sequence[str] = ()
    """Why what it runs now would not start again, after a rollback."""
    of_followers: Sequence["Change"] = ()

    @property
    def nodes(self) -> list["Change"]:
        return [self, *self.of_followers]

    @property
    def worker(self) -> Worker:
        return self.observed.worker

    @cached_property
    def reasons(self) -> list[str]:
        """Why it must be restarted. Empty if it need not be."""
        own = drift.reasons(self.observed, self.target, self.installation)
        others = ((node.worker, reason) for node in self.of_followers for reason in node.reasons if reason not in own)
        return [*own, *(f"on its node {node.host}: {reason}" for node, reason in others)]

    @property
    def is_repair(self) -> bool:
        """Whether a restart would put it on the deployment that it has already."""
        return self.installation.is_target or self.observed.deployment == self.target.id

    @property
    def edited(self) -> list[str]:
        """The files of its release that it runs with, though they are not the manifest's."""
        code = self.observed.facts.code if self.observed.release else None
        own = [difference.path for difference in (code.differences if code else ()) if difference.kind != "missing"]
        return [*tagged(self.worker, own), *(path for node in self.of_followers for path in node.edited)]

    @property
    def set_aside(self) -> list[str]:
        return [path for node in self.nodes for path in tagged(node.worker, node.installation.set_aside)]

    @property
    def needs_way_back(self) -> bool:
        """A repair goes back to where it goes, and a worker that is down has nothing to lose."""
        return self.observed.healthy and not self.is_repair

    @property
    def shipment(self) -> Shipment:
        """A release whose bytecode was edited is put together again."""
        closure = self.observed.facts.closure if self.observed.release == self.target.release.id else None
        is_miscompiled = any(each.kind == "bytecode" for each in (closure.differences if closure else ()))
        return Shipment(
            self.worker, self.target, replace(self.staged, intact=self.staged.intact and not is_miscompiled)
        )

    @property
    def unrepaired(self) -> list[str]:
        own = drift.unrepaired(self.observed, self.target, self.installation)
        return [*tagged(self.worker, own), *(line for node in self.of_followers for line in node.unrepaired)]
