"""One worker as it is, beside what it should run."""

from dataclasses import dataclass
from functools import cached_property

from orchestrator.fleet.model import Worker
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

    @property
    def worker(self) -> Worker:
        return self.observed.worker

    @cached_property
    def reasons(self) -> list[str]:
        """Why it must be restarted. Empty if it need not be."""
        return drift.reasons(self.observed, self.target, self.installation)

    @property
    def is_repair(self) -> bool:
        """Whether a restart would put it on the deployment that it has already."""
        return self.installation.is_target or self.observed.deployment == self.target.id

    @property
    def shipment(self) -> Shipment:
        return Shipment(self.worker, self.target, self.staged)
