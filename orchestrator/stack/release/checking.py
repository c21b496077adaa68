"""Whether a stack would build, and if not, why."""

from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.stack.applying.apply import apply_series
from orchestrator.stack.applying.outcome import Applied
from orchestrator.stack.applying.syntax import syntax_warnings, with_syntax_judged
from orchestrator.stack.bases.base import open_base
from orchestrator.stack.release.build import release_id
from orchestrator.stack.series.model import Stack


@dataclass(frozen=True)
class StackCheck:
    selection: frozenset[str]
    applied: Applied
    release: str | None  # None if a patch fails
    env: dict[str, str]
    notes: list[str]


def check_stack(stack: Stack, with_: Iterable[str] = (), without: Iterable[str] = ()) -> StackCheck:
    """Goes on after a patch that fails. Raises, as a build would, if two patches' `Env:` lines disagree."""
    selection = stack.selection(with_, without)
    base = open_base(stack)
    applied = with_syntax_judged(apply_series(stack.patches, base, selection))
    env = applied.env()
    release = None if applied.failures else release_id(base, applied)
    notes = [f"{file} is not in the series" for file in stack.unlisted()]
    notes += syntax_warnings(applied)
    return StackCheck(selection, applied, release, env, notes)
