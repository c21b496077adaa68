"""What came of applying a patch, and a whole series."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from orchestrator.errors import BadInput, Refused
from orchestrator.stack.layout import installed_path
from orchestrator.stack.series.patchfile import Patch
from orchestrator.stack.tree import File, Tree


class PatchStatus(StrEnum):
    APPLIED = "applied"
    OFF = "off"
    CONFLICT = "conflict"
    UPSTREAMED = "upstreamed"
    OUTSIDE_BASE = "outside-base"
    CORRUPT = "corrupt"
    BLOCKED = "blocked"
    BROKEN = "broken"


class DoesNotApply(Exception):
    """One patch does not apply."""

    def __init__(self, status: PatchStatus, cause: str, detail: str = "") -> None:
        super().__init__(cause)
        self.status = status
        self.cause = cause
        self.detail = detail


@dataclass(frozen=True)
class PatchOutcome:
    patch: Patch
    status: PatchStatus
    requires: tuple[str, ...] = ()
    cause: str = ""
    detail: str = ""
    notes: tuple[str, ...] = ()  # offsets, look-alikes and skipped files
    written: Mapping[str, File | None] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.status not in (PatchStatus.APPLIED, PatchStatus.OFF)


@dataclass(frozen=True)
class Applied:
    outcomes: tuple[PatchOutcome, ...]
    tree: Tree
    changes: Mapping[str, File | None]
    authors: Mapping[str, list[str]]  # the patches that changed each path

    @property
    def failures(self) -> list[PatchOutcome]:
        return [outcome for outcome in self.outcomes if outcome.failed]

    @property
    def patches(self) -> list[Patch]:
        return [outcome.patch for outcome in self.outcomes if outcome.status is PatchStatus.APPLIED]

    @property
    def notes(self) -> list[str]:
        return [f"{outcome.patch.name}: {note}" for outcome in self.outcomes for note in outcome.notes]

    def hashes(self) -> dict[str, str | None]:
        """Each changed path as installed, with None for a deleted one."""
        return {
            installed_path(path): hashlib.sha256(file.data).hexdigest() if file else None
            for path, file in self.changes.items()
        }

    def env(self) -> dict[str, str]:
        first: dict[str, Patch] = {}
        for patch in self.patches:
            for name, value in patch.header.env.items():
                other = first.setdefault(name, patch)
                if other.header.env[name] != value:
                    message = f'{other.name} sets {name} to "{other.header.env[name]}", and {patch.name} to "{value}"'
                    raise BadInput(message, "disable one of them, or make their `Env:` lines agree")
        return {name: patch.header.env[name] for name, patch in first.items()}

    def require_success(self, way_out: str = "") -> None:
        if not (failures := self.failures):
            return
        first = next((outcome for outcome in failures if outcome.status is PatchStatus.CORRUPT), failures[0])
        if first.status is PatchStatus.CORRUPT:
            raise BadInput(f"{first.patch.name} is corrupt: {first.cause}", first.detail)
        others = ", ".join(outcome.patch.name for outcome in failures[1:])
        hint = [first.detail, others and f"also failing: {others}; `dsv4ops patch check` tells why", way_out]
        raise Refused(f"{first.patch.name} ({first.status}): {first.cause}", "\n".join(filter(None, hint)))
