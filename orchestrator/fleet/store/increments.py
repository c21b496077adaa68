"""Recording a run of many workers by what changes. Written whole at each step, it would grow with their square."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrator.errors import CannotTell
from orchestrator.fleet.store.record import FORMAT_WITH_INCREMENTS, Run

MANY_STEPS = 32


def pattern_for(run: Run) -> str:
    """A host removes these when it next gets the run whole."""
    return f"increments/{run.id}/{run.increments}.*.json"


@dataclass
class Increments:
    """Those that follow one whole copy of a run."""

    last: dict[str, Any]
    room: int
    """In bytes. Once they have outgrown the whole copy, a new one is quicker to read."""
    mark: str = field(default_factory=lambda: secrets.token_hex(4))

    @classmethod
    def after(cls, run: Run) -> tuple["Increments", str]:
        """With the text of that whole copy."""
        made = cls(run.model_dump(mode="json"), 0)
        text = json.dumps({**made.last, "format": FORMAT_WITH_INCREMENTS, "increments": made.mark})
        made.room = len(text)
        return made, text

    def next(self, run: Run) -> tuple[str, str] | None:
        """A name and a text; or None, if the run is better written whole."""
        now, changes = run.model_dump(mode="json"), {}
        for name, value in now.items():
            earlier = self.last[name]
            if value != earlier and isinstance(value, list) and len(value) >= len(earlier):
                changes[name] = {"at": {at: item for at, item in enumerate(value) if earlier[at : at + 1] != [item]}}
            elif value != earlier:
                changes[name] = {"is": value}
        text = json.dumps(changes)
        self.last, self.room = now, self.room - len(text)
        return (f"increments/{run.id}/{self.mark}.{run.revision:07}.json", text) if self.room > 0 else None


def completed(run: Run, texts: Mapping[str, str]) -> Run:
    """`texts` are its increments by name, from every copy."""
    stored = run.model_dump(mode="json")
    for name in sorted(texts):
        try:
            for key, change in json.loads(texts[name]).items():
                for at, item in change.get("at", {}).items():
                    stored[key][int(at) : int(at) + 1] = [item]
                stored[key] = change.get("is", stored[key])
        except (ValueError, KeyError, AttributeError):
            raise CannotTell(f"the record {name} is damaged", "restore it from another copy, or move it away") from None
    return Run.model_validate({**stored, "format": 1, "increments": None})
