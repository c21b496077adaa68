"""Editing a stack as a git branch: `patch edit` and `patch refresh`."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import BadInput, Refused
from orchestrator.stack.applying.apply import apply_series
from orchestrator.stack.applying.dependencies import infer_needs, needed_by
from orchestrator.stack.applying.outcome import Applied, PatchStatus
from orchestrator.stack.bases.base import Base, open_base
from orchestrator.stack.series.model import Stack
from orchestrator.stack.series.transaction import commit
from orchestrator.stack.worktree.readback import Rewrite, read_back, refuse_if_stale
from orchestrator.stack.worktree.replay import Replay
from orchestrator.stack.worktree.repository import WorkTree
from orchestrator.stack.worktree.workstate import ReplayStep, WorkState, fingerprint
from orchestrator.userfiles import shown


@dataclass(frozen=True)
class Opened:
    folder: Path
    notes: list[str]


def open_for_editing(stack: Stack, name: str | None, reset: bool = False) -> Opened:
    """With a name, the branch ends at that patch, and `refresh` puts whatever is changed into it."""
    name = name and stack.series.entry(name).name
    base = open_base(stack)
    work = WorkTree.of(stack)
    notes = []
    state = work.state() if WorkTree.is_open(stack) else None
    if state and work.has_unsaved_work(state):
        if reset:
            notes.append(f"what was in the work tree is kept on its branch {work.set_aside()}")
        elif name in (None, state.stopped):
            return Opened(work.folder, ["it is open already, with work that is not written back"])
        else:
            raise unsaved_work(work, state)
    needed = [name, *needed_by([name], infer_needs(stack.patches, base))] if name else []
    applied = lay_out(stack, base, work, name, stack.selection(needed))
    for outcome in applied.failures:
        if outcome.patch.name != name:
            notes.append(f"{outcome.patch.name} has no commit ({outcome.status}): {outcome.cause}")
    notes += [f"{shown(path)} holds what did not apply: make those changes, then delete it" for path in work.rejects()]
    return Opened(work.folder, notes)


def unsaved_work(work: WorkTree, state: WorkState) -> BadInput:
    if state.target:
        return BadInput("a rebase is under way", "use `dsv4ops patch rebase --continue` or --abort")
    hint = "`dsv4ops patch refresh` writes it back; `dsv4ops patch edit --reset` sets it aside"
    return BadInput(f"{shown(work.folder)} has work that is not written back", hint)


def lay_out(
    stack: Stack, base: Base, work: WorkTree, name: str | None = None, selection: Collection[str] | None = None
) -> Applied:
    """Make the work tree show the stack, up to `name`. Whatever it showed before is replaced."""
    applied = apply_series(stack.patches, base, selection)
    for outcome in applied.failures:
        if outcome.patch.name == name and outcome.status is not PatchStatus.CONFLICT:
            raise Refused(f"{name} cannot be opened ({outcome.status}): {outcome.cause}", outcome.detail)
    root = work.import_base(base)
    commits = work.import_patches(root, applied)
    names = [patch.name for patch in stack.patches if patch.name in commits or patch.name == name]
    shown_count = len(names) if name is None else names.index(name) + (name in commits)
    state = WorkState(str(stack.config.base), root, {each: fingerprint(stack.patch(each)) for each in names})
    state.pending = [ReplayStep(each, commits.get(each, ""), ()) for each in names[shown_count:]]
    state.opened_at = commits[names[shown_count - 1]] if shown_count else root
    state.stopped = name or ""
    work.check_out(state.opened_at)
    work.remember(state)
    if name and name not in commits:
        Replay(stack, base, work, state).run()
    return applied


def refresh(stack: Stack, name: str | None) -> tuple[Rewrite, Applied]:
    """Write the branch back. Uncommitted changes go into `name`, or into the patch that was opened."""
    if not WorkTree.is_open(stack):
        raise BadInput(f"{stack.name} has no work tree", "open one with `dsv4ops patch edit`")
    work = WorkTree.of(stack)
    state = work.state()
    if state.target:
        raise unsaved_work(work, state)
    refuse_if_stale(stack, state)
    if work.is_mid_operation():
        raise BadInput(f"a git rebase or merge is under way in {shown(work.folder)}", "finish or abort it there first")
    base = open_base(stack)
    replay = Replay(stack, base, work, state)
    if state.conflict_on:
        replay.accept_resolution()
    else:
        _fold(work, state, stack.series.entry(name).name if name else state.stopped)
        state.stopped = ""
    if not replay.run():
        fate = state.fates[state.stopped]
        hint = f"resolve it in {shown(work.folder)}, then run `dsv4ops patch refresh` again; the stack is as it was"
        raise Refused(f"{state.stopped} no longer applies: {fate.cause}", hint)
    rewrite = read_back(stack, base, work, state)
    applied = apply_series(rewrite.stack.patches, base)
    commit(stack.folder, rewrite.files())
    lay_out(rewrite.stack, base, work)
    return rewrite, applied


def _fold(work: WorkTree, state: WorkState, name: str) -> None:
    """Squash the uncommitted changes into `name`, and `fixup!` commits into theirs."""
    commits = work.git.text("rev-list", f"{state.root}..HEAD").split()
    described = {commit_id: work.describe(commit_id) for commit_id in commits}
    has_fixups = any(message.startswith(("fixup! ", "squash! ", "amend! ")) for message, _ in described.values())
    if uncommitted := work.status():
        target = next((each for each in commits if described[each].patch == name), None)
        if target is None:
            raise BadInput(
                f"{shown(work.folder)} has uncommitted changes: {', '.join(list(uncommitted)[:10])}",
                "commit them there, or name the patch in the work tree that they are for: `dsv4ops patch refresh NAME`",
            )
        work.git.run("add", "--all")
        if target == commits[0]:
            work.git.run("commit", "--quiet", "--amend", "--allow-empty", "--no-edit", "--cleanup=verbatim")
        else:
            work.git.run("commit", "--quiet", "--allow-empty", f"--message=fixup! {target}")
            has_fixups = True
    squash = ("rebase", "--interactive", "--autosquash", "--empty=drop", state.root)
    if has_fixups and work.git.attempt(*squash)[0]:
        hint = f"follow `git status` in {shown(work.folder)} to finish its rebase, then run `dsv4ops patch refresh`"
        raise Refused("git could not squash the changes into their patch by itself", hint)
