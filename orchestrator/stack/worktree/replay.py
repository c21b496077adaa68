"""Carrying patches, one by one, onto a work tree's branch."""

import re
from dataclasses import dataclass, replace

from orchestrator.errors import Refused
from orchestrator.stack.applying.applier import apply_diffs, is_present
from orchestrator.stack.applying.apply import apply_patch, scratch_git, split_by_base
from orchestrator.stack.applying.outcome import DoesNotApply, PatchStatus
from orchestrator.stack.bases.base import Base
from orchestrator.stack.bases.gitfiles import GitFiles
from orchestrator.stack.diffs.diff import encode, split_lines
from orchestrator.stack.diffs.locate import locate
from orchestrator.stack.git import GitFailed
from orchestrator.stack.layout import installed_path
from orchestrator.stack.series.model import Stack
from orchestrator.stack.series.patchfile import Patch
from orchestrator.stack.tree import File, Tree
from orchestrator.stack.worktree.repository import WorkTree
from orchestrator.stack.worktree.workstate import Fate, RebaseVerdict, ReplayStep, WorkState
from orchestrator.userfiles import shown

_NEEDS_A_PERSON = (RebaseVerdict.CONFLICT, RebaseVerdict.FILE_GONE, RebaseVerdict.OUTSIDE_BASE, RebaseVerdict.CORRUPT)
_NOT_CARRIED = (*_NEEDS_A_PERSON, RebaseVerdict.BLOCKED, RebaseVerdict.SKIPPED)
_UNMERGED = ("UU", "AA", "DU", "UD", "AU", "UA", "DD")
_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
_UPSTREAMED = Fate(RebaseVerdict.UPSTREAMED, "its changes are there already")


