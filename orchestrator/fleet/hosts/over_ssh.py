"""Asking hosts over SSH."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.fleet.hosts.tokenizers import fetch_tokenizer
from orchestrator.fleet.libraries import MODULES
from orchestrator.fleet.model import Place, Router, Worker
from orchestrator.fleet.transport.ssh import Session, Sessions
from orchestrator.remote import collect, discover, fetching, store
from orchestrator.remote.closure import router as router_closure
from orchestrator.remote.closure import worker as worker_closure
from orchestrator.remote.closure.closure import DEEP_SECONDS, Occasion
from orchestrator.remote.containers.image import ImageRuntime
from orchestrator.remote.facts import Query, WorkerFacts
from orchestrator.remote.layout import release_folder
from orchestrator.remote.process import processors
from orchestrator.remote.releases import code, export, in_image, readiness, staging
from orchestrator.remote.sglang import activity, pair
from orchestrator.stack.release.built import Release

_EXPORT_SECONDS = 900
_PLACES = ("PATH", "PYTHONPATH", "CUDA_HOME", "CUDA_PATH", "CXX")


def _place_of(router: Router) -> router_closure.RouterPlace:
    return router_closure.RouterPlace(router.settings.root, router.settings.router_unit, router.folder)


@dataclass(frozen=True)
class SshHosts:
    sessions: Sessions

    def _on(self, worker: Worker) -> Session:
        return self.sessions[worker.machine]

    def facts(self, worker: Worker, query: Query, deadline: float) -> WorkerFacts:
        return self._on(worker).within(deadline, collect.collect, query)

    def router_closure(self, router: Router, is_deep: bool, deadline: float) -> router_closure.RouterClosure:
        return self.sessions[router.machine].within(deadline, router_closure.compare, _place_of(router), is_deep)

    def record(self, place: Place, occasion: Occasion, is_deep: bool = False) -> int | None:
        session, seconds = self.sessions[place.machine], _EXPORT_SECONDS + DEEP_SECONDS * is_deep
        if isinstance(place, Router):
            return session.within(seconds, router_closure.record, _place_of(place), occasion, is_deep)
        return session.within(seconds, worker_closure.record, place.folder, occasion, is_deep)

    def tokenizer(self, worker: Worker, folder: str, digest: str | None) -> Path:
        return fetch_tokenizer(self._on(worker), worker.ref, folder, digest)

    def survey(self, worker: Worker, python: str, runtime: ImageRuntime | None) -> readiness.HostSurvey:
        settings = worker.settings
        model, program, folder = (
            settings.model_path or "",
            next(iter(settings.launch_prefix), None),
            settings.working_folder,
        )
        tooling = readiness.Tooling(MODULES, {name: settings.env[name] for name in _PLACES if name in settings.env})
        if runtime:
            return self._on(worker).call(
                readiness.survey_image, settings.root, runtime, python, model, program, folder, tooling
            )
        return self._on(worker).call(
            readiness.survey, settings.root, python, settings.user, model, program, folder, tooling
        )

    def read_image(self, worker: Worker, engine: str, reference: str) -> in_image.ImageSglang | None:
        return self._on(worker).within(_EXPORT_SECONDS, in_image.read_image, engine, reference)

    def staged(self, worker: Worker, release: Release) -> readiness.StagedRelease:
        root = worker.settings.root
        return self._on(worker).call(readiness.staged, root, release.id, release.base_sha256, release.tree_digest)

    def manifest(self, worker: Worker, release: str) -> str | None:
        folder = release_folder(worker.settings.root, release)
        return self._on(worker).call(store.read, folder, staging.MANIFEST, 1).get(staging.MANIFEST)

    def source_tree(self, worker: Worker, location: code.Location) -> export.SourceTree:
        return self._on(worker).within(_EXPORT_SECONDS, fetching.source_tree, worker.ref, location)

    def base_archive(self, worker: Worker, location: code.Location) -> bytes:
        return base64.b64decode(self._on(worker).within(_EXPORT_SECONDS, export.base_archive, location))

    def own_names(self, worker: Worker) -> list[str]:
        return self._on(worker).call(discover.own_names)

    def processors(self, worker: Worker) -> processors.Processors:
        return self._on(worker).call(processors.observe)

    def await_idle(self, worker: Worker, seconds: float, must_answer: bool) -> int:
        return self._on(worker).call(activity.await_idle, worker.ref, seconds, must_answer)

    def counters(self, worker: Worker) -> activity.Counters | None:
        return self._on(worker).call(activity.counters, worker.ref)

    def exchange(
        self, responder: Worker, route: pair.PairRoute, requests: Sequence[pair.Request], at_once: int, timeout: float
    ) -> list[pair.Answer]:
        deadline = responder.settings.gate_timeout + timeout
        return self._on(responder).within(deadline, pair.exchange, route, list(requests), at_once, timeout)

    def exchange_with_each(
        self, relay: Worker, route: pair.PairRoute, responders: Sequence[Worker], request: pair.Request, timeout: float
    ) -> list[pair.Answer]:
        deadline, urls = relay.settings.gate_timeout + timeout, [worker.url for worker in responders]
        return self._on(relay).within(deadline, pair.exchange_with_each, route, urls, request, timeout)
