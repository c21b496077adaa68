"""A git repository that holds a base, and one commit for each patch."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.stack.applying.outcome import Applied, PatchStatus
from orchestrator.stack.bases.base import Base
from orchestrator.stack.diffs.diff import decode, encode
from orchestrator.stack.git import Git
from orchestrator.stack.series.model import Stack
from orchestrator.stack.series.patchfile import Patch
from orchestrator.stack.tree import File
from orchestrator.stack.worktree.location import STATE_FILE, work_tree_folder
from orchestrator.stack.worktree.messages import PatchDescription, author, commit_message, describe
from orchestrator.stack.worktree.workstate import WorkState
from orchestrator.userfiles import shown

BRANCH = "stack"

_CONFIG = """\
[core]
    autocrlf = false
    compression = 1
[gc]
    auto = 0
[merge]
    renameLimit = 20000
    conflictStyle = diff3
[diff]
    renameLimit = 20000
"""
# The user's own git runs here too, and the base may bring a .gitattributes: neither may rewrite contents.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
_EXCLUDE = "__pycache__/\n*.rej\n*.orig\n*.sw[a-p]\n*~\n.DS_Store\n.idea/\n.vscode/\n"


class WorkTree:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._state_file = folder / STATE_FILE
        if not (folder / ".git" / "info" / "exclude").exists():
            self._create()
        self.git = Git(folder)

    @classmethod
    def of(cls, stack: Stack) -> "WorkTree":
        work = cls(work_tree_folder(stack.workspace, stack.name))
        (work.folder.parent / ".gitignore").write_text("*\n")
        return work

    @staticmethod
    def is_open(stack: Stack) -> bool:
        return (work_tree_folder(stack.workspace, stack.name) / STATE_FILE).exists()

    def _create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if any(path.name != ".git" for path in self.folder.iterdir()):
            raise BadInput(f"{shown(self.folder)} is not a work tree of dsv4ops, and is not empty", "move it away")
        Git(self.folder).run("init", "--quiet", "--template=", f"--initial-branch={BRANCH}")
        with (self.folder / ".git" / "config").open("a") as config:
            config.write(_CONFIG)
        info = self.folder / ".git" / "info"
        info.mkdir(exist_ok=True)
        (info / "attributes").write_text(_ATTRIBUTES)
        (info / "exclude").write_text(_EXCLUDE)

    def state(self) -> WorkState:
        return WorkState.load(self._state_file)

    def remember(self, state: WorkState) -> None:
        state.save(self._state_file)

    def import_base(self, base: Base) -> str:
        ref = f"refs/bases/{hashlib.sha256(repr(base.pin).encode()).hexdigest()[:16]}"
        if not self.git.commit_id(ref):
            self._import(_commit(ref, "base <>", f"sglang {base.version}\n", None, base.files()))
        return self.git.text("rev-parse", ref)

    def import_patches(self, root: str, applied: Applied) -> dict[str, str]:
        """Each applied patch's commit. The branch stays where it is."""
        outcomes = [outcome for outcome in applied.outcomes if outcome.status is PatchStatus.APPLIED]
        if not outcomes:
            return {}
        ref = "refs/heads/as-opened"
        stream: list[bytes] = []
        parent: str | None = root
        for outcome in outcomes:
            patch = outcome.patch
            stream += _commit(ref, author(patch), commit_message(patch), parent, outcome.written.items())
            parent = None
        self._import(stream)
        commits = self.git.text("rev-list", "--reverse", f"{root}..{ref}").split()
        return {outcome.patch.name: commit for outcome, commit in zip(outcomes, commits, strict=True)}

    def _import(self, stream: Iterable[bytes]) -> None:
        self.git.run("fast-import", "--quiet", "--force", "--depth=0", stdin=stream)

    def check_out(self, commit: str) -> None:
        self.git.run("checkout", "--quiet", "--force", "-B", BRANCH, commit)
        for reject in self.rejects():
            reject.unlink()

    def head(self) -> str:
        return self.git.text("rev-parse", "HEAD")

    def describe(self, commit: str) -> PatchDescription:
        return describe(decode(self.git.run("cat-file", "commit", commit)))

    def status(self) -> dict[str, str]:
        """Each uncommitted path, with git's two letters for it."""
        listing = decode(self.git.run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"))
        return {record[3:]: record[:2] for record in listing.split("\0") if record}

    def rejects(self) -> list[Path]:
        listing = decode(self.git.run("ls-files", "-z", "--others", "--ignored", "--exclude=*.rej"))
        return [self.folder / path for path in listing.split("\0") if path]

    def is_mid_operation(self) -> bool:
        """Whether the user began a git rebase or merge and has not finished it."""
        return any((self.folder / ".git" / name).exists() for name in ("rebase-merge", "rebase-apply", "MERGE_HEAD"))

    def has_unsaved_work(self, state: WorkState) -> bool:
        return bool(state.target or self.head() != state.opened_at or self.is_mid_operation() or self.status())

    def write(self, files: Mapping[str, File | None], staged: bool = True) -> None:
        for path, file in files.items():
            target = self.folder / path
            if file is None:
                target.unlink(missing_ok=True)
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file.data)
            target.chmod(0o755 if file.executable else 0o644)
        if staged:  # by name, or git would pass over a new file that the base's .gitignore matches
            self.git.run("update-index", "--add", "--remove", "-z", "--stdin", stdin=encode("\0".join([*files, ""])))

    def commit_all(self, patch: Patch) -> bool:
        """False if there was nothing to commit."""
        self.git.run("add", "--all")
        if self.git.attempt("diff", "--cached", "--quiet")[0] == 0:
            return False
        options = ("--quiet", "--cleanup=verbatim", f"--author={author(patch)}", "--file=-")
        self.git.run("commit", *options, stdin=encode(commit_message(patch)))
        return True

    def set_aside(self) -> str:
        """Keep all that is here, committed or not, on a new branch, whose name is returned."""
        self.git.run("add", "--all")
        tree = self.git.text("write-tree")
        commit = self.git.text("commit-tree", "-p", "HEAD", "-m", "Work that was set aside", tree)
        branch = f"set-aside-{commit[:8]}"
        self.git.run("branch", "--force", branch, commit)
        self.git.attempt("rebase", "--quit")
        self.git.run("reset", "--quiet", "--hard")
        return branch


def _commit(
    ref: str, who: str, message: str, parent: str | None, files: Iterable[tuple[str, File | None]]
) -> Iterator[bytes]:
    """In the language of git fast-import. Without a parent, it follows the stream's last commit to `ref`."""
    text = encode(message)
    yield b"commit %s\ncommitter %s 0 +0000\ndata %d\n%s\n" % (ref.encode(), who.encode(), len(text), text)
    if parent:
        yield f"from {parent}\n".encode()
    for path, file in files:
        name = encode(path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
        if file is None:
            yield b'D "%s"\n' % name
        else:
            yield b'M %s inline "%s"\ndata %d\n' % (b"755" if file.executable else b"644", name, len(file.data))
            yield file.data
