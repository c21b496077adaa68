"""How the `patch` commands print what came of a series."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from orchestrator.cli import output

if TYPE_CHECKING:
    from orchestrator.stack.applying.outcome import Applied, PatchOutcome

_COLOURS = {"applied": "green", "off": None, "upstreamed": "yellow", "blocked": "yellow"}


def print_row(label: str, status: str, name: str, *texts: str) -> None:
    output.say(f"{label:<12}  {name}", _COLOURS.get(status, "red"))
    for text in filter(None, texts):
        for line in text.split("\n"):
            output.say(f"    {line}")


def print_outcomes(outcomes: Iterable["PatchOutcome"]) -> None:
    for outcome in outcomes:
        print_row(outcome.status, outcome.status, outcome.patch.name, outcome.cause, outcome.detail, *outcome.notes)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        output.progress(f"note: {note}", "yellow")


def warn_of_failures(applied: "Applied") -> None:
    """After an edit that went through, though the stack does not build."""
    for outcome in applied.failures:
        output.progress(f"warning: {outcome.patch.name} ({outcome.status}): {outcome.cause}", "yellow")
