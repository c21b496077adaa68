"""Whether a release has the changes that people made to a running SGLang."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property

from orchestrator.stack.applying.apply import apply_series
from orchestrator.stack.applying.outcome import Applied
from orchestrator.stack.bases.base import open_base
from orchestrator.stack.layout import repository_path
from orchestrator.stack.series.model import Stack


@dataclass(frozen=True)
class Lineage:
    """A file's changes are in a release if the file is, after one of its patches, just as it runs."""

    stack: Stack
    selection: frozenset[str]

    @cached_property
    def _selected(self) -> Applied:
        return apply_series(self.stack.patches, open_base(self.stack), self.selection)

    @cached_property
    def _whole(self) -> Applied:
        return apply_series(self.stack.patches, open_base(self.stack), {patch.name for patch in self.stack.patches})

    def left_out(self, path: str, digest: str | None) -> list[str] | None:
        """The patches that the release would need to have this file's changes. None if the stack has none such."""
        if _authors(self._selected, repository_path(path), digest) is not None:
            return []
        authors = _authors(self._whole, repository_path(path), digest)
        return None if authors is None else [name for name in authors if name not in self.selection]

    @cached_property
    def commits(self) -> set[str]:
        """Those that its patches were made from."""
        return {match[1] for patch in self.stack.patches if (match := re.match(r"From ([0-9a-f]+) ", patch.preamble))}


def _authors(applied: Applied, path: str, digest: str | None) -> list[str] | None:
    """The patches after which the file has this digest."""
    writers = [outcome for outcome in applied.outcomes if path in outcome.written]
    versions = [applied.tree.base.read(path), *(outcome.written[path] for outcome in writers)]
    for count, file in enumerate(versions):
        if (file and hashlib.sha256(file.data).hexdigest()) == digest:
            return [outcome.patch.name for outcome in writers[:count]]
    return None
