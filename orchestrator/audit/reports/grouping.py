"""A fault that many workers share is told once."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from orchestrator.audit.finding import CHECKS_OF_A_HOP, Finding, Report, Unchecked
from orchestrator.fleet.model import place_name
from orchestrator.wording import count

T = TypeVar("T", Finding, Unchecked)
_OTHER_MODEL = ("encoding.other-model", "reply.not-applicable")


def grouped(results: Iterable[T]) -> list[tuple[T, str]]:
    """Each distinct result, and the workers that have it."""
    groups: dict[T, list[str]] = {}
    for result in results:
        groups.setdefault(replace(result, host="", role=""), []).append(place_name(result.host, result.role))
    return [(result, ", ".join(places)) for result, places in groups.items()]


def label(finding: Finding) -> str:
    return "WAIVED" if finding.waiver else finding.severity.upper()


def age(finding: Finding) -> str:
    if finding.since is None:
        return ""
    return "new" if finding.new else f"since {finding.since:%Y-%m-%d %H:%M} UTC"


def summary(report: Report) -> str:
    labels = [label(finding) for finding, _ in grouped(report.findings)]
    counts = {name.lower(): labels.count(name) for name in ("FAIL", "WARN", "WAIVED", "INFO")}
    counts |= {"unchecked": len(report.unchecked), "resolved": len(grouped(report.resolved))}
    workers = sum(role not in CHECKS_OF_A_HOP for _, role in report.places) - report.followers
    totals = ", ".join(f"{number} {name}" for name, number in counts.items() if number) or "nothing found"
    excused = [each for each in report.findings if each.id in _OTHER_MODEL and each.subject == "model"]
    idle = ", ".join(dict.fromkeys(each.check for each in excused))
    where = count(len({(each.host, each.role) for each in excused}), "worker")
    aside = f"; the cases of {idle} do not apply to the model of {where}" if excused else ""
    return f"{report.verdict}: {totals} ({', '.join(report.checks)} on {count(workers, 'worker')}){aside}"
