"""The loads that a bench times."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.errors import BadInput
from orchestrator.probes.load import Workload

_CONTEXTS = (1024, 8192, 32768)


@dataclass(frozen=True)
class BenchOptions:
    contexts: Sequence[int] = ()
    concurrencies: Sequence[int] = (1, 8)
    rounds: int = 10
    new_tokens: int = 64
    allow_downtime: bool = False


def workloads_for(options: BenchOptions, room: int) -> tuple[list[Workload], list[str]]:
    """With notes of those that were left out: requests that wait for room in the KV pool would time the queue."""
    longest = room - options.new_tokens
    if too_long := [context for context in options.contexts if context > longest]:
        raise BadInput(
            f"--context {too_long[0]}: with {options.new_tokens} new tokens, these workers take at most {longest}"
        )
    contexts = options.contexts or sorted({min(context, longest) for context in _CONTEXTS})
    wanted = [
        Workload(context, at_once, options.new_tokens) for context in contexts for at_once in options.concurrencies
    ]
    fitting = [each for each in wanted if each.context > 0 and (each.context + each.new_tokens) * each.at_once <= room]
    if not fitting:
        raise BadInput(
            f"no load fits the {room} tokens that these workers have room for", "lower --context or --concurrency"
        )
    return fitting, [
        f"left out, since the KV pool has no room for it: {each}" for each in wanted if each not in fitting
    ]
