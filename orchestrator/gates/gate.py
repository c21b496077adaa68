"""What a gate is. To add one, write a subclass in a file under `builtin/`, and list it in `registry.py`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum, auto
from typing import Generic, TypeVar

from pydantic import BaseModel

from orchestrator.fleet.model import Worker
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult, GateVerdict
from orchestrator.gates.candidate import Candidate

Measured = TypeVar("Measured")
Stored = TypeVar("Stored", bound=BaseModel)


class Phase(Enum):
    STOPPED = auto()
    """Between the stop and the start, while the GPUs are free."""
    ALONE = auto()
    """Running, and out of the router. In a rollout this comes again after real traffic."""
    BESIDE_OLD = auto()
    """Out of the router, but working with workers that serve users."""
    ON_TRAFFIC = auto()
    """The gate admits the group, and users reach it."""


class Gate(ABC):
    """Subclass `Inspection` or `Comparison`. In both, `measure` asks the group and `judge` is pure."""

    name: str
    fails_if: str
    """Its row in the manual."""
    phase = Phase.ALONE
    observes: tuple[str, ...] = ()
    """The subjects that `candidate.observation` must cover."""

    def is_wanted(self, candidate: Candidate) -> bool:
        """Whether a rollout runs it on this canary."""
        return True

    def obstacles(self, worker: Worker) -> Iterator[str]:
        """For the preflight: why it could not judge this canary worker, each with the way to fix it."""
        return iter(())

    def says(self, verdict: GateVerdict, evidence: str) -> GateResult:
        return GateResult(name=self.name, verdict=verdict, evidence=evidence)


class Inspection(Gate, Generic[Measured]):
    """Needs no baseline."""

    @abstractmethod
    def measure(self, candidate: Candidate) -> Measured:
        """RequestFailed fails the gate. Any other error ends the rollout or the bisect."""

    @abstractmethod
    def judge(self, measured: Measured, settings: Settings) -> GateResult: ...


class Comparison(Gate, Generic[Stored]):
    """Judges against a baseline: the group before its restart, or the good end of a bisect."""

    measurement: type[Stored]
    """Baselines keep it for later releases, so a new field needs a default."""
    attempts = 1
    """A result that blocks is believed only if it comes this many times running."""
    needs_baseline = True
    """Whether, on a fleet that serves, it blocks without one."""

    @abstractmethod
    def measure(self, candidate: Candidate, baseline: Stored | None) -> Stored:
        """RequestFailed fails the gate. Any other error makes it inconclusive."""

    def measure_baseline(self, candidate: Candidate) -> Stored:
        return self.measure(candidate, None)

    def judge_alone(self, now: Stored, settings: Settings) -> GateResult:
        """Where there is no baseline."""
        return self.says("not-applicable", "there is no baseline to compare with")

    def fault_in(self, baseline: Stored) -> str | None:
        """Why a bisect's good end that measures so is itself bad."""
        return None

    @abstractmethod
    def judge(self, now: Stored, baseline: Stored, settings: Settings) -> GateResult: ...
