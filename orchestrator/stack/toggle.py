"""Turning patches on and off in the series."""

from collections.abc import Sequence

from orchestrator.errors import BadInput
from orchestrator.stack.base import open_base
from orchestrator.stack.dependencies import dependents_of, infer_needs, needed_by
from orchestrator.stack.model import SERIES, Stack
from orchestrator.stack.transaction import commit


def switch(stack: Stack, names: Sequence[str], enabled: bool, cascade: bool) -> list[str]:
    """Returns the names whose state changed."""
    asked = {stack.series.entry(name).name for name in names}
    needs = infer_needs(stack.patches, open_base(stack))
    unswitched = [patch.name for patch in stack.patches if patch.enabled != enabled]
    drawn_in = [name for name in (needed_by if enabled else dependents_of)(asked, needs) if name in unswitched]
    if drawn_in and not cascade:
        these, those = ", ".join(sorted(asked)), ", ".join(drawn_in)
        message = f"{these} needs what is off: {those}" if enabled else f"{these} is needed by {those}"
        raise BadInput(message, f"pass --cascade to {'enable' if enabled else 'disable'} those too")
    changed = [name for name in unswitched if name in asked or name in drawn_in]
    if changed:
        commit(stack.folder, {SERIES: stack.series.switched(changed, enabled).render()})
    return changed
