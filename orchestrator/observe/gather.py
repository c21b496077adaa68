"""Reading the fleet, all hosts at once."""

import secrets
import threading
from collections.abc import Collection, Sequence

from orchestrator.encoding import Case, Oracle, probe_plan
from orchestrator.errors import Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Router, Worker
from orchestrator.fleet.store.record import unfinished
from orchestrator.observe.observation import Conformance, FleetObservation, RouterObservation, WorkerObservation
from orchestrator.remote.collect import Query, WorkerFacts

DEADLINE = 300
_PARTS = {
    "env": ["launch", "gpus"],
    "logging": ["launch", "sinks"],
    "encoding": ["encoding"],
    "code": ["code"],
    "fleet": ["health", "gpus", "checkpoint"],
    "health": ["health"],
}
"""What a host must collect, by subject."""
_judging = threading.Lock()


def gather(
    fleet: Fleet,
    workers: Sequence[Worker],
    subjects: Collection[str],
    routers: Sequence[Router] = (),
    cases: Sequence[Case] = (),
    deadline: float = DEADLINE,
) -> FleetObservation:
    salt = secrets.token_hex(16)
    parts = sorted({part for subject in subjects for part in _PARTS[subject]})
    plan = probe_plan(cases) if "encoding" in subjects else {}

    def read(place: Worker | Router) -> WorkerObservation | RouterObservation:
        if isinstance(place, Router):
            return _read_router(fleet, place, salt, deadline)
        facts = fleet.hosts.facts(place, Query(place.unit, place.settings.root, salt, parts, plan), deadline)
        return WorkerObservation(place, facts, salt, _conformance(fleet, place, facts, cases))

    places: list[Worker | Router] = [*workers, *routers]
    results = fleet.clock.attempt(places, read)
    return FleetObservation(
        workers=[result for result in results.values() if isinstance(result, WorkerObservation)],
        routers=[result for result in results.values() if isinstance(result, RouterObservation)],
        unreachable={place: result.in_one_line for place, result in results.items() if isinstance(result, Dsv4Error)},
    )


def _read_router(fleet: Fleet, router: Router, salt: str, deadline: float) -> RouterObservation:
    return RouterObservation(
        router,
        fleet.traffic.describe(router, salt, deadline),
        fleet.store.holder_on(router, deadline),
        unfinished(fleet.store.runs(required=[router])),
    )


def _conformance(fleet: Fleet, worker: Worker, facts: WorkerFacts, cases: Sequence[Case]) -> Conformance | None:
    if not (facts.encoding and facts.model and facts.model.folder):
        return None
    # Token ids are of no use once judged, and a large fleet's would fill the memory.
    encoding, facts.encoding = facts.encoding, None
    try:
        tokenizer = fleet.hosts.tokenizer(worker, facts.model.folder, encoding.checkpoint.get("tokenizer_sha256"))
        with _judging:
            oracle = Oracle(tokenizer, encoding.checkpoint, worker.settings.checkpoint)
            results = oracle.judge(cases, encoding.observed)
    except Dsv4Error as error:
        facts.gaps["encoding"] = error.message
        return None
    return Conformance(results, oracle.revision, oracle.has_encoder, oracle.encoder_problem, oracle.vectors)
