"""Runs of random ids, set into a text and asked for again at its end. A model that sees a run can copy it."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean, median

from pydantic import BaseModel

from orchestrator.probes.gaps import Prediction, gap
from orchestrator.probes.reader import Cache, Continuation, Question, Reader

RUN = 17
"""Odd, so that the questions come at every length modulo 4: some faults show at one length in four."""
PAGE = 256
"""DeepSeek-V4's."""
_WINDOW = 128
"""DeepSeek-V4 keeps this many of the latest tokens whole, and reaches the earlier ones another way."""
_CUE = 7
"""A run's first ids, by which the model finds it."""
_NEW_TOKENS = 4
_SURE = -0.69
"""A token that is likelier than this is the model's choice."""
_NEAR_RUNS = 3
_FIRST_FREE = 16
"""Many models break outright without their first tokens."""


class CopyingSkill(BaseModel):
    """Mean logprobs of a run's ids."""

    near: float
    """Just after the same run."""
    unseen: float

    @property
    def can_copy(self) -> bool:
        return self.near > -3 and self.near - self.unseen > 4


class RunReading(BaseModel):
    start: int
    recall: float
    """The mean logprob that prefill gives its ids, when it is asked for."""
    cache_gap: float | None = None
    """Between that prefill and one that takes the context from the prefix cache."""
    decode_gap: float | None = None
    """Between that prefill and decode. None if the model is too unsure of the run to lead decode into it."""


@lru_cache(maxsize=8)
def copying_skill(reader: Reader) -> CopyingSkill:
    ids = reader.material.text(_FIRST_FREE)
    for run in reader.material.runs(_NEAR_RUNS, RUN, seed=0):
        ids += run * 2
    copies = [_scored(reader, start) for start in range(_FIRST_FREE, len(ids), RUN)]
    scores = reader.score(ids, [position for copy in copies for position in copy], Cache()).by_position
    means = [fmean(scores[position].logprob(ids[position]) for position in copy) for copy in copies]
    return CopyingSkill(near=median(means[1::2]), unseen=median(means[::2]))


def places(length: int, most: int, chunk: int, counting_the_questions: bool) -> tuple[int, list[int]]:
    """The length of the text, and where runs start in it: one in each stretch, and some across boundaries."""
    stretch = 64 if length <= 512 else 128 if length <= 2048 else PAGE
    expected = min(length // (stretch + RUN), most) + 3 + (chunk > 0)
    size = length - expected * RUN if counting_the_questions else length
    edges = [size - _WINDOW + _CUE, PAGE, *([chunk] if chunk else [])]
    starts: list[int] = []

    def add(centres: Sequence[int]) -> None:
        for start in (centre - RUN // 2 for centre in centres):
            is_free = all(abs(start - other) >= RUN for other in starts)
            if is_free and _FIRST_FREE <= start <= size - RUN and len(starts) < expected:
                starts.append(start)

    add(edges)
    middles = range(stretch // 2, size, stretch)
    count = min(len(middles), most)
    add([middles[index * len(middles) // count] for index in range(count)])
    return size, starts


def read_runs(reader: Reader, text: Sequence[int], starts: Sequence[int], seed: int, rank: int) -> list[RunReading]:
    """The text is prefilled once. Each question to decode is a prefix of what was scored, so the two must agree."""
    ids, cache = list(text), Cache(rank)
    for start, run in zip(starts, reader.material.runs(len(starts), RUN, seed), strict=True):
        ids[start : start + RUN] = run
        ids += run
    asked = [_scored(reader, start) for start in range(len(text), len(ids), RUN)]
    scores = reader.score(ids, [position for each in asked for position in each], cache).by_position
    logprobs = {position: prediction.logprob(ids[position]) for position, prediction in scores.items()}

    readings = [
        RunReading(start=start, recall=fmean(logprobs[position] for position in positions))
        for start, positions in zip(starts, asked, strict=True)
    ]
    cuts = [_surest_cut(positions, logprobs) for positions in asked]
    led = [(reading, cut) for reading, cut in zip(readings, cuts, strict=True) if cut]
    replies = reader.decode([Question(ids[:cut], _NEW_TOKENS, cache) for _, cut in led])
    for (reading, cut), reply in zip(led, replies, strict=True):
        reading.cache_gap, *decoded = _gaps_on_the_run(reply, ids[cut:], [scores[cut + n] for n in range(_NEW_TOKENS)])
        reading.decode_gap = fmean(decoded) if decoded else None
    return readings


def _scored(reader: Reader, start: int) -> range:
    return range(start + (RUN - _NEW_TOKENS if reader.by_tokens else _CUE), start + RUN)


def _surest_cut(positions: range, logprobs: dict[int, float]) -> int | None:
    """Decode reaches the run only if the first new token, which is prefill's, is right."""
    cuts = [cut for cut in positions[: len(positions) - _NEW_TOKENS + 1] if logprobs[cut] > _SURE]
    return max(cuts, key=lambda cut: sum(logprobs[cut + n] > _SURE for n in range(_NEW_TOKENS)), default=None)


def _gaps_on_the_run(reply: Continuation, run: Sequence[int], scored: Sequence[Prediction]) -> list[float]:
    gaps = []
    for decoded, token, prefilled in zip(reply.predictions, run, scored, strict=False):
        gaps.append(gap(decoded, prefilled))
        if decoded.token != token:
            break
    return gaps
