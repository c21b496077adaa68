"""The record, as its host keeps it."""

from __future__ import annotations

import gzip
import json
import secrets
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.remote import files
from orchestrator.remote.problems import Problem

FORMAT = 1
NAME = "closure.json.gz"


class DamagedRecord(Problem):
    pass


@dataclass
class Closure:
    """Deployments that use the same files share their entries. So a rollout to a new one hides no earlier change."""

    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    launches: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By deployment; "" for one that was set up by hand. Each has `sets`, `unit`, `process` and `starts_at_boot`."""
    sets: dict[str, dict[str, Any]] = field(default_factory=dict)
    drop_ins: dict[str, str] | None = None
    host: dict[str, str] | None = None
    unapplied: dict[str, Any] = field(default_factory=dict)
    """The `files` that were accepted as changed under the process `pid`, which `started` with others."""

    @classmethod
    def load(cls, folder: Path) -> Closure:
        """Empty if there is none."""
        path = folder / NAME
        try:
            stored = json.loads(gzip.decompress(path.read_bytes()))
            if (found := stored.pop("format")) != FORMAT:
                raise Problem(f"{path} has format {found}: upgrade dsv4ops")
            return cls(**stored)
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError, TypeError, AttributeError, EOFError, zlib.error, gzip.BadGzipFile):
            raise DamagedRecord(f"{path} is damaged; dsv4ops record takes it anew") from None

    def save(self, folder: Path) -> None:
        """Only root reads it: a digest of a short secret could be guessed."""
        used = {key for launch in self.launches.values() for key in launch["sets"]}
        stored = {"format": FORMAT, **vars(self), "sets": {key: self.sets[key] for key in self.sets.keys() & used}}
        files.replace(folder / NAME, gzip.compress(json.dumps(stored).encode(), 1), 0o600)
