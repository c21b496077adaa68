"""SGLang in a git checkout: where upstream's history ends, and what its owner has added. Changes nothing."""

from __future__ import annotations

import hashlib
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import identity_of

_RELEASE_TAG = re.compile(r"v(\d+\.\d+\.\d+(?:rc\d+)?(?:\.post\d+)?)")
_UPSTREAM_URL = re.compile(r"sgl-project/sglang(\.git)?/?$")
# Upstream takes every change as a squashed pull request, and has had thousands. A cherry-pick has another committer.
_UPSTREAM_COMMIT = re.compile(r"noreply@github\.com .*\(#\d{4,}\)")
_LITTER = (".orig", ".rej", ".bak", ".swp", "~", ".pyc", ".log", "nohup.out", ".env")
_DUMPS = (".jsonl", ".pkl", ".pickle", ".pt", ".npy", ".safetensors", ".out", ".gz")
_PLAIN_MODES = ("100644", "100755")


@dataclass
class Commit:
    id: str
    subject: str
    files: list[str]
    """Within the package, as they are installed."""
    elsewhere: list[str]
    """The top folders of what else it changes."""

    @property
    def label(self) -> str:
        return f'{self.id[:9]} "{self.subject}"'


@dataclass
class Checkout:
    top: str
    head: str
    base_version: str
    """A release's version. If the base is no release, the last one before it, then +g and the commit."""
    commits: list[Commit]
    """The owner's, oldest first."""


def is_litter(path: str) -> bool:
    """Bytecode, what editors leave behind, and logs and .env files, which may hold prompts or keys."""
    return path.endswith(_LITTER)


def dumps_among(files: Iterable[str], known: Container[str]) -> list[str]:
    """Data that neither git nor pip put there. It may hold prompts, so it stays on the host."""
    return [path for path in files if path.endswith(_DUMPS) and path not in known]


def package_files(package: str) -> dict[str, Path]:
    """By installed path."""
    found = {}
    for folder, folders, names in os.walk(package, followlinks=True):
        folders[:] = [name for name in folders if name not in ("__pycache__", ".git")]
        for path in (Path(folder, name) for name in names if not is_litter(name)):
            if path.is_file():
                found[f"sglang/{os.path.relpath(path, package)}"] = path
    return dict(sorted(found.items()))


