"""Moving a stack to another base, or only finding out what that would take."""

import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.stack.applying.apply import apply_series
from orchestrator.stack.applying.dependencies import infer_needs
from orchestrator.stack.applying.outcome import Applied, PatchStatus
from orchestrator.stack.applying.syntax import syntax_warnings, with_syntax_judged
from orchestrator.stack.bases.base import Base, find_base, hold_to_pin, open_base, pinned_base
from orchestrator.stack.bases.pins import read_pins, repinned
from orchestrator.stack.config import Config, GitSource, ImageSource, Source, WheelSource, parse_source
from orchestrator.stack.release.build import release_id
from orchestrator.stack.series.create import with_base_setting
from orchestrator.stack.series.model import CONFIG, Stack
from orchestrator.stack.series.transaction import commit
from orchestrator.stack.worktree.edit import lay_out, unsaved_work
from orchestrator.stack.worktree.readback import Rewrite, read_back, refuse_if_stale
from orchestrator.stack.worktree.replay import Replay
from orchestrator.stack.worktree.repository import WorkTree
from orchestrator.stack.worktree.settings import SettingChange, setting_changes
from orchestrator.stack.worktree.workstate import Fate, RebaseVerdict, ReplayStep, WorkState, fingerprint
from orchestrator.userfiles import shown

_STATUS = {
    RebaseVerdict.CLEAN: PatchStatus.APPLIED,
    RebaseVerdict.MOVED: PatchStatus.APPLIED,
    RebaseVerdict.MERGED: PatchStatus.APPLIED,
    RebaseVerdict.RESOLVED: PatchStatus.APPLIED,
    RebaseVerdict.FILE_GONE: PatchStatus.CONFLICT,
    RebaseVerdict.SKIPPED: PatchStatus.OFF,
}


@dataclass(frozen=True)
class Row:
    name: str
    fate: Fate
    requires: tuple[str, ...]
    is_broken: bool = False
    """It was carried, and leaves a file that does not compile."""

    @property
    def status(self) -> PatchStatus:
        if self.is_broken:
            return PatchStatus.BROKEN
        return _STATUS.get(self.fate.verdict) or PatchStatus(self.fate.verdict)


@dataclass(frozen=True)
class RebaseLedger:
    target: str
    rows: list[Row]
    applied: Applied  # the patches that were carried, on the new base
    release: str | None  # None unless the rebase is, or would be, complete
    settings: Collection[SettingChange] = ()
    stopped_in: Path | None = None
    kept_on: str | None = None  # the work tree's branch with what was done to a patch that was skipped

    @property
    def notes(self) -> list[str]:
        return list(syntax_warnings(self.applied))


@dataclass(frozen=True)
class Declared:
    """What the inventory sets."""

    variables: Collection[str] = ()
    flags: Collection[str] = ()


def rebase(stack: Stack, target: Source, declared: Declared, with_: Iterable[str], dry_run: bool) -> RebaseLedger:
    if stack.config.components and not isinstance(target, GitSource):
        raise BadInput(f"{shown(stack.folder / CONFIG)} lists components, which need a git base", "remove them first")
    old, new = pinned_base(stack), _open_target(stack, target)
    applied = apply_series(stack.patches, old, stack.selection(with_))
    variables = {*declared.variables, *(name for patch in applied.patches for name in patch.header.env)}
    settings = setting_changes(old, new, variables, declared.flags)
    if dry_run:
        with tempfile.TemporaryDirectory(prefix="dsv4ops-") as folder:
            replay = _begin(stack, applied, old, new, target, WorkTree(Path(folder)))
            replay.run(stop_at_conflicts=False)
            rewrite = read_back(stack, new, replay.work, replay.state)
            return replace(_ledger(replay, rewrite, old), settings=settings)
    for outcome in applied.failures:
        if outcome.status is PatchStatus.CORRUPT:
            raise BadInput(f"{outcome.patch.name} is corrupt: {outcome.cause}")
    work = WorkTree.of(stack)
    if WorkTree.is_open(stack) and work.has_unsaved_work(state := work.state()):
        raise unsaved_work(work, state)
    replay = _begin(stack, applied, old, new, target, work)
    return replace(_go_on(replay, old), settings=settings)


def resume(stack: Stack, skip: bool) -> RebaseLedger:
    work, state = _under_way(stack)
    refuse_if_stale(stack, state)
    new = _open_target(stack, parse_source(state.target), state.target_pin)
    if new.pin[1] != state.target_pin:
        raise BadInput("the new base changed since the rebase began", "run `dsv4ops patch rebase --abort`")
    replay = Replay(stack, new, work, state)
    kept_on = None
    if state.conflict_on and skip:
        kept_on = replay.skip()
    elif state.conflict_on:
        replay.accept_resolution()
    elif work.status():
        raise BadInput(f"{shown(work.folder)} has uncommitted changes", "commit them, or abort the rebase")
    return replace(_go_on(replay, pinned_base(stack)), kept_on=kept_on)


