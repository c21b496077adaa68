"""The seam for asking a worker's host about it. Nothing here changes a host, but for the record that it keeps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from orchestrator.fleet.model import Place, Router, Worker
from orchestrator.remote.closure.closure import Occasion
from orchestrator.remote.closure.router import RouterClosure
from orchestrator.remote.containers.image import ImageRuntime
from orchestrator.remote.facts import Query, WorkerFacts
from orchestrator.remote.process.processors import Processors
from orchestrator.remote.releases.code import Location
from orchestrator.remote.releases.export import SourceTree
from orchestrator.remote.releases.in_image import ImageSglang
from orchestrator.remote.releases.readiness import HostSurvey, StagedRelease
from orchestrator.remote.sglang.activity import Counters
from orchestrator.remote.sglang.pair import Answer, PairRoute, Request
from orchestrator.stack.release.built import Release


class Hosts(Protocol):
    """Each method raises HostError if the host cannot be reached, or cannot answer."""

    def facts(self, worker: Worker, query: Query, deadline: float) -> WorkerFacts: ...

    def router_closure(self, router: Router, is_deep: bool, deadline: float) -> RouterClosure: ...

    def record(self, place: Place, occasion: Occasion, is_deep: bool = False) -> int | None:
        """How many files the record has. None for a router with no unit."""

    def tokenizer(self, worker: Worker, folder: str, digest: str | None) -> Path:
        """A local copy of the one in this model folder."""

    def survey(self, worker: Worker, python: str, runtime: ImageRuntime | None) -> HostSurvey: ...

    def read_image(self, worker: Worker, engine: str, reference: str) -> ImageSglang | None:
        """None if its host does not have it."""

    def staged(self, worker: Worker, release: Release) -> StagedRelease: ...

    def manifest(self, worker: Worker, release: str) -> str | None:
        """Its text, if the host has that release."""

    def source_tree(self, worker: Worker, location: Location) -> SourceTree: ...

    def base_archive(self, worker: Worker, location: Location) -> bytes:
        """The files of its base, zipped."""

    def own_names(self, worker: Worker) -> list[str]:
        """The addresses and names of its host."""

    def processors(self, worker: Worker) -> Processors: ...

    def await_idle(self, worker: Worker, seconds: float, must_answer: bool) -> int:
        """0 once it is idle; else the requests that it still has after that long."""

    def counters(self, worker: Worker) -> Counters | None:
        """None if it exports no metrics."""

    def exchange(
        self, responder: Worker, route: PairRoute, requests: Sequence[Request], at_once: int, timeout: float
    ) -> list[Answer]:
        """Send requests from the responder's host, so that the API key stays there."""

    def exchange_with_each(
        self, relay: Worker, route: PairRoute, responders: Sequence[Worker], request: Request, timeout: float
    ) -> list[Answer]:
        """The same request by the relay's route, with each of these in its place, all sent from the relay's host."""