class Repository:
    def __init__(self, top: Path, package: Path) -> None:
        self.top, self.package = top, package
        self._prefix = f"{package.relative_to(top)}/"

    def _git(self, *arguments: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
        # As its owner: git refuses another user's repository, whose settings could run anything.
        owner = (self.top / ".git").stat().st_uid
        env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
        env["HOME"] = next((user.pw_dir for user in pwd.getpwall() if user.pw_uid == owner), "/")
        argv = ["git", "--git-dir=.git", "-c", "log.showSignature=false", *arguments]
        identity = {} if os.geteuid() else identity_of(owner)
        done = subprocess.run(argv, cwd=self.top, env=env, input=stdin, capture_output=True, **identity)
        if done.returncode and not may_fail:
            raise Problem(f"git {arguments[0]} in {self.top}: {done.stderr.decode(errors='replace').strip()[:200]}")
        return bytes(done.stdout)

    def _lines(self, *arguments: str, may_fail: bool = False) -> list[str]:
        return list(filter(None, self._git(*arguments, may_fail=may_fail).decode(errors="replace").split("\n")))

    def _installed(self, path: str) -> str:
        return f"sglang/{path.removeprefix(self._prefix)}"

    def tracks_the_package(self) -> bool:
        return bool(self._lines("ls-tree", "HEAD", "--", f"{self._prefix}__init__.py", may_fail=True))

    @cached_property
    def _history(self) -> list[list[str]]:
        """The id, the parents, the tags and the rest of each commit. None comes before a child of it."""
        form = "--format=%H%x00%P%x00%D%x00%ce %s"
        lines = self._lines("log", "--date-order", "--decorate=short", "--decorate-refs=refs/tags", form, "HEAD", "--")
        return [line.split("\0") for line in lines]

    def _forks_from(self, refs: Sequence[str]) -> set[str]:
        return set(self._lines("merge-base", "--all", "HEAD", *refs, may_fail=True)) if refs else set()

    @cached_property
    def base(self) -> str:
        """The newest commit that is upstream's. A remote that is not upstream may be the owner's own fork."""
        urls = (
            line.split(" ", 1) for line in self._lines("config", "--get-regexp", r"^remote\..*\.url$", may_fail=True)
        )
        upstream = [f"refs/remotes/{key[7:-4]}/" for key, url in urls if _UPSTREAM_URL.search(url)]
        refs = self._lines("for-each-ref", "--format=%(refname)", "refs/remotes")
        forks = self._forks_from([ref for ref in refs if ref.startswith(tuple(upstream))])
        owner = "".join(self._lines("config", "user.email", may_fail=True)) if forks else ""
        for commit, _, tags, rest in self._history:
            # Owners tag their own commits as releases too.
            is_release = _version_in(tags) and not (owner and rest.startswith(f"{owner} "))
            if commit in forks or is_release or _UPSTREAM_COMMIT.fullmatch(rest):
                return commit
        forks = self._forks_from([ref for ref in refs if ref.endswith(("/HEAD", "/main", "/master"))])
        return next((commit for commit, *_ in self._history if commit in forks), self._history[-1][0])

    @cached_property
    def base_version(self) -> str:
        at = [commit for commit, *_ in self._history].index(self.base)
        versions = [_version_in(tags) for _, _, tags, _ in self._history[at:]]
        return versions[0] or f"{next(filter(None, versions), '0.0.0')}+g{self.base[:9]}"

    @cached_property
    def own_commits(self) -> list[str]:
        """A merge stands for all that it brought in; and one that brought the base in, for all before it."""
        span = f"{self.base}..HEAD"
        after_base = set(self._lines("rev-list", "--ancestry-path", span))
        return [each for each in self._lines("rev-list", "--first-parent", "--reverse", span) if each in after_base]

    def describe(self) -> Checkout:
        commits = []
        for before, commit in zip([self.base, *self.own_commits], self.own_commits):
            listed = self._git("diff-tree", "-r", "-z", "--name-only", "--no-renames", before, commit)
            paths = os.fsdecode(listed).split("\0")[:-1]
            files = [self._installed(path) for path in paths if path.startswith(self._prefix)]
            elsewhere = sorted({path.split("/")[0] for path in paths if not path.startswith(self._prefix)})
            commits.append(Commit(commit, self.message(commit).partition("\n")[0], files, elsewhere))
        return Checkout(str(self.top), self._history[0][0], self.base_version, commits)

    def message(self, commit: str) -> str:
        return self._git("log", "-1", "--format=%s%n%b", commit, "--").decode(errors="replace")

    def blobs(self, commit: str) -> dict[str, tuple[str, bool]]:
        """By installed path, each plain file's id and whether it is executable."""
        return {path: (blob, mode == "100755") for path, mode, blob in self._listing(commit) if mode in _PLAIN_MODES}

    def _listing(self, commit: str) -> Iterator[tuple[str, str, str]]:
        for record in os.fsdecode(self._git("ls-tree", "-r", "-z", commit, "--", self._prefix)).split("\0")[:-1]:
            description, _, path = record.partition("\t")
            mode, _, blob = description.split()
            if not is_litter(path):
                yield self._installed(path), mode, blob

    def read(self, blobs: Sequence[str]) -> Iterator[bytes]:
        output, at = self._git("cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs).encode()), 0
        for blob in blobs:
            start = output.index(b"\n", at) + 1
            if output[at:start].endswith(b"missing\n"):
                raise Problem(f"{self.top} is a partial clone, and lacks the object {blob}")
            at = start + int(output[at:start].split()[2]) + 1
            yield output[start : at - 1]

    @cached_property
    def on_disk(self) -> dict[str, Path]:
        return package_files(str(self.package))

    @cached_property
    def generated(self) -> list[str]:
        """What git does not keep as files of their own: build products, and what a link or a submodule holds."""
        ignored = self._git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", self._prefix)
        names = list(map(self._installed, os.fsdecode(ignored).split("\0")[:-1]))
        names += [path for path, mode, _ in self._listing("HEAD") if mode not in _PLAIN_MODES]
        tops = tuple(f"{name.rstrip('/')}/" for name in names if "__pycache__" not in name)
        return [path for path in self.on_disk if f"{path}/".startswith(tops)]

    @cached_property
    def uncommitted(self) -> dict[str, str]:
        """modified, missing or extra, by path. Read from the files, since git's index can be told to overlook one."""
        committed, found = self.blobs("HEAD"), {}
        for path in sorted({*committed, *self.on_disk} - set(self.generated)):
            if path not in self.on_disk:
                found[path] = "missing"
            elif path not in committed:
                found[path] = "extra"
            elif not _is_blob(self.on_disk[path].read_bytes(), committed[path][0]):
                found[path] = "modified"
        return found


def _is_blob(data: bytes, blob: str) -> bool:
    algorithm = hashlib.sha1 if len(blob) == 40 else hashlib.sha256
    return algorithm(b"blob %d\0" % len(data) + data).hexdigest() == blob


def _version_in(tags: str) -> str | None:
    matches = (_RELEASE_TAG.fullmatch(tag.removeprefix("tag: ")) for tag in tags.split(", "))
    return next((match[1] for match in matches if match), None)


def repository_of(package: str) -> Repository | None:
    """None unless the package's own files are in git. A venv may lie within some other repository."""
    folder = Path(package).resolve()
    top = next((parent for parent in folder.parents if (parent / ".git").exists()), None)
    if top is None or folder.parent.name in ("site-packages", "dist-packages"):
        return None
    if not shutil.which("git"):
        raise Problem(f"{package} is in a git checkout, and the host has no git")
    repository = Repository(top, folder)
    return repository if repository.tracks_the_package() else None