@dataclass(frozen=True)
class Replay:
    stack: Stack
    base: Base  # the one that the branch grows from
    work: WorkTree
    state: WorkState

    def run(self, stop_at_conflicts: bool = True) -> bool:
        """Whether it got to the end."""
        while self.state.pending:
            step, head = self.state.pending[0], self.work.head()
            fate = self._carry(step, head)
            del self.state.pending[0]
            if fate:
                self.state.fates[step.name] = fate
            if fate and fate.verdict in _NEEDS_A_PERSON:
                if stop_at_conflicts:
                    self.state.stopped, self.state.conflict_on = step.name, head
                    self.work.remember(self.state)
                    return False
                self.work.git.run("add", "--all")
                self.work.git.run("reset", "--quiet", "--hard", head)
            self.work.remember(self.state)
        return True

    def accept_resolution(self) -> None:
        """Commit what the user made of the conflict."""
        if open_points := self._unresolved():
            raise Refused(f"{self.state.stopped} is not resolved yet", "\n".join(open_points))
        self.work.git.run("add", "--all")
        self.work.git.run("reset", "--quiet", "--soft", self.state.conflict_on)
        changed = self.work.commit_all(self.stack.patch(self.state.stopped))
        self._move_on(
            Fate(RebaseVerdict.RESOLVED) if changed else Fate(RebaseVerdict.UPSTREAMED, "nothing of it was kept")
        )

    def skip(self) -> str:
        """Give up the patch that is in conflict. Returns the branch that keeps what was done to it so far."""
        branch = self.work.set_aside()
        self.work.check_out(self.state.conflict_on)
        self._move_on(Fate(RebaseVerdict.SKIPPED))
        return branch

    def _move_on(self, fate: Fate) -> None:
        self.state.fates[self.state.stopped] = fate
        self.state.stopped = self.state.conflict_on = ""
        self.work.remember(self.state)

    def _unresolved(self) -> list[str]:
        points = [f"{shown(path)}: make these changes by hand, then delete it" for path in self.work.rejects()]
        status = self.work.status()
        committed = self.work.git.text("diff", "--name-only", "-z", self.state.conflict_on, "HEAD").split("\0")
        for path in sorted({*status, *committed}):
            file = self.work.folder / path
            if not file.is_file():
                continue
            data = file.read_bytes()
            if _MARKER.search(data):
                points.append(f"{shown(file)}: it has conflict markers")
            elif status.get(path) in _UNMERGED and (status[path] not in ("UU", "AA") or b"\0" in data):
                # Nothing in such a file shows whether anyone has looked at it.
                points.append(f"{shown(file)}: `git rm` it, or `git add` it to keep it as it is")
        return points

    def _carry(self, step: ReplayStep, head: str) -> Fate | None:
        """None if the patch is committed now."""
        for name in step.needs:
            if name in self.state.fates and self.state.fates[name].verdict in _NOT_CARRIED:
                return Fate(RebaseVerdict.BLOCKED, f"it needs {name}")
        if self.work.describe(head).patch == step.name:  # an earlier run was killed just after committing it
            return None
        patch = self.stack.patch(step.name)
        if not step.commit:
            return self._apply(patch, head)
        status, _, said = self.work.git.attempt("cherry-pick", "--no-commit", step.commit)
        if status == 0:
            return None if self.work.commit_all(patch) else _UPSTREAMED
        unmerged = {path: code for path, code in self.work.status().items() if code in _UNMERGED}
        if not unmerged:
            raise GitFailed("cherry-pick", said)
        return self._judge_conflict(patch, step.commit, head, unmerged)

    def _judge_conflict(self, patch: Patch, commit: str, head: str, unmerged: dict[str, str]) -> Fate:
        new, old = (Tree(GitFiles(self.work.git, revision)) for revision in (head, f"{commit}^"))
        diffs = split_by_base(patch.diffs, old, self.base)[0]
        # Upstream may have taken the fix and changed a line next to it. Had the fixed text been there before too,
        # it would be a look-alike, and prove nothing.
        if diffs and all(is_present(new, diff) and not is_present(old, diff) for diff in diffs):
            self.work.git.run("reset", "--quiet", "--hard", head)
            return _UPSTREAMED
        if gone := [path for path, code in unmerged.items() if code == "DU"]:
            names = tuple(f"/{path.rpartition('/')[2]}" for path in gone)
            namesakes = sorted(path for path in new.paths - old.paths if path.endswith(names))[:3]
            detail = "\n".join(f"new, with the same name: {installed_path(path)}" for path in namesakes)
            return Fate(
                RebaseVerdict.FILE_GONE, f"the base no longer has {', '.join(map(installed_path, gone))}", detail
            )
        fate = Fate(RebaseVerdict.CONFLICT, f"it cannot be merged in {', '.join(map(installed_path, unmerged))}")
        try:
            with scratch_git() as scratch:
                apply_diffs(new, [diff for diff in diffs if diff.path in unmerged], scratch)
        except DoesNotApply as error:
            if error.status is PatchStatus.CONFLICT:
                return replace(fate, detail=f"{error.cause}\n{error.detail}".strip())
        return fate

    def _apply(self, patch: Patch, head: str) -> Fate | None:
        """With no old state to merge from, apply what fits and leave the rest in .rej files, as quilt does."""
        tree = Tree(GitFiles(self.work.git, head))
        try:
            with scratch_git() as scratch:
                effect = apply_patch(patch, tree, self.base, scratch)
        except DoesNotApply as error:
            if error.status is PatchStatus.CONFLICT:
                self._apply_what_fits(patch, tree)
            return Fate(RebaseVerdict(error.status), error.cause, error.detail)
        self.work.write(effect.written)
        self.work.commit_all(patch)
        return None

    def _apply_what_fits(self, patch: Patch, tree: Tree) -> None:
        rejects: dict[str, str] = {}
        for diff in split_by_base(patch.diffs, tree, self.base)[0]:
            source = tree.read(diff.old) if diff.old else None
            fits = locate(split_lines(source.data) if source else [], diff.hunks)
            rest = tuple(hunk for hunk, fit in zip(diff.hunks, fits, strict=True) if not fit)
            try:
                with scratch_git() as scratch:
                    part = replace(diff, hunks=tuple(hunk for hunk in diff.hunks if hunk not in rest))
                    tree.update(apply_diffs(tree, [part], scratch).written)
                left = replace(diff, hunks=rest) if rest else None
            except DoesNotApply:
                left = diff
            if left:
                rejects[diff.path] = rejects.get(diff.path, "") + left.render()
        self.work.write(tree.changes())
        self.work.write({f"{path}.rej": File(encode(text)) for path, text in rejects.items()}, staged=False)
