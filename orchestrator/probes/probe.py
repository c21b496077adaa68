"""Synthetic requests through one pair."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.errors import Refused
from orchestrator.fleet.model import Pair
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.sglang import pair as remote
from orchestrator.remote.sglang.pair import Answer, Request


class RequestFailed(Refused):
    """The workers were asked, and did not give an answer."""


def token_ids(length: int, seed: int) -> list[int]:
    """The same on every Python: of all that `random` offers, only random() promises that."""
    generator = random.Random(seed)
    return [1000 + int(generator.random() * 99_000) for _ in range(length)]


def generate(ids: list[int], new_tokens: int, flush_first: bool = False, **options: Any) -> Request:
    sampling = {"temperature": 0, "max_new_tokens": new_tokens, "ignore_eos": True}
    return Request("/generate", {"input_ids": ids, "sampling_params": sampling, **options}, flush_first)


@dataclass(frozen=True)
class Probe:
    sessions: Sessions
    pair: Pair

    def ask(self, calls: Sequence[Request], at_once: int = 1, timeout: float = 300) -> list[Answer]:
        prefill, decode = self.pair.workers
        route = remote.PairRoute(decode.unit, prefill.url, prefill.address, prefill.settings.bootstrap_port)
        return self.sessions[decode.machine].within(
            decode.settings.gate_timeout + timeout, remote.exchange, route, list(calls), at_once, timeout
        )

    def require(self, calls: Sequence[Request], at_once: int = 1, timeout: float = 300) -> list[Answer]:
        answers = self.ask(calls, at_once, timeout)
        if problem := next((answer.problem for answer in answers if answer.problem), None):
            raise RequestFailed(f"a request through {self.pair} failed: {problem}")
        return answers
