"""Greedy decoding from fixed token ids, against the baseline's. A forgetful kernel shows only on long prompts."""

import secrets
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Comparison
from orchestrator.probes.probe import Probe, RequestFailed, generate, token_ids

NEW_TOKENS = 8
_TOP = 5
_NOISE_FACTOR = 3
# Beyond this many nats, a kernel that forgets everything could pass.
_USEFUL_TOLERANCE = 1.5


class Decoding(BaseModel):
    length: int
    warm: bool
    tokens: list[int]
    top: list[dict[int, float]]

    @property
    def name(self) -> str:
        return f"{self.length} tokens, {'warm' if self.warm else 'cold'} cache"


class Decodings(BaseModel):
    traces: list[Decoding]
    noise: float = 0
    """Carried over from the baseline that these were judged by, since they were taken only once."""

    @property
    def spread(self) -> float:
        """How far the group differs from itself."""
        return max(self.noise, noise(self.traces))


class Parity(Comparison[Decodings]):
    name = "parity"
    fails_if = "Greedy decoding of fixed ids differs, at lengths from 8 to the limit, on a cold or a warm cache"
    measurement = Decodings

    def measure_baseline(self, candidate: Candidate) -> Decodings:
        return Decodings(traces=decode(candidate.probe, ladder(candidate.measured.limit), repeats=2))

    def measure(self, candidate: Candidate, baseline: Decodings | None) -> Decodings:
        limit = candidate.measured.limit
        earlier = {trace.length for trace in baseline.traces if trace.length <= limit} if baseline else set()
        traces = decode(candidate.probe, sorted(earlier) or ladder(limit), repeats=1)
        return Decodings(traces=traces, noise=baseline.spread if baseline else 0)

    def judge(self, now: Decodings, baseline: Decodings, settings: Settings) -> GateResult:
        return compare(self.name, now.traces, baseline.traces, baseline.spread, settings.parity_floor)


def ladder(limit: int) -> list[int]:
    """Rising lengths. Four of them are consecutive, since some faults show at one length in four."""
    rungs = [8, 128, 513, 514, 515, 516, *(2048 * 4**power for power in range(5))]
    return [*(length for length in rungs if length < limit * 0.75), limit]


def decode(probe: Probe, lengths: Sequence[int], repeats: int, flush: bool = True) -> list[Decoding]:
    """Without `flush` nothing is flushed, for a worker that serves; each length is then asked once."""
    caches = (False, True) if flush else (False,)
    asked = [(length, warm) for length in lengths for warm in caches] * repeats
    prompts = {length: token_ids(length, length) for length in lengths}
    options: dict[str, Any] = {"return_logprob": True, "top_logprobs_num": _TOP}
    requests = []
    for length, warm in asked:
        must_be_cold = flush and not warm
        if must_be_cold and probe.is_shared:
            # Prompts share a cached prefix only under the same key.
            options["extra_key"] = secrets.token_hex(8)
        requests.append(generate(prompts[length], NEW_TOKENS, must_be_cold and not probe.is_shared, **options))
    answers = probe.require(requests)
    return [_decoding(length, warm, answer.body) for (length, warm), answer in zip(asked, answers, strict=True)]


def _decoding(length: int, warm: bool, body: Mapping[str, Any]) -> Decoding:
    tokens = body["output_ids"]
    rows = body["meta_info"].get("output_top_logprobs") or []
    top = [{token: logprob for logprob, token, *_ in row or ()} for row in rows]
    # SGLang sends NaN as null.
    are_finite = all(row and None not in row.values() for row in top)
    if len(tokens) != NEW_TOKENS or len(top) != NEW_TOKENS or not are_finite:
        raise RequestFailed(f"at {length} tokens the reply lacks tokens or finite logprobs")
    return Decoding(length=length, warm=warm, tokens=tokens, top=top)


def _gap(one: dict[int, float], other: dict[int, float]) -> float:
    """A token that one list lacks was at most as likely there as that list's last."""
    gaps = [abs(one[token] - other[token]) for token in one.keys() & other.keys()]
    for these, those in ((one, other), (other, one)):
        last = min(those.values())
        gaps += [max(these[token] - last, 0) for token in these.keys() - those.keys()]
    # With no token in common the two lists have nothing to do with each other, however flat they are.
    return max(fmean(gaps), 0.0 if one.keys() & other.keys() else _USEFUL_TOLERANCE * 2)


def distance(one: Decoding, other: Decoding) -> tuple[float, int]:
    """The largest gap, and the position of it. Past the first different token the two decode different texts."""
    gaps = []
    for position, tokens in enumerate(zip(one.tokens, other.tokens, strict=False)):
        gaps.append((_gap(one.top[position], other.top[position]), position))
        if tokens[0] != tokens[1]:
            break
    return max(gaps)


def noise(traces: Sequence[Decoding]) -> float:
    twins = (pair for pair in combinations(traces, 2) if pair[0].name == pair[1].name)
    return max((distance(*pair)[0] for pair in twins), default=0.0)


def compare(
    name: str, traces: Sequence[Decoding], references: Sequence[Decoding], spread: float, floor: float
) -> GateResult:
    tolerance = floor + _NOISE_FACTOR * spread
    basis = f"tolerance {tolerance:.3f} = floor {floor} + {_NOISE_FACTOR} x noise {spread:.3f}"
    nearest, decoded = [], set()
    for trace in traces:
        twins = [reference for reference in references if reference.name == trace.name]
        if twins:
            nearest.append((*min(distance(trace, twin) for twin in twins), trace))
        if any(twin.tokens[0] == trace.tokens[0] for twin in twins):
            decoded.add(trace.length)
    if not nearest:
        return GateResult(name=name, verdict="inconclusive", evidence="the baseline has none of these lengths")
    if over := [entry for entry in nearest if not entry[0] <= tolerance]:
        gap, position, trace = over[0]
        text = f"{len(over)} of {len(nearest)} prompts differ; first at {trace.name}, output token {position + 1}: "
        return GateResult(name=name, verdict="fail", evidence=f"{text}top logprobs are off by {gap:.3f}; {basis}")
    longest = max(trace.length for *_, trace in nearest)
    if tolerance > max(_USEFUL_TOLERANCE, floor):
        return GateResult(
            name=name, verdict="inconclusive", evidence=f"the baseline disagrees with itself too much: {basis}"
        )
    # The first token is prefill's work, so where that differs, decode was not compared at all.
    if max(decoded, default=0) < longest / 8:
        return GateResult(name=name, verdict="inconclusive", evidence="every long prompt diverged at its first token")
    worst = max(gap for gap, *_ in nearest)
    return GateResult(
        name=name,
        verdict="pass",
        evidence=f"{len(nearest)} prompts up to {longest} tokens: largest gap {worst:.3f}; {basis}",
    )
