"""The probes, which need no baseline; and greedy decoding from fixed token ids, against the baseline's."""

import secrets
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from pydantic import BaseModel

from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Comparison
from orchestrator.gates.probed import as_one, judge_probe
from orchestrator.probes.channel import GroupChannel, RequestFailed, arbitrary
from orchestrator.probes.gaps import TOP, Prediction, gaps_until_they_part, is_too_noisy, tolerance
from orchestrator.probes.probe import Probe, ProbeOutcome, basis
from orchestrator.probes.verification import PROBES

NEW_TOKENS = 8


class Decoding(BaseModel):
    length: int
    warm: bool
    tokens: list[int]
    top: list[dict[int, float]]

    @property
    def name(self) -> str:
        return f"{self.length} tokens, {'warm' if self.warm else 'cold'} cache"

    @property
    def predictions(self) -> list[Prediction]:
        return list(map(Prediction, self.tokens, self.top))


class Decodings(BaseModel):
    traces: list[Decoding]
    noise: float = 0
    """Carried over from the baseline that these were judged by, since they were taken only once."""
    probes: dict[str, Any] = {}
    """What each read."""
    reach: str | None = None
    """Why the longest prompt was shorter than the longest that the workers accept."""

    @property
    def spread(self) -> float:
        """How far the group differs from itself."""
        return max(self.noise, noise(self.traces))


class Parity(Comparison[Decodings]):
    name = "parity"
    fails_if = (
        "The [probe](verify.md) `context`, `consistency` or `burst` finds a fault that the baseline did not have, "
        "or greedy decoding of fixed ids differs from the baseline's"
    )
    measurement = Decodings

    def __init__(self, probes: Sequence[Probe[Any]] = PROBES) -> None:
        self._probes = probes

    def measure_baseline(self, candidate: Candidate) -> Decodings:
        return self._measure(candidate, ladder(candidate.measured.limit), repeats=2, spread=0)

    def measure(self, candidate: Candidate, baseline: Decodings | None) -> Decodings:
        limit = candidate.measured.limit
        earlier = {trace.length for trace in baseline.traces if trace.length <= limit} if baseline else set()
        spread = baseline.spread if baseline else 0
        return self._measure(candidate, sorted(earlier) or ladder(limit), repeats=1, spread=spread)

    def _measure(self, candidate: Candidate, lengths: Sequence[int], repeats: int, spread: float) -> Decodings:
        reader = candidate.reader
        # After random ids many tokens are about as likely, so the tokens alone would differ by chance.
        has_logprobs = not (self._probes and reader.by_tokens)
        return Decodings(
            traces=decode(candidate.channel, lengths, repeats) if has_logprobs else [],
            noise=spread,
            probes={probe.name: probe.measure(reader).model_dump() for probe in self._probes},
            reach=reader.shortfall("dsv4_parity_max_tokens"),
        )

    def judge_alone(self, now: Decodings, settings: Settings) -> GateResult:
        return self._with_probes([], now, Decodings(traces=[]), settings)

    def judge(self, now: Decodings, baseline: Decodings, settings: Settings) -> GateResult:
        if not (now.traces and baseline.traces):
            return self._with_probes([], now, baseline, settings)
        fixed = compare(self.name, now.traces, baseline.traces, baseline.spread, settings.parity_floor)
        return self._with_probes([("", ProbeOutcome(fixed.verdict, fixed.evidence))], now, baseline, settings)

    def _with_probes(
        self, parts: Sequence[tuple[str, ProbeOutcome]], now: Decodings, baseline: Decodings, settings: Settings
    ) -> GateResult:
        floor = settings.parity_floor
        probed = [(probe.name, judge_probe(probe, now.probes, baseline.probes, floor)) for probe in self._probes]
        return as_one(self, [*parts, *probed], [now.reach] if now.reach else [])


def ladder(limit: int) -> list[int]:
    """Rising lengths. Four of them are consecutive, since some faults show at one length in four."""
    rungs = [8, 128, 513, 514, 515, 516, *(2048 * 4**power for power in range(5))]
    return [*(length for length in rungs if length < limit * 0.75), limit]


def decode(channel: GroupChannel, lengths: Sequence[int], repeats: int, flush: bool = True) -> list[Decoding]:
    """Without `flush` nothing is flushed, for a worker that serves; each length is then asked once."""
    caches = (False, True) if flush else (False,)
    asked = [(length, warm) for length in lengths for warm in caches] * repeats
    options: dict[str, Any] = {"return_logprob": True, "top_logprobs_num": TOP}
    requests = []
    for length, warm in asked:
        must_be_cold = flush and not warm
        if must_be_cold and channel.is_shared:
            # Prompts share a cached prefix only under the same key.
            options["extra_key"] = secrets.token_hex(8)
        requests.append(arbitrary(length, length, NEW_TOKENS, must_be_cold and not channel.is_shared, **options))
    answers = channel.require(requests)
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


def distance(one: Decoding, other: Decoding) -> tuple[float, int]:
    """The largest gap, and the position of it."""
    gaps = gaps_until_they_part(one.predictions, other.predictions)
    return max((gap, position) for position, gap in enumerate(gaps))


def noise(traces: Sequence[Decoding]) -> float:
    twins = (pair for pair in combinations(traces, 2) if pair[0].name == pair[1].name)
    return max((distance(*pair)[0] for pair in twins), default=0.0)


def compare(
    name: str, traces: Sequence[Decoding], references: Sequence[Decoding], spread: float, floor: float
) -> GateResult:
    allowed, how = tolerance(floor, spread), basis(floor, spread, by_tokens=False)
    nearest, decoded = [], set()
    for trace in traces:
        twins = [reference for reference in references if reference.name == trace.name]
        if twins:
            nearest.append((*min(distance(trace, twin) for twin in twins), trace))
        if any(twin.tokens[0] == trace.tokens[0] for twin in twins):
            decoded.add(trace.length)
    if not nearest:
        return GateResult(name=name, verdict="inconclusive", evidence="the baseline has none of these lengths")
    if over := [entry for entry in nearest if not entry[0] <= allowed]:
        gap, position, trace = over[0]
        text = f"{len(over)} of {len(nearest)} prompts differ; first at {trace.name}, output token {position + 1}: "
        return GateResult(name=name, verdict="fail", evidence=f"{text}top logprobs are off by {gap:.3f}; {how}")
    longest = max(trace.length for *_, trace in nearest)
    if is_too_noisy(floor, spread):
        return GateResult(
            name=name, verdict="inconclusive", evidence=f"the baseline disagrees with itself too much: {how}"
        )
    # The first token is prefill's work, so where that differs, decode was not compared at all.
    if max(decoded, default=0) < longest / 8:
        return GateResult(name=name, verdict="inconclusive", evidence="every long prompt diverged at its first token")
    worst = max(gap for gap, *_ in nearest)
    return GateResult(
        name=name,
        verdict="pass",
        evidence=f"{len(nearest)} prompts up to {longest} tokens: largest gap {worst:.3f}; {how}",
    )
