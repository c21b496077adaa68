"""One whole audit: read the fleet, judge it, apply the waivers, keep the history, and deliver the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.audit import history
from orchestrator.audit.catalogue import CHECKS, VERIFY
from orchestrator.audit.checks.code import Target, UnknownTarget
from orchestrator.audit.finding import CheckOutcome, Report, Unchecked, at
from orchestrator.audit.run import judge
from orchestrator.audit.waivers import Waiver, apply_waivers
from orchestrator.audit.webhook import post_changes
from orchestrator.encoding import Case
from orchestrator.errors import Dsv4Error
from orchestrator.fleet.fleet import Fleet
from orchestrator.observe.front import passages
from orchestrator.observe.gather import DEADLINE, Depth, gather
from orchestrator.observe.observation import FleetObservation
from orchestrator.stack.imports.remedies import Remedies
from orchestrator.userfiles import write_atomic

if TYPE_CHECKING:
    from orchestrator.probes.verification import Verification


@dataclass(frozen=True)
class AuditScope:
    checks: Sequence[str] = CHECKS
    cases: Sequence[Case] = ()
    target: Target | UnknownTarget | None = None
    """None if the workspace has no stack."""
    waivers: Sequence[Waiver] = ()
    strict: bool = False
    deadline: float = DEADLINE
    passed_over: Sequence[tuple[str, str]] = ()
    """By host, what was asked for and is in no inventory."""
    verification: "Verification | None" = None
    remedies: Remedies = field(default_factory=Remedies)
    depth: Depth = "sampled"


@dataclass(frozen=True)
class Delivery:
    webhook: str | None = None
    html: Path | None = None
    junit: Path | None = None
    prometheus: Path | None = None


def run_audit(
    fleet: Fleet, scope: AuditScope, delivery: Delivery, others: Sequence[Fleet] = ()
) -> tuple[Report, list[str]]:
    """The report, and what could not be delivered. That never costs the report itself.

    `others` are further fleets on the same hosts, which share the report.
    """
    inventory = fleet.inventory
    undelivered = []
    with history.opened(history.history_path(inventory)) as past:
        report = _judged(fleet, scope)
        for other in others:
            report.include(_judged(other, scope))
        report.unchecked += [Unchecked("fleet", what, host, "unified") for host, what in scope.passed_over]
        report.strict = scope.strict
        apply_waivers(report, scope.waivers)
        past.update(report, inventory)
        try:
            if delivery.webhook:
                post_changes(delivery.webhook, report, past)
        except Dsv4Error as error:
            undelivered.append(error.message)
    return report, [*undelivered, *_write_files(report, delivery)]


def _judged(fleet: Fleet, scope: AuditScope) -> Report:
    inventory = fleet.inventory
    observation = gather(
        fleet, inventory.chosen, scope.checks, inventory.routers, scope.cases, scope.deadline, scope.depth
    )
    if "encoding" in scope.checks:
        observation = replace(observation, passages=passages(fleet, observation, scope.cases, scope.deadline))
    report = judge(inventory, observation, scope.checks, scope.target, scope.remedies)
    if scope.verification:
        report.checks += (VERIFY,)
        report.add(_verified(fleet, scope.verification, observation, scope.deadline))
    return report


def _verified(
    fleet: Fleet, verification: "Verification", earlier: FleetObservation, deadline: float
) -> list[CheckOutcome]:
    from orchestrator.audit.checks import verify

    inventory = fleet.inventory
    if earlier.why_no_more_requests:
        return [
            at(worker, Unchecked(VERIFY, f"it was sent no request: {earlier.why_no_more_requests}"))
            for worker in inventory.chosen
        ]
    observation = gather(fleet, inventory.workers, ["health"], inventory.routers, deadline=deadline)
    outcomes = verify.check(verification.of_fleet(fleet, observation))
    is_busy = observation.rollout is not None
    return [replace(each, in_rollout=is_busy) for each in outcomes if each.host in inventory.selected]


def _write_files(report: Report, delivery: Delivery) -> list[str]:
    if not (delivery.html or delivery.junit or delivery.prometheus):
        return []

    # These are slow to import, and most audits write no file.
    from orchestrator.audit.reports.html import as_html
    from orchestrator.audit.reports.machine import as_junit, as_prometheus

    problems = []
    for path, render in ((delivery.html, as_html), (delivery.junit, as_junit), (delivery.prometheus, as_prometheus)):
        try:
            if path:
                write_atomic(path, render(report))
        except OSError as error:
            problems.append(f"cannot write {path}: {error.strerror}")
    return problems
