"""Printing what `trace` found, and choosing its exit code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.cli import output
from orchestrator.cli.command import Exit
from orchestrator.errors import CannotTell
from orchestrator.trace import machine, silence, text
from orchestrator.trace.saving import save
from orchestrator.trace.search import TraceResult
from orchestrator.trace.summary import conversations


@dataclass(frozen=True)
class View:
    summary: bool
    full: bool
    as_json: bool
    save: Path | None
    inventory: str | None
    captured: bool


def show(trace: TraceResult, view: View) -> Exit:
    saved = unsaved = None
    try:
        saved = save(trace.requests[-1], view.save) if view.save and trace.requests else None
    except CannotTell as error:
        unsaved = error
    if view.as_json:
        output.emit_json({**_as_json(trace, view), "saved": saved and str(saved)})
    else:
        _print(trace, view)
    if saved:
        choice = " (the newest match; --rid chooses another)" if len(trace.requests) > 1 else ""
        output.progress(f"saved {trace.requests[-1].rid or 'the request'} as {saved}{choice}")
    if unsaved:
        output.error(unsaved.message, unsaved.hint)
    if trace.gaps or unsaved:
        return Exit.UNKNOWN
    if not trace.requests:
        return Exit.NO
    undecided = all(request.judgement.verdict == "unknown" for request in trace.requests)
    return Exit.UNKNOWN if undecided and not view.summary else Exit.OK


def _why_nothing(trace: TraceResult, view: View) -> list[tuple[str, str]]:
    if trace.requests:
        return []
    if view.captured:
        return [(place.name, why) for place in trace.places for why in silence.during_capture(place)]
    return [(place.name, why) for place in trace.places for why in silence.reasons(place)]


def _as_json(trace: TraceResult, view: View) -> dict[str, Any]:
    result = {
        "requests": [machine.request_json(request, view.full, view.inventory) for request in trace.requests],
        "has_older": trace.has_older,
        "unsearched": [{"place": place, "reason": why} for place, why in trace.gaps],
        "why_nothing": [{"place": place, "reason": why} for place, why in _why_nothing(trace, view)],
    }
    if view.summary:
        result["conversations"] = machine.summary_json(conversations(trace.requests), view.full)
    return result


def _print(trace: TraceResult, view: View) -> None:
    if view.summary:
        blocks = [text.summary_lines(each, view.full) for each in conversations(trace.requests)]
    else:
        blocks = [text.request_lines(request, view.full, view.inventory) for request in trace.requests]
    for block in blocks:
        for line, colour in block:
            output.say(line, colour)
        output.say()
    output.say(text.verdict_counts(trace.requests) if trace.requests else "nothing matched")
    if trace.has_older:
        output.say("  older matches were left out; see them with --until or --max")
    _by_reason(_why_nothing(trace, view), "", None)
    _by_reason(trace.gaps, "incomplete: ", "yellow")


def _by_reason(reasons: list[tuple[str, str]], label: str, colour: str | None) -> None:
    for reason in dict.fromkeys(why for _, why in reasons):
        output.say(f"  {label}{', '.join(place for place, why in reasons if why == reason)}: {reason}", colour)
