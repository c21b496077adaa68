"""For a terminal, or cron's mail. The summary comes first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.audit.finding import Finding, Report
from orchestrator.audit.reports.grouping import age, grouped, label, summary
from orchestrator.fleet.model import place_name
from orchestrator.stack.imports.remedies import Remedies
from orchestrator.wording import count, some

Line = tuple[str, str | None]
"""The text, and its colour."""

_COLOURS = {"FAIL": "red", "WARN": "yellow"}
_PATCHABLE = {
    "encoding.deviation": ("the prompt breaks", "rule"),
    "reply.misread": ("the parsers misread", "script"),
}
_ON_THE_WAY = ("encoding.lost-on-the-way", "encoding.api-not-served")


def explanation(finding: Finding) -> Iterator[str]:
    if finding.source:
        yield f"from {finding.source}"
    yield from finding.detail.splitlines()
    if finding.waiver:
        yield f"waived {finding.waiver}"
    elif finding.fix and finding.severity != "info":
        yield f"fix: {finding.fix}"


def lines(report: Report, remedies: Remedies, verbose: bool = False) -> Iterator[Line]:
    """Unless `verbose`, what every stock SGLang and router does is told in a few lines, after all else."""
    shown = [each for each in report.findings if verbose or each.severity != "info" or each.in_rollout]
    foldable = [] if verbose else [each for each in shown if not (each.waiver or each.in_rollout)]
    patchable = [each for each in foldable if each.fixed_by and each.id in _PATCHABLE]
    on_the_way = [each for each in foldable if each.id in _ON_THE_WAY]
    folded = {*patchable, *on_the_way}

    yield summary(report), "green" if report.verdict == "clean" else None
    yield from _releases(report, verbose)
    rest = [each for each in shown if each not in folded]
    if patchable:
        # Taken first, its rollout would restart the workers without the patches that are advised below.
        rest = [replace(each, fix="") if each.id == "code.behind" else each for each in rest]
    yield from _in_full(rest)
    yield from _under_one_command(patchable, remedies)
    yield from _lost_on_the_way(on_the_way)
    yield from _unchecked(report)
    yield from _resolved([replace(finding, new=False) for finding in report.resolved], verbose)
    if folded or len(shown) < len(report.findings):
        yield "--verbose shows every finding in full", None


def _releases(report: Report, verbose: bool) -> Iterator[Line]:
    runners: dict[str, list[str]] = {}
    for place, code in report.running.items():
        runners.setdefault(str(code), []).append(place_name(*place))
    for running, names in runners.items():
        yield f"{running}: {some(names, len(names) if verbose or len(runners) > 1 else 8)}", None


def _in_full(findings: Sequence[Finding]) -> Iterator[Line]:
    for finding, places in grouped(findings):
        yield f"{label(finding)} {finding.check}  {places}  {finding.message}", _COLOURS.get(label(finding))
        notes = [finding.id, age(finding), "in a rollout" if finding.in_rollout else ""]
        for line in [*explanation(finding), f"[{', '.join(filter(None, notes))}]"]:
            yield f"     {line}", None


def _by_kind_and_place(findings: Sequence[Finding]) -> dict[tuple[str, str], list[Finding]]:
    """By id and places. Workers that break one rule count as alike, even if their prompts differ."""
    alike = (replace(finding, message="", source="", detail="", since=None, fix="") for finding in findings)
    kinds: dict[tuple[str, str], list[Finding]] = {}
    for finding, places in grouped(alike):
        kinds.setdefault((finding.id, places), []).append(finding)
    return kinds


def _under_one_command(findings: Sequence[Finding], remedies: Remedies) -> Iterator[Line]:
    for (kind, places), same in _by_kind_and_place(findings).items():
        does, noun = _PATCHABLE[kind]
        subjects = ", ".join(finding.subject for finding in same)
        yield f"FAIL {same[0].check}  {places}  {does} {count(len(same), noun)}: {subjects}", "red"
        yield f"     [{kind}{_novelty(same)}]", None
    if patches := list(dict.fromkeys(finding.fixed_by for finding in findings)):
        steps = remedies.steps([remedies.find(names) for names in patches])
        yield f"     shipped patches fix those: {steps}", None


def _lost_on_the_way(findings: Sequence[Finding]) -> Iterator[Line]:
    by_places: dict[str, list[Finding]] = {}
    for finding, places in grouped(findings):
        by_places.setdefault(places, []).append(finding)
    for places, same in by_places.items():
        yield f"WARN encoding  {places}  {'; '.join(finding.message for finding in same)}", "yellow"
        yield f"     [{', '.join(dict.fromkeys(finding.id for finding in same))}{_novelty(same)}]", None


def _novelty(findings: Sequence[Finding]) -> str:
    new = [finding.subject for finding in findings if finding.new]
    if not new:
        return ""
    return ", new" if len(new) == len(findings) else f", new: {', '.join(new)}"


def _unchecked(report: Report) -> Iterator[Line]:
    checks: dict[tuple[str, str], list[str]] = {}
    for gap, places in grouped(report.unchecked):
        checks.setdefault((places, gap.reason + (" (in a rollout)" if gap.in_rollout else "")), []).append(gap.check)
    for (places, reason), names in checks.items():
        yield f"UNCHECKED {','.join(names)}  {places}  {reason}", "magenta"


def _resolved(findings: Sequence[Finding], verbose: bool) -> Iterator[Line]:
    for (kind, places), same in _by_kind_and_place(findings).items():
        subjects = some([finding.subject for finding in same], len(same) if verbose else 4)
        yield f"RESOLVED {same[0].check}  {places}  {subjects} [{kind}]", "green"
