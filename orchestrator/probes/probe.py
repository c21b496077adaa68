"""What a probe is: requests whose right outcome is known, and a pure judgement of what came back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel

from orchestrator.fleet.store.record import GateVerdict
from orchestrator.probes.gaps import NOISE_FACTOR, tolerance
from orchestrator.probes.reader import Reader

Readings = TypeVar("Readings", bound=BaseModel)
_WORSE = 1.5


@dataclass(frozen=True)
class Figure:
    subject: str
    """The same in every pass that asks the same question."""
    size: float
    limit: float

    @property
    def is_over(self) -> bool:
        return self.size > self.limit


@dataclass(frozen=True)
class ProbeOutcome:
    verdict: GateVerdict
    evidence: str
    figures: Sequence[Figure] = ()

    def is_no_worse_than(self, earlier: "ProbeOutcome") -> bool:
        """Whether it has no fault but those that showed then too, at about the same size."""
        sizes = {figure.subject: figure.size for figure in earlier.figures}
        faults = [figure for figure in self.figures if figure.is_over]
        return bool(faults) and all(fault.size <= _WORSE * sizes.get(fault.subject, 0) for fault in faults)


class Probe(ABC, Generic[Readings]):
    name: str
    readings: type[Readings]
    """Figures and positions, never text or ids. Baselines keep them, so a new field needs a default."""

    @abstractmethod
    def measure(self, reader: Reader) -> Readings: ...

    @abstractmethod
    def judge(self, now: Readings, baseline: Readings | None, floor: float) -> ProbeOutcome: ...


def worst(verdicts: Iterable[GateVerdict]) -> GateVerdict:
    return min(verdicts, key=("fail", "inconclusive", "pass", "not-applicable").index, default="not-applicable")


def basis(floor: float, noise: float, by_tokens: bool) -> str:
    how = "; judged by tokens, since it gives no logprobs" if by_tokens else ""
    return f"tolerance {tolerance(floor, noise):.2f} = floor {floor:g} + {NOISE_FACTOR} x noise {noise:.2f}{how}"
