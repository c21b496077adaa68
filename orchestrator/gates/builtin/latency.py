"""Speed against the baseline. To fail, a slowdown must be both beyond chance and large enough to matter."""

import secrets
from collections.abc import Sequence
from statistics import NormalDist, median
from typing import NamedTuple

from pydantic import BaseModel

from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Comparison
from orchestrator.probes.channel import GroupChannel, arbitrary

_ALPHA = 0.005
_WARM_UP = 2


class _Load(NamedTuple):
    prompt_tokens: int
    new_tokens: int
    requests: int
    at_once: int


_LOADS = {
    "first token": _Load(prompt_tokens=1024, new_tokens=1, requests=12, at_once=1),
    "decoding": _Load(prompt_tokens=32, new_tokens=24, requests=12, at_once=1),
    "throughput": _Load(prompt_tokens=128, new_tokens=16, requests=16, at_once=4),
}


class Timings(BaseModel):
    seconds: dict[str, list[float]]
    """By load, for each request. At a fixed concurrency, throughput is their inverse."""


class Latency(Comparison[Timings]):
    name = "latency"
    fails_if = (
        "First token, decoding or throughput is slower by `dsv4_latency_max_ratio`, at p < 0.005 by a rank test, "
        "twice running"
    )
    measurement = Timings
    attempts = 2

    def measure(self, candidate: Candidate, baseline: Timings | None) -> Timings:
        limit = candidate.measured.limit
        return Timings(seconds={name: _time(candidate.channel, load, limit) for name, load in _LOADS.items()})

    def judge(self, now: Timings, baseline: Timings, settings: Settings) -> GateResult:
        lines, is_slow = [], False
        for name in _LOADS:
            ratio = median(now.seconds[name]) / median(baseline.seconds[name])
            p = chance(now.seconds[name], baseline.seconds[name])
            is_slow |= ratio > settings.latency_max_ratio and p < _ALPHA
            lines.append(f"{name} {ratio:.2f}x the time (p {p:.3f})")
        evidence = f"{', '.join(lines)}; the limit is {settings.latency_max_ratio}x"
        return self.says("fail" if is_slow else "pass", evidence)


def _time(channel: GroupChannel, load: _Load, limit: int) -> list[float]:
    # The first requests may compile kernels.
    skipped = _WARM_UP * load.at_once
    # New ids each time, so that no prefix is cached.
    seeds = [secrets.randbits(32) for _ in range(skipped + load.requests)]
    requests = [arbitrary(min(load.prompt_tokens, limit), seed, load.new_tokens) for seed in seeds]
    answers = channel.require(requests, load.at_once)
    return [answer.seconds for answer in answers[skipped:]]


def chance(slower: Sequence[float], faster: Sequence[float]) -> float:
    """The one-sided p of the Mann-Whitney rank test, by its normal approximation."""
    wins = sum((one > other) + (one == other) / 2 for one in slower for other in faster)
    pairs = len(slower) * len(faster)
    variance = pairs * (len(slower) + len(faster) + 1) / 12
    return 1 - NormalDist(pairs / 2, variance**0.5).cdf(wins - 0.5)
