"""For a terminal, or cron's mail."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.audit.finding import Finding, Report
from orchestrator.audit.reports.grouping import age, grouped, label, summary
from orchestrator.fleet.model import place_name
from orchestrator.wording import some

_COLOURS = {"FAIL": "red", "WARN": "yellow"}


def explanation(finding: Finding) -> Iterator[str]:
    if finding.source:
        yield f"from {finding.source}"
    yield from finding.detail.splitlines()
    if finding.waiver:
        yield f"waived {finding.waiver}"
    elif finding.fix and finding.severity != "info":
        yield f"fix: {finding.fix}"


def lines(report: Report, verbose: bool = False) -> Iterator[tuple[str, str | None]]:
    """(text, colour)."""
    for finding, places in grouped(report.findings):
        if finding.severity == "info" and not (verbose or finding.in_rollout):
            continue
        yield f"{label(finding)} {finding.check}  {places}  {finding.message}", _COLOURS.get(label(finding))
        notes = [finding.id, age(finding), "in a rollout" if finding.in_rollout else ""]
        for line in [*explanation(finding), f"[{', '.join(filter(None, notes))}]"]:
            yield f"     {line}", None
    checks: dict[tuple[str, str], list[str]] = {}
    for gap, places in grouped(report.unchecked):
        checks.setdefault((places, gap.reason + (" (in a rollout)" if gap.in_rollout else "")), []).append(gap.check)
    for (places, reason), names in checks.items():
        yield f"UNCHECKED {','.join(names)}  {places}  {reason}", "magenta"
    brief = (replace(finding, source="", detail="", since=None, new=False) for finding in report.resolved)
    for finding, places in grouped(brief):
        yield f"RESOLVED {finding.check}  {places}  {finding.subject} [{finding.id}]", "green"
    runners: dict[str, list[str]] = {}
    for place, code in report.running.items():
        runners.setdefault(str(code), []).append(place_name(*place))
    for running, names in runners.items():
        yield f"{running}: {some(names, len(names) if verbose or len(runners) > 1 else 8)}", None
    hidden = not verbose and any(finding.severity == "info" for finding in report.findings)
    yield summary(report) + ("; --verbose shows info" if hidden else ""), "green" if report.verdict == "clean" else None
