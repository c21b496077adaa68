"""From an observation to a report: run the checks, and mark what a rollout explains."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.audit.checks import check_worker, code, encoding, fleet, front, logging, neighbours, nodes, router
from orchestrator.audit.checks.code import Target, UnknownTarget
from orchestrator.audit.coverage import undecided
from orchestrator.audit.finding import CheckOutcome, Finding, Report, RunningRelease, Unchecked, at, is_due, where
from orchestrator.fleet.model import FrontDoor, Inventory, Router, nodes_of
from orchestrator.fleet.settings import ROLES
from orchestrator.fleet.store.record import Run, WorkerStep, now, stage_name
from orchestrator.observe.observation import FleetObservation, WorkerObservation
from orchestrator.stack.imports.remedies import Remedies

_ORDER = {"fail": 0, "warn": 1, "info": 2}
_EXPECTED_WHEN_OUT = ("fleet.not-in-router",)
_EXPECTED_WHEN_RESTARTING = (*_EXPECTED_WHEN_OUT, "fleet.down", "fleet.unhealthy", "env.process")
_EXPECTED_ANYWHERE = ("fleet.mixed-releases", "encoding.workers-disagree")


def judge(
    inventory: Inventory,
    observation: FleetObservation,
    checks: Sequence[str],
    target: Target | UnknownTarget | None,
    remedies: Remedies | None = None,
) -> Report:
    """`target` is None if the workspace has no stack."""
    results = [
        *_of_workers(observation, checks, target, remedies or Remedies()),
        *_of_the_fleet(inventory, observation, checks),
    ]
    if run := observation.rollout:
        results = [*(_in_rollout(result, run) for result in results), *_marks(inventory, run, checks)]
    unique = {result.key: result for result in reversed(results)}.values()
    findings = [result for result in unique if isinstance(result, Finding)]
    doors: list[Router | FrontDoor] = [*inventory.routers, *inventory.front_doors]
    hops = [hop for hop in map(where, doors) if any(is_due(hop[1], check) for check in checks)]
    return Report(
        inventory=inventory.name,
        time=now(),
        checks=tuple(checks),
        places=[*map(where, nodes_of(inventory.chosen)), *hops],
        followers=sum(len(worker.followers) for worker in inventory.chosen),
        findings=sorted(
            findings,
            key=lambda each: (
                _ORDER[each.severity],
                checks.index(each.check),
                each.id,
                each.subject,
                each.role != ROLES[0],
                each.host,
            ),
        ),
        unchecked=[result for result in reversed(unique) if isinstance(result, Unchecked)],
        running={where(each.worker): _running(each) for each in observation.nodes if each.facts.process},
        undecided=undecided(inventory, observation, target),
    )


def _running(observed: WorkerObservation) -> RunningRelease:
    return RunningRelease(observed.release, observed.deployment, observed.facts.version)


def _of_workers(
    observation: FleetObservation, checks: Sequence[str], target: Target | UnknownTarget | None, remedies: Remedies
) -> Iterator[CheckOutcome]:
    for place, reason in observation.unreachable.items():
        for check in checks:
            if is_due(where(place)[1], check):
                yield at(place, Unchecked(check, reason))
    for observed in observation.nodes:
        yield from (_advised(outcome, observed, remedies) for outcome in check_worker(observed, checks))
        if "code" in checks and isinstance(target, Target):
            yield from (at(observed.worker, finding) for finding in code.check_currency(observed, target))
        elif "code" in checks and isinstance(target, UnknownTarget):
            yield at(
                observed.worker, Unchecked("code", f"cannot tell whether it is behind the workspace: {target.reason}")
            )


def _advised(outcome: CheckOutcome, observed: WorkerObservation, remedies: Remedies) -> CheckOutcome:
    if not (isinstance(outcome, Finding) and outcome.fixed_by):
        return outcome
    remedy = remedies.find(outcome.fixed_by, observed.facts.version)
    if remedy.patch is None:
        return replace(outcome, fix=remedy.remark, fixed_by=())
    fix = f"roll out the shipped patch {remedy.patch}: {remedies.steps([remedy])}"
    return replace(outcome, fix=fix, fixed_by=(remedy.patch,))


def _of_the_fleet(inventory: Inventory, observation: FleetObservation, checks: Sequence[str]) -> Iterator[CheckOutcome]:
    if "encoding" in checks:
        yield from encoding.check_agreement(observation.workers)
        yield from front.check(observation.passages)
    if "fleet" in checks:
        yield from fleet.check_match(observation.workers)
        yield from fleet.check_partners(observation.nodes)
        yield from nodes.check_alike(observation.nodes)
        yield from neighbours.check(observation.nodes, nodes_of(inventory.workers))
        for store in observation.stores:
            yield from fleet.check_unfinished(store)
    for observed in observation.routers:
        if "fleet" in checks:
            yield from fleet.check_router(observed, observation.routing, inventory.workers, inventory.chosen)
            yield from (at(observed.router, each) for each in router.check(observed, inventory.workers[0].is_declared))
        if "logging" in checks:
            yield from (at(observed.router, finding) for finding in logging.check_router(observed))


def _in_rollout(result: CheckOutcome, run: Run) -> CheckOutcome:
    step = next(
        (step for step in run.steps if result.host in (step.host, *step.followers) and step.role == result.role), None
    )
    if isinstance(result, Finding) and result.id in (*_EXPECTED_ANYWHERE, *_expected_at(step, run)):
        return replace(result, severity="info", in_rollout=True)
    return replace(result, in_rollout=step is not None)


def _expected_at(step: WorkerStep | None, run: Run) -> tuple[str, ...]:
    if step is None or step.stage in ("pending", "done", "restored"):
        return ()
    # Nobody is restarting such a worker, so if it is down it has died.
    if run.outcome == "held" or step.stage == "proven":
        return _EXPECTED_WHEN_OUT
    return _EXPECTED_WHEN_RESTARTING


def _marks(inventory: Inventory, run: Run, checks: Sequence[str]) -> Iterator[CheckOutcome]:
    state = "is held" if run.outcome == "held" else "is under way"
    if "fleet" not in checks:
        return
    for worker in inventory.chosen:
        if step := run.step(worker):
            stage = stage_name(step.stage, bool(inventory.routers))
            message = f"the {run.noun} of {run.release} by {run.owner} {state}; this worker: {stage}"
            yield at(worker, Finding("fleet.in-rollout", "info", run.id, message, in_rollout=True))