def abort(stack: Stack) -> str:
    """The stack was never touched. Returns the work tree's branch that keeps the resolutions so far."""
    work, _ = _under_way(stack)
    branch = work.set_aside()
    lay_out(stack, open_base(stack), work)
    return branch


def _under_way(stack: Stack) -> tuple[WorkTree, WorkState]:
    if WorkTree.is_open(stack):
        work = WorkTree.of(stack)
        state = work.state()
        if state.target:
            return work, state
    raise BadInput(f"no rebase of {stack.name} is under way")


def _open_target(stack: Stack, target: Source, commit_id: str = "") -> Base:
    """A branch or a tag is taken where it is now, whatever was pinned: that is how a stack follows one."""
    pins = read_pins(stack.folder)
    if isinstance(target, GitSource | ImageSource):
        pins = {target.pin_name: commit_id} if commit_id else {}
    base = find_base(Config(target, stack.config.components), None, pins)
    return base if isinstance(target, WheelSource) else hold_to_pin(base, stack.folder, pins)


def _begin(stack: Stack, applied: Applied, old: Base, new: Base, target: Source, work: WorkTree) -> Replay:
    commits = work.import_patches(work.import_base(old), applied)
    carried = [outcome for outcome in applied.outcomes if outcome.status is not PatchStatus.OFF]
    steps = [ReplayStep(each.patch.name, commits.get(each.patch.name, ""), each.requires) for each in carried]
    state = WorkState(
        source=str(stack.config.base),
        root=work.import_base(new),
        originals={outcome.patch.name: fingerprint(outcome.patch) for outcome in carried},
        pending=steps,
        target=_as_typed(target),
        target_pin=new.pin[1],
    )
    work.check_out(state.root)
    work.remember(state)
    return Replay(stack, new, work, state)


def _as_typed(source: Source) -> str:
    if isinstance(source, GitSource):
        return f"{source.url}@{source.ref}"
    return str(source.path if isinstance(source, WheelSource) else source)


def _go_on(replay: Replay, old: Base) -> RebaseLedger:
    stack, new, work, state = replay.stack, replay.base, replay.work, replay.state
    finished = replay.run()
    rewrite = read_back(stack, new, work, state)
    ledger = _ledger(replay, rewrite, old)
    if not finished:
        return replace(ledger, release=None, stopped_in=work.folder)
    target = parse_source(state.target)
    config = with_base_setting(stack.folder, target)
    commit(stack.folder, {**rewrite.files(), CONFIG: config, **repinned(stack.folder, *new.pin)})
    lay_out(replace(rewrite.stack, config=replace(stack.config, base=target)), new, work)
    return replace(ledger, release=None if ledger.applied.failures else release_id(new, ledger.applied))


def _ledger(replay: Replay, rewrite: Rewrite, old: Base) -> RebaseLedger:
    stack, state = replay.stack, replay.state
    needs = infer_needs(stack.patches, old)
    waiting = Fate(RebaseVerdict.BLOCKED, f"it waits for {state.stopped}")
    fates = {step.name: waiting for step in state.pending} | rewrite.fates
    for patch in stack.patches:
        if patch.header.env and patch.name in fates and fates[patch.name].verdict is RebaseVerdict.UPSTREAMED:
            detail = f"off, it no longer sets {', '.join(patch.header.env)}: declare that in the inventory if needed"
            fates[patch.name] = replace(fates[patch.name], detail=detail)
    applied = with_syntax_judged(apply_series(rewrite.stack.patches, replay.base))
    broken = {each.patch.name: each for each in applied.outcomes if each.status is PatchStatus.BROKEN}
    for name in broken.keys() & fates.keys():
        fates[name] = replace(fates[name], cause=broken[name].cause, detail=broken[name].detail)
    rows = [
        Row(patch.name, fates.get(patch.name, Fate(RebaseVerdict.OFF)), needs[patch.name], patch.name in broken)
        for patch in stack.patches
    ]
    settled = (PatchStatus.APPLIED, PatchStatus.OFF, PatchStatus.UPSTREAMED)
    complete = not applied.failures and all(row.status in settled for row in rows)
    release = release_id(replay.base, applied) if complete else None
    return RebaseLedger(str(parse_source(state.target)), rows, applied, release)
