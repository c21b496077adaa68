"""What a work tree remembers between commands."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.stack.series.patchfile import Patch
from orchestrator.userfiles import shown, write_atomic

FORMAT = 1


class RebaseVerdict(StrEnum):
    """How a patch fared on its way to another base."""

    CLEAN = "clean"
    MOVED = "moved"
    MERGED = "merged"
    RESOLVED = "resolved"
    UPSTREAMED = "upstreamed"
    SKIPPED = "skipped"
    CONFLICT = "conflict"
    FILE_GONE = "file-gone"
    OUTSIDE_BASE = "outside-base"
    CORRUPT = "corrupt"
    BLOCKED = "blocked"
    OFF = "off"


@dataclass(frozen=True)
class Fate:
    verdict: RebaseVerdict
    cause: str = ""
    detail: str = ""


@dataclass(frozen=True)
class ReplayStep:
    name: str
    commit: str  # empty for a patch that does not apply to the stack's own base
    needs: tuple[str, ...]


@dataclass
class WorkState:
    source: str  # the stack's base when the work tree was opened
    root: str  # the commit of the base that the branch grows from
    originals: dict[str, str]  # each patch in the work tree, in order, with the hash that its file had
    opened_at: str = ""  # HEAD before the user did anything
    pending: list[ReplayStep] = field(default_factory=list)
    stopped: str = ""  # the patch that is being edited, or is in conflict
    conflict_on: str = ""  # in a conflict, the commit that the resolution goes on top of
    target: str = ""  # during a rebase, the new base as it would be typed
    target_pin: str = ""
    fates: dict[str, Fate] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        write_atomic(path, json.dumps({"format": FORMAT, **asdict(self)}))

    @classmethod
    def load(cls, path: Path) -> "WorkState":
        try:
            stored = json.loads(path.read_bytes())
            if stored.pop("format") != FORMAT:
                raise ValueError("another format")
            stored["pending"] = [
                ReplayStep(step["name"], step["commit"], tuple(step["needs"])) for step in stored["pending"]
            ]
            stored["fates"] = {
                name: Fate(RebaseVerdict(fate["verdict"]), fate["cause"], fate["detail"])
                for name, fate in stored["fates"].items()
            }
            return cls(**stored)
        except (ValueError, KeyError, TypeError) as error:
            hint = "copy what you need out of that work tree, then delete it"
            raise BadInput(f"{shown(path)} is not a work tree's state of format {FORMAT}", hint) from error


def fingerprint(patch: Patch) -> str:
    return hashlib.sha256(patch.data).hexdigest()
