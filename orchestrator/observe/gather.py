"""Reading the fleet, all hosts at once. Requests that run the engine go to one worker of each kind first."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from orchestrator.encoding import REVISIONS, Case, Oracle, Vectors, probe_plan
from orchestrator.encoding.replies import ReplyResult, judge_replies, reply_plan
from orchestrator.errors import CannotTell, Dsv4Error, Unreachable
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Place, Router, Worker, nodes_of, of_role
from orchestrator.fleet.store.copies import WorkerLockHost
from orchestrator.fleet.store.record import unfinished
from orchestrator.fleet.supervisors.nodes import dead_follower
from orchestrator.observe.observation import (
    Conformance,
    FleetObservation,
    LockHostObservation,
    RouterObservation,
    WorkerObservation,
    log_command,
)
from orchestrator.remote.closure.closure import DEEP_SECONDS
from orchestrator.remote.facts import Query, WorkerFacts

DEADLINE = 300
_PARTS = {
    "env": ["launch", "gpus"],
    "logging": ["launch", "sinks"],
    "encoding": ["encoding"],
    "reply": ["reply"],
    "code": ["code"],
    "fleet": ["health", "gpus", "checkpoint"],
    "health": ["health"],
}
"""What a host must collect, by subject."""
_AGAINST_THE_RECORD = {"env": ["start"], "code": ["files"], "fleet": ["boot", "others"], "health": ["boot"]}
"""Further parts, which take seconds where there is a real runtime and a real model."""
_PROBING = ("sinks", "encoding", "reply")
"""The parts that send the engine requests of our own making; and reply, which shares a process with encoding."""
_AT_ONCE = 32
_MOST_PARTNERS = 8
_judging = threading.Lock()

Depth = Literal["sampled", "deep"]
_Kind = tuple[object, ...]
_Result = WorkerObservation | RouterObservation | Dsv4Error


def gather(
    fleet: Fleet,
    workers: Sequence[Worker],
    subjects: Collection[str],
    routers: Sequence[Router] | None = None,
    cases: Sequence[Case] = (),
    deadline: float = DEADLINE,
    against_record: Depth | None = None,
) -> FleetObservation:
    """A worker that did not survive our requests is `unreachable`, and after it no other is sent any.

    With `routers`, even if the fleet has none, the lock and the unfinished run are read too.
    """
    parts = sorted({part for subject in subjects for part in _PARTS[subject]})
    if against_record:
        parts += sorted({part for subject in subjects for part in _AGAINST_THE_RECORD.get(subject, ())})
    if against_record == "deep":
        parts, deadline = [*parts, "deep"], deadline + DEEP_SECONDS
    cases = cases if "encoding" in subjects else ()
    plan = probe_plan(cases) if {"encoding", "reply"} & set(subjects) else {}
    plan |= {"replies": reply_plan()} if "reply" in subjects else {}
    reading = _Reading(fleet, parts, plan, cases, deadline)
    results = reading.everything(workers, routers or ())
    nodes = {place: result for place, result in results.items() if isinstance(result, WorkerObservation)}
    if "health" in parts:
        _note_dead_followers(nodes)
    observation = FleetObservation(
        workers=[observed for observed in nodes.values() if not observed.worker.is_follower],
        followers=[observed for observed in nodes.values() if observed.worker.is_follower],
        routers=[result for result in results.values() if isinstance(result, RouterObservation)],
        unreachable={place: result.in_one_line for place, result in results.items() if isinstance(result, Dsv4Error)},
        why_no_more_requests=next(iter(reading.harms), None),
    )
    return observation if routers is None or routers else _with_lock_hosts(fleet, observation, deadline)


def _note_dead_followers(nodes: Mapping[Place, WorkerObservation]) -> None:
    """A leader may answer for a while without one, and then only hangs."""
    for observed in nodes.values():
        dead = [node for node in observed.worker.followers if node in nodes and not nodes[node].facts.process]
        if dead and observed.facts.process:
            observed.facts.health_problem = "; ".join(
                filter(None, [*map(dead_follower, dead), observed.facts.health_problem])
            )


def _with_lock_hosts(fleet: Fleet, observation: FleetObservation, deadline: float) -> FleetObservation:
    store = fleet.store

    def read(place: WorkerLockHost) -> LockHostObservation:
        lock = store.holder_on(place, deadline)
        return LockHostObservation(place.worker, lock, unfinished(store.runs(required=[place], deadline=deadline)))

    places = [place for place in store.lock_hosts if isinstance(place, WorkerLockHost)]
    results = fleet.clock.attempt([place for place in places if place.worker not in observation.unreachable], read)
    unreachable = dict(observation.unreachable)
    unreachable |= {each.worker: error.in_one_line for each, error in results.items() if isinstance(error, Dsv4Error)}
    return replace(
        observation,
        unreachable=unreachable,
        lock_hosts=[result for result in results.values() if isinstance(result, LockHostObservation)],
        is_direct=True,
    )


@dataclass
class _Reading:
    fleet: Fleet
    parts: list[str]
    plan: dict[str, Any]
    cases: Sequence[Case]
    deadline: float
    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    harms: list[str] = field(default_factory=list)
    proven: set[_Kind] = field(default_factory=set)
    """The kinds of which a worker has taken all our requests, and lived."""

    @property
    def probing(self) -> list[str]:
        return [part for part in self.parts if part in _PROBING]

    def everything(self, workers: Sequence[Worker], routers: Sequence[Router]) -> dict[Place, _Result]:
        """One worker of each role gets our requests while the others are only read, which hides most of the wait."""
        first_of_role = {worker.role: worker for worker in reversed(workers)}
        held_back = {worker for worker in workers if self.probing and worker != first_of_role[worker.role]}
        harmless = [part for part in self.parts if part not in _PROBING]

        def read(place: Place) -> WorkerObservation | RouterObservation:
            if isinstance(place, Router):
                return self._read_router(place)
            if place not in held_back:
                return self._read_worker(place, self.parts)
            observed = self._read_worker(place, harmless)
            # In a large fleet its connection would be closed before a later wave came to it.
            if observed.facts.effective and _kind(place, observed.facts) in self.proven and len(workers) > _AT_ONCE:
                held_back.remove(place)
                return self._probe(observed)
            return observed

        places: list[Place] = [*nodes_of(workers), *routers]
        results = self.fleet.clock.attempt(sorted(places, key=held_back.__contains__), read)
        results = {place: results[place] for place in places}
        read_only = [each for each in results.values() if isinstance(each, WorkerObservation)]
        waiting = {each.worker: each for each in read_only if each.worker in held_back and each.facts.effective}
        for worker, result in self._probe_in_waves(waiting):
            results[worker] = result
        return results

    def _probe_in_waves(self, waiting: dict[Worker, WorkerObservation]) -> Iterator[tuple[Worker, _Result]]:
        # Doubling keeps the waves few where no worker can prove its kind, as when all refuse our key.
        scouts = 1
        while waiting:
            wave = _next_wave(waiting.values(), self.proven, scouts)
            yield from self.fleet.clock.attempt(wave, lambda worker: self._probe(waiting[worker])).items()
            for worker in wave:
                del waiting[worker]
            scouts *= 2

    def _probe(self, earlier: WorkerObservation) -> WorkerObservation:
        if self.harms:
            earlier.facts.unread.update(dict.fromkeys(self.probing, f"it was sent no request: {self.harms[0]}"))
            return earlier
        try:
            later = self._read_worker(earlier.worker, self.probing)
        except Unreachable:
            # It answered a moment ago.
            self.harms.append(f"the host of {earlier.worker.name} stopped answering after our request")
            raise
        facts = replace(
            earlier.facts,
            sinks=later.facts.sinks,
            capture=later.facts.capture,
            capture_overdue=later.facts.capture_overdue,
        )
        for part in self.probing:
            if later.facts.effective is None or part in later.facts.unread:
                facts.unread[part] = later.why_missing("effective", part)
        return replace(later, facts=facts)

    def _read_router(self, router: Router) -> RouterObservation:
        fleet, deadline = self.fleet, self.deadline
        observed = RouterObservation(
            router,
            fleet.traffic.describe(router, self.salt, deadline),
            fleet.store.holder_on(router, deadline),
            unfinished(fleet.store.runs(required=[router], deadline=deadline)),
            self.salt,
        )
        if "others" not in self.parts or router.takes_commands:
            return observed
        try:
            return replace(observed, closure=fleet.hosts.router_closure(router, "deep" in self.parts, deadline))
        except Dsv4Error as error:
            return replace(observed, closure=error.in_one_line)

    def _read_worker(self, worker: Worker, parts: list[str]) -> WorkerObservation:
        settings = worker.settings
        parts = [part for part in parts if part != "reply" or worker.answers_clients]
        parts = [part for part in parts if part != "encoding" or not worker.is_follower]
        if worker.span and "checkpoint" in parts:  # its nodes are compared
            parts = [*parts, "launch"]
        plan = self.plan if {"encoding", "reply"} & set(parts) else {}
        query = Query(
            worker.unit, settings.root, self.salt, parts, plan, settings.port, settings.checkpoint, settings.image
        )
        if "others" in parts and worker.role == "decode":
            query.partners = _partners_of(worker, self.fleet.inventory.workers)
        facts = self.fleet.hosts.facts(worker, query, self.deadline)
        if harm := _harm(facts):
            self.harms.append(f"on {worker.name}, {harm}")
            raise CannotTell(harm, f"see why: {log_command(worker, facts)}")
        if _took_every_request(facts, parts):
            self.proven.add(_kind(worker, facts))
        return WorkerObservation(worker, facts, self.salt, _conformance(self.fleet, worker, facts, self.cases))


def _partners_of(decode: Worker, workers: Sequence[Worker]) -> dict[str, tuple[str, int]]:
    """Of many, each decode worker tries some, from its own place in the list on."""
    prefills, decodes = of_role(workers, "prefill"), of_role(workers, "decode")
    first = decodes.index(decode) * _MOST_PARTNERS if decode in decodes else 0
    chosen = (prefills[(first + step) % len(prefills)] for step in range(min(len(prefills), _MOST_PARTNERS)))
    return {each.name: (each.address, each.settings.bootstrap_port) for each in chosen}


def _next_wave(waiting: Collection[WorkerObservation], proven: Collection[_Kind], scouts: int) -> list[Worker]:
    """A few of each kind that is not yet proven; or else all."""
    unproven: dict[_Kind, list[Worker]] = defaultdict(list)
    for observed in waiting:
        kind = _kind(observed.worker, observed.facts)
        if kind not in proven:
            unproven[kind].append(observed.worker)
    if unproven:
        return [worker for alike in unproven.values() for worker in alike[:scouts]]
    return [observed.worker for observed in waiting]


def _kind(worker: Worker, facts: WorkerFacts) -> _Kind:
    """Workers of one kind are expected to take a request alike."""
    release = facts.process.release if facts.process else None
    settings = facts.effective or {}
    return (worker.role, release, *(settings.get(name) for name in ("version", "chunked_prefill_size", "page_size")))


def _harm(facts: WorkerFacts) -> str | None:
    if facts.sinks and facts.sinks.harm:
        return facts.sinks.harm
    return facts.encoding.observed.get("harm") if facts.encoding else None


def _took_every_request(facts: WorkerFacts, parts: Collection[str]) -> bool:
    outcomes = {
        "sinks": facts.sinks is not None and facts.sinks.marker is not None,
        "reply": True,
        "encoding": facts.encoding is not None and not facts.encoding.observed.get("stopped"),
    }
    asked = [outcomes[part] for part in _PROBING if part in parts]
    return bool(asked) and all(asked)


def _conformance(fleet: Fleet, worker: Worker, facts: WorkerFacts, cases: Sequence[Case]) -> Conformance | None:
    if not (facts.encoding and facts.model and facts.model.folder):
        return None
    # Token ids are of no use once judged, and a large fleet's would fill the memory.
    encoding, facts.encoding = facts.encoding, None
    if encoding.observed.get("is_other_model"):
        return Conformance([], "", False, None, Vectors(0), is_other_model=True)
    try:
        tokenizer = fleet.hosts.tokenizer(worker, facts.model.folder, encoding.checkpoint.get("tokenizer_sha256"))
        with _judging:
            oracle = Oracle(tokenizer, encoding.checkpoint, worker.settings.checkpoint)
            results = oracle.judge(cases, encoding.observed, {patch.name for patch in facts.patches})
            replies = _replies(encoding.replies, oracle, facts.effective or {})
    except Dsv4Error as error:
        facts.unread["encoding"] = error.message
        return None
    references = (oracle.revision, oracle.has_encoder, oracle.encoder_problem, oracle.vectors)
    return Conformance(results, *references, is_known_to_recipe=oracle.is_known_to_recipe, replies=replies)


def _replies(outcomes: dict[str, Any], oracle: Oracle, settings: dict[str, Any]) -> list[ReplyResult]:
    if not outcomes:
        return []
    # V4's revisions write their replies alike.
    revision = oracle.revision or REVISIONS[0]
    calls = bool(settings.get("tool_call_parser")) and oracle.is_known_to_recipe
    return judge_replies(outcomes, revision, bool(settings.get("reasoning_parser")), calls)
