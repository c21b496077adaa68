"""Which release a stack describes, without building it."""

from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.stack.applying.apply import apply_in_full
from orchestrator.stack.release.build import release_id
from orchestrator.stack.series.model import Stack


@dataclass(frozen=True)
class Identity:
    release: str
    base_version: str


def identify(stack: Stack, with_: Iterable[str] = (), without: Iterable[str] = ()) -> Identity:
    """Raises as a build would if the series does not apply, but compiles nothing."""
    base, applied = apply_in_full(stack, stack.selection(with_, without))
    return Identity(release_id(base, applied), base.version)
