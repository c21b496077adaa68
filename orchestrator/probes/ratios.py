"""How much slower one series of timings is than another, and how sure that is.

A round is one observation: requests that share a moment share its noise. Times are compared as logarithms, by Yuen's
test, which drops the highest and the lowest fifth, and so the rounds in which some other work began or ended.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from orchestrator.probes.load import RATES, Metric, Sample

_TRIM = 0.2


@dataclass(frozen=True)
class Ratio:
    """The candidate's time over the control's."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f}x the time ({self.low:.2f} to {self.high:.2f})"


def log_times(samples: Iterable[Sample], metric: Metric) -> list[float]:
    return [math.log(sample.figures[metric]) * (-1 if metric in RATES else 1) for sample in samples]


def beside(own: Sequence[float], control: Sequence[float]) -> list[float]:
    """Round by round, so that whatever slowed both groups in that round drops out."""
    return [one - other for one, other in zip(own, control, strict=True)]


def typical(logs: Sequence[float]) -> float:
    from scipy import stats  # slow to import

    return float(stats.trim_mean(logs, _TRIM))


def ratio_of(now: Sequence[float], before: Sequence[float], confidence: float = 0.95) -> Ratio:
    from scipy import stats

    shift = typical(now) - typical(before)
    with warnings.catch_warnings(action="ignore"):  # of series that do not vary, which have no interval but a point
        interval = stats.ttest_ind(now, before, equal_var=False, trim=_TRIM).confidence_interval(confidence)
    low, high = (shift if math.isnan(end) else float(end) for end in interval)
    return Ratio(math.exp(shift), math.exp(low), math.exp(min(high, 50)))
