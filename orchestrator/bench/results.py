"""From timings to ratios, and what those show."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from orchestrator.fleet.store.record import GateResult
from orchestrator.probes.load import METRIC_NAMES, RATES, Metric, Sample, Workload
from orchestrator.probes.ratios import Ratio, beside, log_times, ratio_of, typical
from orchestrator.wording import count

_DOUBT = 0.05
"""The chance that any row at all shows a difference that is not there."""
_COLLAPSE = 0.5
NO_DIFFERENCE = "no difference shown"


@dataclass
class BenchPhase:
    name: str
    trial: dict[Workload, list[Sample]] = field(default_factory=dict)
    reference: dict[Workload, list[Sample]] = field(default_factory=dict)


@dataclass(frozen=True)
class BenchRow:
    metric: Metric
    context: int
    concurrency: int
    control: float | None
    candidate: float | None
    """Either is None if that side does not speculate. The ratio is then that of the tokens in a step."""
    ratio: float
    low: float
    high: float
    rounds: dict[str, list[float]]
    """Each figure of the group under trial, by phase."""

    @property
    def verdict(self) -> str:
        return "slower" if self.low > 1 else "faster" if self.high < 1 else NO_DIFFERENCE


@dataclass(frozen=True)
class BenchResult:
    control: str | None
    candidate: str
    differences: list[str]
    method: str
    rows: list[BenchRow]
    outputs: GateResult
    notes: list[str]

    @property
    def verdict(self) -> Literal["wrong", "unverified", "faster", "slower", "mixed", "no difference shown"]:
        if self.outputs.blocks:
            return "wrong" if self.outputs.verdict == "fail" else "unverified"
        shown = {row.verdict for row in self.rows if row.metric != "accept_length"} - {NO_DIFFERENCE}
        if len(shown) > 1:
            return "mixed"
        if not shown:
            return "no difference shown"
        return "faster" if "faster" in shown else "slower"

    @property
    def summary(self) -> str:
        if self.outputs.blocks:
            state = "are wrong" if self.verdict == "wrong" else "could not be checked"
            return f"{self.verdict}: the candidate's outputs {state}, so its speed proves nothing"
        verdicts = [row.verdict for row in self.rows if row.metric != "accept_length"]
        parts = [f"{each} in {verdicts.count(each)}" for each in ("faster", "slower") if each in verdicts]
        told = f"{' and '.join(parts)} of {count(len(verdicts), 'timing')}" if parts else NO_DIFFERENCE
        return f"{told}; its outputs are right"


def compare_interleaved(before: BenchPhase, during: BenchPhase) -> list[BenchRow]:
    """How the gap between the two groups has changed, so that neither their own difference nor the hour counts."""

    def ratio(load: Workload, metric: Metric, confidence: float) -> Ratio:
        gaps = (
            beside(_logs(each.trial[load], metric), _logs(each.reference[load], metric)) for each in (during, before)
        )
        return ratio_of(next(gaps), next(gaps), confidence)

    return list(_rows([before, during], ratio))


def compare_in_turn(before: BenchPhase, during: BenchPhase, after: BenchPhase) -> list[BenchRow]:
    """The interval covers the comparison with each control, so a machine that drifts shows no difference."""

    def ratio(load: Workload, metric: Metric, confidence: float) -> Ratio:
        now = _logs(during.trial[load], metric)
        one, other = (ratio_of(now, _logs(each.trial[load], metric), confidence) for each in (before, after))
        return Ratio(math.sqrt(one.value * other.value), min(one.low, other.low), max(one.high, other.high))

    return list(_rows([before, during, after], ratio))


def _logs(samples: Sequence[Sample], metric: Metric) -> list[float]:
    """Without speculation, a step gives one token."""
    return log_times(samples, metric) if _has(samples, metric) else [0.0] * len(samples)


def _has(samples: Sequence[Sample], metric: Metric) -> bool:
    return all(metric in sample.figures for sample in samples)


def _rows(phases: Sequence[BenchPhase], ratio_for: Callable[[Workload, Metric, float], Ratio]) -> Iterator[BenchRow]:
    before, during = phases[:2]
    cells = [(load, metric) for load in during.trial for metric in METRIC_NAMES]
    cells = [(load, metric) for load, metric in cells if any(_has(each.trial[load], metric) for each in phases)]
    for load, metric in cells:
        ratio, sign = ratio_for(load, metric, 1 - _DOUBT / len(cells)), -1 if metric in RATES else 1
        candidate = math.exp(sign * typical(_logs(during.trial[load], metric)))
        # What this group would have given in the same minutes with no change.
        control = candidate / ratio.value**sign
        rounds = {
            each.name: [sample.figures[metric] for sample in each.trial[load]]
            for each in phases
            if _has(each.trial[load], metric)
        }
        figures = (control if before.name in rounds else None, candidate if during.name in rounds else None)
        yield BenchRow(metric, load.context, load.at_once, *figures, ratio.value, ratio.low, ratio.high, rounds)


def loops(before: BenchPhase, during: BenchPhase) -> GateResult | None:
    """Of the very replies that were timed. A model that repeats itself is quick, most of all with a draft model."""
    for load, samples in during.trial.items():
        now, earlier = (fmean(sample.variety for sample in each) for each in (samples, before.trial[load]))
        if now < earlier * _COLLAPSE:
            evidence = (
                f"at {load} its replies loop: {now:.0%} of their tokens are distinct, and {earlier:.0%} were before"
            )
            return GateResult(name="loops", verdict="fail", evidence=evidence)
    return None
