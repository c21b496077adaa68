"""Source files by repository path: a base, and changes on top of it in memory."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple, Protocol


class File(NamedTuple):
    data: bytes
    executable: bool = False


class Files(Protocol):
    @property
    def paths(self) -> Collection[str]: ...

    def read(self, path: str) -> File | None: ...


class Tree:
    def __init__(self, base: Files) -> None:
        self.base = base
        self.written: dict[str, File | None] = {}

    @property
    def paths(self) -> set[str]:
        return {path for path in (*self.base.paths, *self.written) if self.has(path)}

    def has(self, path: str) -> bool:
        return self.written[path] is not None if path in self.written else path in self.base.paths

    def read(self, path: str) -> File | None:
        return self.written[path] if path in self.written else self.base.read(path)

    def changes(self) -> dict[str, File | None]:
        """What differs from the base in the end. Deletions are None and come first: a file may replace a folder."""
        ordered = sorted(self.written.items(), key=lambda item: (item[1] is not None, item[0]))
        return {path: file for path, file in ordered if file != self.base.read(path)}

    def update(self, files: Mapping[str, File | None]) -> None:
        self.written.update(files)
        self._folders.update(*map(_parents, files))

    def obstacle(self, path: str) -> str | None:
        """A file that keeps `path` from being one too, by lying above or below it."""
        if above := next(filter(self.has, _parents(path)), None):
            return above
        below = (other for other in self.paths if other.startswith(f"{path}/")) if path in self._folders else ()
        return min(below, default=None)

    @cached_property
    def _folders(self) -> set[str]:
        folders = {path.rpartition("/")[0] for path in self.base.paths}
        return folders.union(*map(_parents, folders))


def _parents(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]
