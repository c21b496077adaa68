"""The probe `consistency`: a server as its own reference. All is held to a cold prefill of the same text."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from orchestrator.probes.gaps import Prediction, gap, is_too_noisy, tolerance
from orchestrator.probes.probe import Figure, Probe, ProbeOutcome, basis
from orchestrator.probes.reader import Cache, Question, Reader
from orchestrator.wording import count

FOLLOW_UP = 16
"""The tokens of a next turn, which is read on top of the cached reply."""
SHORT_REPLY = 32
_STRETCH = 16
"""Gaps are averaged over this many tokens: on a GPU, a single token can be far off with nothing wrong."""
_PROMPT = 300
"""More than a page, or nothing of it would be cached."""
_HANDOVERS = 8
"""At consecutive lengths, since what V4 carries from prefill to decode depends on the length modulo 4."""
_COUNTING = "".join(f" {number}" for number in range(1040, 1048))
_TRIES_FOR_A_HIT = 3
_MOST_LINES = 4


class Agreement(BaseModel):
    phase: Literal["decode", "cache", "handover"]
    length: int
    """Of the prompt."""
    rank: int
    tokens: int
    """How many were compared. 0 for a cache that gave no hit."""
    gap: float = 0
    """The mean of the worst stretch."""
    start: int = 0
    end: int = 0


class ConsistencyReadings(BaseModel):
    noise: float
    by_tokens: bool
    ranks: int
    has_transfer: bool
    has_cache: bool
    was_never_cold: bool = False
    agreements: list[Agreement] = []


class Consistency(Probe[ConsistencyReadings]):
    name = "consistency"
    readings = ConsistencyReadings

    def measure(self, reader: Reader) -> ConsistencyReadings:
        found, room = begin(reader), reader.limit - FOLLOW_UP
        prompt = min(_PROMPT, room * 2 // 3)
        sizes = {prompt: min(reader.effort.new_tokens, room - prompt)}
        if room > 2 * _PROMPT:
            sizes[room - SHORT_REPLY] = SHORT_REPLY
        for rank in range(reader.traits.ranks):
            for length, new_tokens in sizes.items():
                text, cache = reader.material.text(length, seed=length), Cache(rank)
                converse(found, reader, text, new_tokens, cache)
                if length == max(sizes):
                    found.agreements.append(_handovers(reader, text, cache))
        return found

    def judge(self, now: ConsistencyReadings, baseline: ConsistencyReadings | None, floor: float) -> ProbeOutcome:
        noise = max(now.noise, baseline.noise if baseline else 0)
        allowed, how = tolerance(floor, noise), basis(floor, noise, now.by_tokens)
        compared = [each for each in now.agreements if each.tokens]
        figures = [Figure(f"{each.phase} {each.length} {each.rank}", each.gap, allowed) for each in compared]
        over = [each for each in compared if each.gap > allowed]
        # Any fault of decode or of the cache shows in the handovers too, which cannot tell the two apart.
        telling = [each for each in over if each.phase != "handover"] or over
        if faults := [_told(now, each) for each in telling]:
            more = [f"and {len(faults) - _MOST_LINES} more"] if len(faults) > _MOST_LINES else []
            return ProbeOutcome("fail", "\n".join([*faults[:_MOST_LINES], *more, how]), figures)
        if is_too_noisy(floor, noise):
            return ProbeOutcome("inconclusive", f"it disagrees with itself too much: {how}", figures)

        decoded = sum(each.tokens for each in compared if each.phase == "decode")
        where = f"after prompts of up to {max(each.length for each in compared)} tokens"
        where += f", on each of {now.ranks} DP ranks" if now.ranks > 1 else ""
        agrees = f"decode agrees with prefill on {decoded} tokens {where}"
        largest = f"largest gap {max(each.gap for each in compared):.2f}; {how}"
        is_untested, cache = _cache_coverage(now)
        return ProbeOutcome("inconclusive" if is_untested else "pass", f"{agrees}; {cache}; {largest}", figures)


def begin(reader: Reader) -> ConsistencyReadings:
    traits = reader.traits
    return ConsistencyReadings(
        noise=reader.noise,
        by_tokens=reader.by_tokens,
        ranks=traits.ranks,
        has_transfer=traits.has_transfer,
        has_cache=traits.has_cache,
    )


def converse(found: ConsistencyReadings, reader: Reader, prompt: Sequence[int], new_tokens: int, cache: Cache) -> None:
    """A reply, and then a next turn on the cached prefix, twice. Adds how well they agree to `found`."""
    (reply,) = reader.decode([Question(prompt, new_tokens, cache)])
    ids = [*prompt, *reply.tokens, *reader.material.text(FOLLOW_UP, seed=2)]
    replied = reader.affordable(range(len(prompt), len(ids) - FOLLOW_UP))
    followed = range(len(ids) - FOLLOW_UP, len(ids))
    cold = reader.score(ids, [*replied, *followed], Cache(cache.rank))
    found.was_never_cold |= cold.cached > 0

    def note(phase: Literal["decode", "cache"], *passes: Mapping[int, Prediction]) -> None:
        stretches = [_worst_stretch(each, cold.by_position) for each in passes]
        size, start, end = max(stretches, default=(0, 0, 0))
        tokens = sum(map(len, passes))
        found.agreements.append(
            Agreement(phase=phase, length=len(prompt), rank=cache.rank, tokens=tokens, gap=size, start=start, end=end)
        )

    note("decode", {position: reply.predictions[position - len(prompt)] for position in replied})
    if reader.traits.has_cache and len(prompt) >= _PROMPT:
        hits: list[Mapping[int, Prediction]] = []
        # A router may send the next turn to another worker, and a busy worker may have evicted the prefix.
        for attempt in range(1 + _TRIES_FOR_A_HIT):
            if attempt < 2 or not hits:
                warm = reader.score(ids, followed, cache)
                hits += [warm.by_position] if warm.cached >= len(prompt) // 2 else []
        note("cache", *hits)


def _handovers(reader: Reader, text: Sequence[int], cache: Cache) -> Agreement:
    """Decode's first step, again and again: a slip in the last positions fades within a few tokens of a long reply.

    The prompts end in counting, where each prediction leans on the exact place of the digits before it.
    """
    (counting,) = reader.tokenize([_COUNTING])
    ids = [*text[: max(reader.limit - len(counting), 0)], *counting]
    prompts = [ids[:length] for length in range(len(ids) - _HANDOVERS, len(ids))]
    replies = reader.decode([Question(prompt, 2, cache) for prompt in prompts])
    longer = [[*prompt, reply.tokens[0]] for prompt, reply in zip(prompts, replies, strict=True)]
    prefills = _prefill_each(reader, longer, ids, cache)
    gaps = [gap(reply.predictions[1], prefill) for reply, prefill in zip(replies, prefills, strict=True)]
    start, end = len(longer[0]), len(longer[-1])
    return Agreement(
        phase="handover", length=len(text), rank=cache.rank, tokens=len(gaps), gap=fmean(gaps), start=start, end=end
    )


def _prefill_each(reader: Reader, prompts: list[list[int]], ids: list[int], cache: Cache) -> list[Prediction]:
    """A model that counts on makes them all prefixes of `ids`, and one request then does for them."""
    ends = [len(prompt) for prompt in prompts if len(prompt) < len(ids) and prompt == ids[: len(prompt)]]
    scored = reader.score(ids, ends, cache).by_position if ends else {}
    # Through a router, a score may have no logprob but that of the prompt's own token, which hides most of a slip.
    by_length = {length: prediction for length, prediction in scored.items() if prediction.token is not None}
    others = [prompt for prompt in prompts if len(prompt) not in by_length]
    replies = reader.decode([Question(prompt, 1, cache) for prompt in others])
    by_length |= {len(prompt): reply.predictions[0] for prompt, reply in zip(others, replies, strict=True)}
    return [by_length[len(prompt)] for prompt in prompts]


def _worst_stretch(tested: Mapping[int, Prediction], cold: Mapping[int, Prediction]) -> tuple[float, int, int]:
    positions = list(tested)
    gaps = [gap(tested[position], cold[position]) for position in positions]
    size = min(_STRETCH, len(gaps))
    return max((fmean(gaps[n : n + size]), positions[n], positions[n + size - 1]) for n in range(len(gaps) - size + 1))


def _told(now: ConsistencyReadings, fault: Agreement) -> str:
    decode = "decode, or the KV transfer," if now.has_transfer else "decode"
    # Without logprobs, each position is prefilled on top of the cached one before it.
    prefill = "prefill on a warm cache" if now.by_tokens else "prefill"
    what = {
        "decode": f"{decode} disagrees with {prefill}",
        "cache": "a warm cache disagrees with a cold one",
        "handover": f"the first step of {decode} disagrees with prefill on a warm cache",
    }[fault.phase]
    rank = f" on DP rank {fault.rank}" if now.ranks > 1 else ""
    size = f"on {fault.gap:.0%} of the tokens" if now.by_tokens else f"by {fault.gap:.2f} nats"
    return f"after a prompt of {fault.length} tokens{rank}, {what} {size} at positions {fault.start}-{fault.end}"


def _cache_coverage(now: ConsistencyReadings) -> tuple[bool, str]:
    """Whether a cache that should have been tested was not, and what there is to say of it."""
    tried = [each for each in now.agreements if each.phase == "cache"]
    if not tried:
        return False, "the prompts are too short to be cached" if now.has_cache else "it has no prefix cache"
    if now.was_never_cold:
        return True, "no cache was cold, since extra_key is dropped on the way"
    if missed := {each.rank for each in tried} - {each.rank for each in tried if each.tokens}:
        return True, "the prefix cache gave no hit" + (f" on {count(len(missed), 'rank')}" if now.ranks > 1 else "")
    return False, "a warm cache agrees with a cold one"
