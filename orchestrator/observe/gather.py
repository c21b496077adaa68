"""Reading the fleet, all hosts at once."""

import secrets
import threading
from collections.abc import Collection, Sequence

from orchestrator.encoding import Case, Oracle, probe_plan
from orchestrator.errors import CannotTell, Dsv4Error
from orchestrator.fleet.hosts.tokenizers import fetch_tokenizer
from orchestrator.fleet.model import Router, Worker
from orchestrator.fleet.store import store as lock
from orchestrator.fleet.store.record import RECENT, unfinished
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ssh import Session, Sessions
from orchestrator.observe.observation import Conformance, FleetObservation, RouterObservation, WorkerObservation
from orchestrator.remote import collect, store
from orchestrator.remote.routers import sglang_router

DEADLINE = 300
_PARTS = {
    "env": ["launch", "gpus"],
    "logging": ["launch", "sinks"],
    "encoding": ["encoding"],
    "code": ["code"],
    "fleet": ["health", "gpus", "checkpoint"],
    "health": ["health"],
}
_judging = threading.Lock()


def gather(
    sessions: Sessions,
    workers: Sequence[Worker],
    checks: Collection[str],
    routers: Sequence[Router] = (),
    cases: Sequence[Case] = (),
    deadline: float = DEADLINE,
) -> FleetObservation:
    salt = secrets.token_hex(16)
    parts = sorted({part for check in checks for part in _PARTS[check]})
    plan = probe_plan(cases) if "encoding" in checks else {}

    def read(place: Worker | Router) -> WorkerObservation | RouterObservation:
        session = sessions[place.machine]
        if isinstance(place, Router):
            facts = session.within(deadline, sglang_router.describe, place.access, salt)
            holder = session.within(deadline, store.holder, place.ledger)
            return RouterObservation(place, facts, holder, unfinished(lock.read_runs(session, place, RECENT)))
        found = session.within(
            deadline, collect.collect, collect.Query(place.unit, place.settings.root, salt, parts, plan)
        )
        return WorkerObservation(place, found, salt, _conformance(session, place, found, cases))

    places: list[Worker | Router] = [*workers, *routers]
    results = parallel.attempt(places, read)
    return FleetObservation(
        workers=[result for result in results.values() if isinstance(result, WorkerObservation)],
        routers=[result for result in results.values() if isinstance(result, RouterObservation)],
        unreachable={place: result.in_one_line for place, result in results.items() if isinstance(result, Dsv4Error)},
    )


def require_all(observation: FleetObservation) -> FleetObservation:
    if observation.unreachable:
        reasons = {place.host: why for place, why in observation.unreachable.items()}
        raise CannotTell("\n       ".join(f"{host}: {why}" for host, why in reasons.items()))
    return observation


def _conformance(
    session: Session, worker: Worker, facts: collect.WorkerFacts, cases: Sequence[Case]
) -> Conformance | None:
    if not (facts.encoding and facts.model and facts.model.folder):
        return None
    # Token ids are of no use once judged, and a large fleet's would fill the memory.
    encoding, facts.encoding = facts.encoding, None
    try:
        tokenizer = fetch_tokenizer(session, facts.model.folder, encoding.checkpoint.get("tokenizer_sha256"))
        with _judging:
            oracle = Oracle(tokenizer, encoding.checkpoint, worker.settings.checkpoint)
            results = oracle.judge(cases, encoding.observed)
    except Dsv4Error as error:
        facts.gaps["encoding"] = error.message
        return None
    return Conformance(results, oracle.revision, oracle.has_encoder, oracle.encoder_problem, oracle.vectors)
