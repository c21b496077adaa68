"""How a rollout tells what it is doing."""

from collections.abc import Iterable
from typing import Protocol

from orchestrator.fleet.model import Worker
from orchestrator.fleet.store.record import GateResult


class Progress(Protocol):
    def step(self, text: str) -> None: ...

    def workers(self, workers: Iterable[Worker], status: str) -> None: ...

    def gate(self, result: GateResult) -> None: ...
