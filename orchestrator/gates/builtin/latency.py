"""Speed against the baseline. To fail, a slowdown must be both beyond chance and large enough to matter."""

import secrets
from collections.abc import Mapping, Sequence
from statistics import NormalDist, median

from orchestrator.fleet.store.record import GateResult
from orchestrator.probes.probe import Probe, generate, token_ids

_ALPHA = 0.005
_WARM_UP = 2
# name: (prompt tokens, new tokens, requests, at once)
_LOADS = {"first token": (1024, 1, 12, 1), "decoding": (32, 24, 12, 1), "throughput": (128, 16, 16, 4)}


def measure(probe: Probe, limit: int) -> dict[str, list[float]]:
    """Seconds for each request. At a fixed concurrency, throughput is their inverse."""
    samples = {}
    for name, (length, new_tokens, requests, at_once) in _LOADS.items():
        # New ids each time, so that no prefix is cached; the first requests may compile kernels.
        skipped = _WARM_UP * at_once
        calls = [
            generate(token_ids(min(length, limit), secrets.randbits(32)), new_tokens) for _ in range(requests + skipped)
        ]
        samples[name] = [answer.seconds for answer in probe.require(calls, at_once)[skipped:]]
    return samples


def chance(slower: Sequence[float], faster: Sequence[float]) -> float:
    """The one-sided p of the Mann-Whitney rank test, by its normal approximation."""
    wins = sum((one > other) + (one == other) / 2 for one in slower for other in faster)
    pairs = len(slower) * len(faster)
    return 1 - NormalDist(pairs / 2, (pairs * (len(slower) + len(faster) + 1) / 12) ** 0.5).cdf(wins - 0.5)


def judge(
    samples: Mapping[str, Sequence[float]], baseline: Mapping[str, Sequence[float]], max_ratio: float
) -> GateResult:
    lines, slow = [], False
    for name in _LOADS:
        ratio, p = median(samples[name]) / median(baseline[name]), chance(samples[name], baseline[name])
        slow |= ratio > max_ratio and p < _ALPHA
        lines.append(f"{name} {ratio:.2f}x the time (p {p:.3f})")
    return GateResult(
        name="latency", verdict="fail" if slow else "pass", evidence=f"{', '.join(lines)}; the limit is {max_ratio}x"
    )
