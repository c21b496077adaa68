"""The diff between two versions of some files, as git makes it."""

from collections.abc import Mapping
from pathlib import Path

from orchestrator.stack.applying.apply import scratch_git
from orchestrator.stack.diffs.diff import FileDiff, decode
from orchestrator.stack.diffs.parser import parse_diff
from orchestrator.stack.git import Git
from orchestrator.stack.tree import File, Files

DIFF_OPTIONS = ("--binary", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv", "--unified=3")


def diff_files(before: Files, after: Mapping[str, File | None]) -> tuple[FileDiff, ...]:
    with scratch_git() as git:
        git.run("init", "--quiet", "--bare")
        old = _write_tree(git, {path: before.read(path) for path in after})
        return diff_revisions(git, old, _write_tree(git, after))


def diff_revisions(git: Git, old: str, new: str) -> tuple[FileDiff, ...]:
    text = decode(git.run("diff-tree", "-r", "-p", *DIFF_OPTIONS, old, new))
    return parse_diff(text, strip=1)[1] if text else ()


def _write_tree(git: Git, files: Mapping[str, File | None]) -> str:
    listing = ""
    for path, file in files.items():
        if file:
            blob = git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=file.data)
            listing += f"{'100755' if file.executable else '100644'} {blob}\t{path}\0"
    Path(git.folder, "index").unlink(missing_ok=True)
    git.run("update-index", "-z", "--index-info", stdin=listing.encode())
    return git.text("write-tree")
