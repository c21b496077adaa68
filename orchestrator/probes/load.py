"""Timing a group under a load, a round at a time. `bench` and the latency gate both measure with this."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Literal, TypeVar

from pydantic import BaseModel

from orchestrator.probes.channel import Channel, RequestFailed, generate, token_ids
from orchestrator.probes.material import Material
from orchestrator.remote.sglang.pair import Answer, Request

T = TypeVar("T")
Metric = Literal["ttft", "tpot", "throughput", "accept_length"]
METRIC_NAMES: dict[Metric, str] = {
    "ttft": "time to first token",
    "tpot": "time per output token",
    "throughput": "throughput",
    "accept_length": "accept length",
}
RATES = ("throughput", "accept_length")
"""More is better. Their ratios are turned over, so that above 1 is slower for every metric."""


@dataclass(frozen=True)
class Workload:
    context: int
    at_once: int
    new_tokens: int

    def __str__(self) -> str:
        return f"{self.context} tokens" + (f", {self.at_once} at once" if self.at_once > 1 else "")


class Sample(BaseModel):
    """Of one batch. Times are in seconds, and throughput in output tokens a second."""

    figures: dict[Metric, float]
    variety: float = 1
    """The share of its output tokens that are distinct."""


def sample(channel: Channel, load: Workload, seed: int, material: Material | None = None) -> Sample:
    """One seed gives the same prompts on any group, so that a draft model has the same work. No cache has them."""
    seeds = range(seed * load.at_once, (seed + 1) * load.at_once)
    return _of_a_batch(channel, load, channel.require([_request(load, each, material) for each in seeds], load.at_once))


def samples_in_a_row(channel: Channel, load: Workload, seed: int, count: int) -> list[Sample]:
    """Of a load of one request."""
    answers = channel.require([_request(load, seed, None) for _ in range(count)])
    return [_of_a_batch(channel, load, [answer]) for answer in answers]


def _of_a_batch(channel: Channel, load: Workload, answers: Sequence[Answer]) -> Sample:
    outputs = [answer.body["output_ids"] for answer in answers]
    if any(len(output) != load.new_tokens for output in outputs):
        raise RequestFailed(f"at {load} the reply of {channel} lacks tokens")
    tokens = load.new_tokens * load.at_once
    figures: dict[Metric, float] = {
        "ttft": median(answer.first.seconds if answer.first else answer.seconds for answer in answers),
        "tpot": median(_per_token(answer, load.new_tokens) for answer in answers),
        "throughput": tokens / max(answer.seconds for answer in answers),
    }
    if steps := sum(answer.body["meta_info"].get("spec_verify_ct") or 0 for answer in answers):
        figures["accept_length"] = tokens / steps
    return Sample(figures=figures, variety=fmean(len(set(output)) / len(output) for output in outputs))


def _request(load: Workload, seed: int, material: Material | None) -> Request:
    ids = material.text(load.context, seed) if material else token_ids(load.context, seed)
    request = generate(ids, load.new_tokens, extra_key=secrets.token_hex(8))
    return replace(request, has_arbitrary_ids=material is None, may_be_cut=material is None, is_timed=True)


def _per_token(answer: Answer, tokens: int) -> float:
    """A server with a long --stream-interval may send the whole reply in its first piece."""
    first = answer.first
    if first is None or first.tokens >= tokens:
        return answer.seconds / tokens
    return (answer.seconds - first.seconds) / (tokens - first.tokens)


def in_turn(channels: Sequence[T], number: int) -> Sequence[T]:
    """Which goes first changes with each round, so that neither always meets the same moment of a rhythm."""
    return channels[::-1] if number % 2 else channels


def warm_up(channel: Channel, longest: int) -> None:
    """A kernel is compiled, or loaded, at the first request of its shape. That request should not be a client's."""
    lengths = [length for length in (16 * 4**power for power in range(9)) if length < longest]
    single = [Workload(length, 1, 3) for length in (*lengths, longest)]
    channel.require([replace(_request(load, 0, None), is_timed=False) for load in single], timeout=1800)
    batch = [replace(_request(Workload(16, 4, 4), seed, None), is_timed=False) for seed in range(4)]
    channel.require(batch, len(batch), timeout=1800)
