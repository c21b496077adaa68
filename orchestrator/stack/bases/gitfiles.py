"""The files of one commit."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from orchestrator.stack.diffs.diff import decode
from orchestrator.stack.git import Git
from orchestrator.stack.tree import File

SYMLINK = "120000"


class Blob(NamedTuple):
    mode: str
    id: str


class GitFiles:
    def __init__(self, git: Git, commit: str) -> None:
        self.git = git
        self.commit = commit
        self._read: dict[str, File] = {}

    @cached_property
    def blobs(self) -> dict[str, Blob]:
        """Submodules are not files, and are left out."""
        blobs = {}
        for record in decode(self.git.run("ls-tree", "-r", "-z", self.commit)).split("\0")[:-1]:
            description, _, path = record.partition("\t")
            mode, kind, blob = description.split()
            if kind == "blob":
                blobs[path] = Blob(mode, blob)
        return blobs

    @property
    def paths(self) -> Collection[str]:
        return self.blobs.keys()

    def read(self, path: str) -> File | None:
        if path in self.blobs and path not in self._read:
            self._read.update(self.read_many([path]))
        return self._read.get(path)

    def read_many(self, paths: Sequence[str]) -> Iterator[tuple[str, File]]:
        wanted = "".join(f"{self.blobs[path].id}\n" for path in paths)
        output, at = self.git.run("cat-file", "--batch", stdin=wanted.encode()), 0
        for path in paths:
            start = output.index(b"\n", at) + 1
            end = start + int(output[at:start].split()[2])
            yield path, File(output[start:end], self.blobs[path].mode == "100755")
            at = end + 1
