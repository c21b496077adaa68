"""The seam to whatever starts and stops workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from orchestrator.fleet.model import Worker, WorkerResults
from orchestrator.fleet.transport.permit import Permit
from orchestrator.remote.containers.image import ImageRuntime
from orchestrator.remote.facts import WorkerFacts
from orchestrator.remote.logs.tail import Bookmark, LogPage
from orchestrator.remote.releases.deploy import KeptLaunch, PatchCheckResult
from orchestrator.remote.releases.readiness import StagedRelease
from orchestrator.remote.sglang.watch import Condition, StartState
from orchestrator.stack.release.built import Release


@dataclass(frozen=True)
class Deployment:
    """What a worker runs: a release, a runtime, and its rendered launch."""

    id: str
    """Covers all that decides how the worker behaves."""
    release: Release
    python: str
    env: dict[str, str] = field(repr=False)
    files: dict[str, str] = field(repr=False)
    earlier_form: str = field(default="", repr=False)
    """Its launch as release 0.1.0 wrote it. That starts the same process, so it is no reason for a restart."""
    runtime: ImageRuntime | None = None
    """If it runs in a container."""
    of_followers: Sequence["Deployment"] = ()
    """Each has this one's id."""
    cache: str = ""
    """The name of its JIT caches."""


@dataclass(frozen=True)
class Installation:
    """How a worker is set up on its host, against a deployment."""

    is_target: bool
    """Whether its next start would be that of the deployment."""
    dropped: list[str] = field(default_factory=list)
    """The directives that it has now and the deployment lacks."""
    set_aside: list[str] = field(default_factory=list)
    """Drop-ins that only add undeclared environment variables, or came after the record. A rollback restores them."""
    obstacles: list[str] = field(default_factory=list)
    """What would override the deployment, each with the way to fix it."""


@dataclass(frozen=True)
class Shipment:
    worker: Worker
    deployment: Deployment
    staged: StagedRelease
    """What its host has already."""


@dataclass(frozen=True)
class Switch:
    worker: Worker
    deployment: str
    """The id of one that is staged."""
    set_aside: Sequence[str]


class Supervisor(Protocol):
    """A method that returns no result for each worker raises HostError, and names every worker that failed."""

    def render(
        self, worker: Worker, release: Release, python: str, identifier: str | None = None, cache: str | None = None
    ) -> Deployment:
        """`identifier` is for a node, whose id covers the other nodes of its worker too."""

    def installation(self, worker: Worker, facts: WorkerFacts, target: Deployment) -> Installation: ...

    def kept_launch(self, worker: Worker, deployment: str, salt: str) -> KeptLaunch | None:
        """How an earlier deployment starts it, if its host still has that one."""

    def stage(self, permit: Permit, shipments: Sequence[Shipment]) -> None:
        """Put deployments on their hosts. No worker notices."""

    def try_import(
        self, worker: Worker, deployment: Deployment, modules: Sequence[str], alike: Sequence[Worker]
    ) -> str | None:
        """Import modules as this staged deployment would, and have its parser read the command line of each of `alike`.

        Returns what went wrong.
        """

    def run_checks(
        self, worker: Worker, deployment: str, python: str, checks: Mapping[str, str]
    ) -> list[PatchCheckResult]:
        """Run each patch's Check: line as this staged deployment would. It raises if the worker is not stopped."""

    def stop(self, permit: Permit, run: str, switches: Sequence[Switch]) -> None:
        """Before its first stop in a run, a worker's set-up is kept as that run's snapshot."""

    def activate(self, permit: Permit, run: str, switches: Sequence[Switch]) -> None:
        """Start stopped workers on their deployments."""

    def restart(self, permit: Permit, run: str, switches: Sequence[Switch]) -> None:
        """`stop`, then `activate`, with no worker waiting for another."""

    def start_anew(self, permit: Permit, workers: Sequence[Worker]) -> None:
        """Stop each, and start it as it is set up now."""

    def retire(self, permit: Permit, workers: Sequence[Worker]) -> None:
        """Stop each, and keep it from starting at boot. Its files stay."""

    def log(self, worker: Worker, lines: int, after: Bookmark | None) -> LogPage:
        """Its last lines, or all after the bookmark; without users' text and keys."""

    def await_start(self, worker: Worker, seconds: float) -> StartState: ...

    def condition(self, worker: Worker) -> Condition:
        """Now. If that is unknown, it raises."""

    def obstacles_to_return(self, worker: Worker, run: str | None, edited: list[str] | None) -> list[str]:
        """Why its snapshot of this run, or with no run its present set-up, would not start as it should.

        What `restore` repairs is not listed. `edited` are files that it is known to have run with.
        """

    def damage(self, worker: Worker, edited: list[str] | None) -> str | None:
        """What is wrong with the files of the release that it is set up to run."""

    def has_snapshot(self, worker: Worker, run: str) -> bool: ...

    def restore(self, permit: Permit, run: str, edited: Mapping[Worker, list[str] | None]) -> WorkerResults:
        """Stop each, and start it as its snapshot has it. Needs nothing but what is on the host."""

    def prune(self, permit: Permit, workers: Sequence[Worker], finished_runs: Sequence[str]) -> dict[str, str]:
        """Remove these runs' snapshots, and what nothing then needs. Returns why it failed, by host."""
