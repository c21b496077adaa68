"""How a run tells what it is doing, and asks when it has a choice."""

from collections.abc import Iterable
from typing import Literal, Protocol

from orchestrator.fleet.model import Worker
from orchestrator.fleet.store.record import GateResult

DrainChoice = Literal["wait", "cut", "undo"]


class Progress(Protocol):
    def step(self, text: str) -> None: ...

    def workers(self, workers: Iterable[Worker], status: str, detail: str = "") -> None:
        """The detail is shown while it lasts, and gets no line of its own."""

    def gate(self, result: GateResult) -> None: ...

    def at_drain_deadline(self, situation: str, default: DrainChoice) -> DrainChoice:
        """Where nobody can be asked, or nobody answers, it is the default."""
