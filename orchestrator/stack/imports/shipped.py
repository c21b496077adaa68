"""Adding the patches that come with dsv4ops to any stack."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.paths import shipped
from orchestrator.stack.applying.apply import apply_series
from orchestrator.stack.applying.dependencies import infer_needs, needed_by
from orchestrator.stack.applying.outcome import PatchOutcome, PatchStatus
from orchestrator.stack.bases.base import Base, open_base
from orchestrator.stack.series.listfile import SeriesEntry
from orchestrator.stack.series.model import CONFIG, SERIES, Stack, load_stack
from orchestrator.stack.series.patchfile import Patch
from orchestrator.stack.series.transaction import commit


@dataclass
class Addition:
    source: str
    """The shipped stack that they came from."""
    added: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    """The stack, or its base, has these already."""
    failures: list[PatchOutcome] = field(default_factory=list)

    @property
    def share_that_fails(self) -> float:
        return len(self.failures) / (len(self.added) + len(self.present) + len(self.failures))


def add_shipped(stack: Stack, names: Sequence[str]) -> Addition:
    """With no names, all that ship turned on. Those that apply are appended, with what they need."""
    addition, edited = try_shipped(stack, names)
    if addition.added:
        files = {f"{name}.patch": edited.patch(name).data for name in addition.added}
        commit(stack.folder, {**files, SERIES: edited.series.render()})
    return addition


def try_shipped(stack: Stack, names: Sequence[str]) -> tuple[Addition, Stack]:
    """What `add_shipped` would do, and the stack after it. Writes nothing."""
    base, names = open_base(stack), [name.removesuffix(".patch") for name in names]
    tries = [_try(stack, base, source, names) for source in _sources(names, base.version)]
    return min(tries, key=lambda each: each[0].share_that_fails)


def shipped_stacks() -> list[Stack]:
    return [load_stack(path.parent) for path in sorted(shipped("patches").glob(f"*/{CONFIG}"))]


def _sources(names: Sequence[str], version: str) -> list[Stack]:
    """Those for this major version. If the version is not known, all that have these patches."""
    stacks = shipped_stacks()
    if not version.startswith("0.0.0"):
        major = f"sglang=={version.partition('.')[0]}."
        stacks = [each for each in stacks if str(each.config.base).startswith(major)] or stacks
    known = {patch.name for each in stacks for patch in each.patches}
    for name in set(names) - known:
        hint = did_you_mean(name, known) or f"there are: {', '.join(sorted(known))}"
        raise BadInput(f'no shipped patch "{name}" is for SGLang {version}', hint)
    if found := [each for each in stacks if set(names) <= {patch.name for patch in each.patches}]:
        return found
    raise BadInput("those patches are for different versions of SGLang", "add them one at a time")


def _try(stack: Stack, base: Base, source: Stack, names: Sequence[str]) -> tuple[Addition, Stack]:
    asked = set(names) or source.selection()
    asked = {*asked, *needed_by(asked, infer_needs(source.patches, base))}
    addition = Addition(source.name)
    own = {patch.name: patch for patch in stack.patches}
    for patch in (patch for patch in source.patches if patch.name in asked):
        outcome = _clash(stack, patch, own.get(patch.name)) or _missing_need(stack, patch)
        longer = stack if outcome else stack.edited(stack.series.inserted(SeriesEntry(f"{patch.name}.patch")), [patch])
        outcome = outcome or apply_series(longer.patches, base).outcomes[-1]
        if outcome.status is PatchStatus.APPLIED:
            stack = longer
            addition.added.append(patch.name)
        elif outcome.status is PatchStatus.UPSTREAMED:
            addition.present.append(patch.name)
        else:
            addition.failures.append(outcome)
    return addition, stack


def _clash(stack: Stack, patch: Patch, own: Patch | None) -> PatchOutcome | None:
    if own and own.diffs == patch.diffs and own.enabled:
        return PatchOutcome(patch, PatchStatus.UPSTREAMED)
    if own and own.diffs == patch.diffs:
        return PatchOutcome(patch, PatchStatus.OFF, cause=f"the stack has it: dsv4ops patch enable {patch.name}")
    if own or (stack.folder / f"{patch.name}.patch").exists():
        return PatchOutcome(patch, PatchStatus.CONFLICT, cause="the stack has another patch of that name")
    return None


def _missing_need(stack: Stack, patch: Patch) -> PatchOutcome | None:
    missing = set(patch.header.requires) - {each.name for each in stack.patches}
    cause = f"it needs {', '.join(sorted(missing))}, which is not in the series"
    return PatchOutcome(patch, PatchStatus.BLOCKED, cause=cause) if missing else None
