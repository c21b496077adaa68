"""Which release a stack describes, without building it."""

from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.errors import BadInput
from orchestrator.stack.apply import apply_series
from orchestrator.stack.base import open_base
from orchestrator.stack.build import release_id
from orchestrator.stack.model import Stack


@dataclass(frozen=True)
class Identity:
    release: str
    base_version: str


def identify(stack: Stack, with_: Iterable[str] = (), without: Iterable[str] = ()) -> Identity:
    """Raises as a build would if the series does not apply, but compiles nothing."""
    selection = stack.selection(with_, without)
    for patch in stack.patches:
        if patch.fault and patch.name in selection:
            raise BadInput(f"{patch.name} is corrupt: {patch.fault}")
    base = open_base(stack, None)
    applied = apply_series(stack.patches, base, selection)
    applied.require_success()
    return Identity(release_id(base, applied), base.version)
