"""The fleet as a whole: who is in the router, and whether the workers match each other."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.audit.finding import CheckOutcome, Finding, Unchecked, at, gap
from orchestrator.fleet import agreement
from orchestrator.fleet.model import Worker
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.fleet.traffic.traffic import COMMANDS_WAY_OUT
from orchestrator.observe.observation import LockHostObservation, RouterObservation, WorkerObservation
from orchestrator.observe.values import plain
from orchestrator.remote import defaults
from orchestrator.remote.routers.facts import Member
from orchestrator.wording import some


def check_match(fleet: Sequence[WorkerObservation]) -> Iterator[CheckOutcome]:
    for observed in fleet:
        if observed.facts.process and (observed.facts.effective is None or "effective" in observed.facts.unread):
            yield at(observed.worker, gap(observed, "fleet", "effective"))

    terms = {observed.worker: agreement.live_terms(observed.facts) for observed in fleet}
    for term in agreement.TERMS:
        values = {worker: live[term] for worker, live in terms.items() if term in live}
        for worker, usual, others in _odd_ones(values):
            expected, actual = plain(usual), plain(values[worker])
            message = f"its {term.subject} is {actual}, but {expected} on {others}"
            fix = "make them the same: a request may go to any of them"
            yield at(worker, Finding("fleet.mismatch", "fail", term.subject, message, fix, expected, actual))

    releases = {observed.worker: _release(observed) for observed in fleet if observed.facts.process}
    for worker, usual, others in _odd_ones(releases):
        message = f"it runs {releases[worker]}, but {others}: {usual}"
        fix = "roll out, or roll back"
        yield at(worker, Finding("fleet.mixed-releases", "fail", "release", message, fix, usual, releases[worker]))


def _odd_ones(values: Mapping[Worker, str]) -> Iterator[tuple[Worker, str, str]]:
    """(a worker with an unusual value, the usual value, who has that)."""
    for usual, _ in Counter(values.values()).most_common(1):
        others = some([worker.name for worker, value in values.items() if value == usual])
        yield from ((worker, usual, others) for worker, value in values.items() if value != usual)


def _release(observed: WorkerObservation) -> str:
    return f"release {observed.release}" if observed.release else "unmanaged SGLang"


def check_partners(nodes: Sequence[WorkerObservation]) -> Iterator[CheckOutcome]:
    """No health check crosses from one worker to another. A partner that is down has its own finding."""
    healthy = {observed.worker.name: observed.worker for observed in nodes if observed.healthy}
    for observed in nodes:
        for name in observed.facts.cut_off.keys() & healthy.keys():
            where = f"{healthy[name].address}:{healthy[name].settings.bootstrap_port}"
            message = f"its host cannot reach the bootstrap port of {name}, {where}: {observed.facts.cut_off[name]}"
            fix = "check the routes and firewalls of both hosts; requests that pair them hang"
            yield at(observed.worker, Finding("fleet.partner-unreachable", "fail", name, message, fix))


def check_unfinished(observed: RouterObservation | LockHostObservation) -> Iterator[CheckOutcome]:
    run = observed.unfinished
    if run and run.outcome != "held" and not observed.lock:
        message = f"the {run.noun} of {run.release} by {run.owner} did not finish"
        place = observed.router if isinstance(observed, RouterObservation) else observed.worker
        yield at(place, Finding("fleet.unfinished-rollout", "fail", run.id, message, run.next_step))


def check_router(
    observed: RouterObservation, routing: Routing, declared: Sequence[Worker], audited: Sequence[Worker]
) -> Iterator[CheckOutcome]:
    router, facts = observed.router, observed.facts
    if facts.members is None:
        yield at(router, _unlisted(observed))
        return
    if router.takes_commands:
        message = "the balancer cannot be asked for its workers, so this goes by what dsv4ops last told it"
        yield at(router, Finding("fleet.router-commands", "info", "workers", message))
    if declared[0].is_declared:
        for url in routing.undeclared(router, declared):
            message = f"it sends traffic to {url}, which is not in the inventory"
            yield at(router, Finding("fleet.stranger", "fail", url, message, "remove it, or correct dsv4_address"))
    for worker in audited:
        if finding := _check_entry(worker, routing.entry(router, worker), observed):
            yield at(worker, finding)


def _unlisted(observed: RouterObservation) -> CheckOutcome:
    facts, unit = observed.facts, observed.router.settings.router_unit
    if facts.is_foreign:
        return Unchecked("fleet", f"{facts.problem}, so its workers are not known; {COMMANDS_WAY_OUT}")
    if facts.active == "active":
        return Unchecked("fleet", facts.problem or "")
    if observed.router.takes_commands:
        fix = "start the balancer, or correct dsv4_router_port"
        return Finding("fleet.down", "fail", "balancer", facts.problem or "", fix)
    return Finding("fleet.down", "fail", unit, f"{unit} is {facts.active}", f"see: journalctl -u {unit}")


def _check_entry(worker: Worker, member: Member | None, observed: RouterObservation) -> Finding | None:
    subject, facts = observed.router.host, observed.facts
    if member is None:
        message = f"it is not in the router on {subject}"
        return Finding("fleet.not-in-router", "fail", subject, message, "dsv4ops admit WORKER puts it back")
    ports = {port or defaults.BOOTSTRAP_PORT for port in (member.bootstrap_port, worker.bootstrap_port)}
    if member.role != worker.member.role or len(ports) > 1:
        message = f"{subject} lists it as {member.role} with bootstrap port {member.bootstrap_port}"
        message += f", and it is {worker.member.role} with {worker.bootstrap_port}"
        fix = f"correct the router's unit if that says so; then: dsv4ops drain {worker.name}, and admit it"
        return Finding("fleet.router-entry", "fail", subject, message, fix)
    if not member.healthy and observed.router.takes_commands:
        message = f"the last command for it on {subject} did not end well, so it may be in the balancer or out"
        return Finding("fleet.router-entry", "fail", subject, message, f"dsv4ops admit {worker.name}")
    if not member.healthy:
        message = f"{subject} holds it to be unhealthy, and sends it nothing"
        return Finding("fleet.router-entry", "fail", subject, message, "roll out, which admits it anew")
    if facts.starts_with is not None and (worker.url not in facts.starts_with or worker.url in facts.held):
        message = f"the router's unit on {subject} does not list it, so a restart of the router would drop it"
        return Finding("fleet.router-unit", "warn", subject, message, "dsv4ops provision")
    return None
