"""Printing what `trace` found, and choosing its exit code."""

from dataclasses import dataclass
from typing import Any

from orchestrator.cli import output
from orchestrator.cli.command import Exit
from orchestrator.stack.imports.remedies import Remedies
from orchestrator.trace import machine, text
from orchestrator.trace.advice import Advice
from orchestrator.trace.summary import conversations
from orchestrator.trace.tracing import TraceReport


@dataclass(frozen=True)
class View:
    summary: bool
    full: bool
    as_json: bool
    inventory: str | None
    remedies: Remedies


def show(report: TraceReport, view: View) -> Exit:
    if view.as_json:
        output.emit_json(_as_json(report, view))
    else:
        _print(report, view)
    if report.saved:
        requests = report.result.requests
        choice = " (the newest match; --rid chooses another)" if len(requests) > 1 else ""
        output.progress(f"saved {requests[-1].rid or 'the request'} as {report.saved}{choice}")
    if report.unsaved:
        output.error(report.unsaved.message, report.unsaved.hint)
    return _exit_code(report, view)


def _advised(report: TraceReport, view: View) -> list[Advice]:
    requests = report.result.requests
    return [
        Advice(each, view.inventory, view.remedies, report.saved if each is requests[-1] else None) for each in requests
    ]


def _exit_code(report: TraceReport, view: View) -> Exit:
    if report.result.gaps or report.unsaved:
        return Exit.UNKNOWN
    if not report.result.requests:
        return Exit.NO
    if report.result.is_undecided and not view.summary:
        return Exit.UNKNOWN
    return Exit.OK


def _as_json(report: TraceReport, view: View) -> dict[str, Any]:
    trace = report.result
    document: dict[str, Any] = {
        "requests": [machine.request_json(each, view.full) for each in _advised(report, view)],
        "has_older": trace.has_older,
        "unsearched": [{"place": place, "reason": why} for place, why in trace.gaps],
        "why_nothing": [{"place": place, "reason": why} for place, why in report.why_nothing],
    }
    if view.summary:
        document["conversations"] = machine.summary_json(conversations(trace.requests), view.full)
    document["saved"] = str(report.saved) if report.saved else None
    return document


def _print(report: TraceReport, view: View) -> None:
    trace = report.result
    if view.summary:
        blocks = [text.summary_lines(each, view.full) for each in conversations(trace.requests)]
    else:
        blocks = [text.request_lines(each, view.full) for each in _advised(report, view)]
    for block in blocks:
        for line, colour in block:
            output.say(line, colour)
        output.say()
    nothing = "no answer: not everything could be searched" if trace.gaps else "nothing matched"
    output.say(text.verdict_counts(trace.requests) if trace.requests else nothing)
    if trace.has_older:
        output.say("  older matches were left out; see them with --until or --max")
    _by_reason(report.why_nothing, "", None)
    _by_reason(trace.gaps, "incomplete: ", "yellow")


def _by_reason(reasons: list[tuple[str, str]], label: str, colour: str | None) -> None:
    for reason in dict.fromkeys(why for _, why in reasons):
        places = ", ".join(place for place, why in reasons if why == reason)
        output.say(f"  {label}{places}: {reason}", colour)
