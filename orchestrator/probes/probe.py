"""Synthetic requests through one group."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.errors import Dsv4Error, Refused
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group
from orchestrator.fleet.store.record import GateVerdict
from orchestrator.remote.sglang.pair import Answer, Request


class RequestFailed(Refused):
    """The workers were asked, and did not give an answer."""


class WorkerHarmed(Refused):
    """A worker died, or stopped answering, after our request. Unlike a failed request, it is never tried again."""


def verdict_on(error: Dsv4Error) -> GateVerdict:
    """A host that could not be asked says nothing about its release."""
    return "fail" if isinstance(error, RequestFailed | WorkerHarmed) else "inconclusive"


def token_ids(length: int, seed: int) -> list[int]:
    """The same on every Python: of all that `random` offers, only random() promises that."""
    generator = random.Random(seed)
    return [1000 + int(generator.random() * 99_000) for _ in range(length)]


def generate(ids: list[int], new_tokens: int, flush_first: bool = False, **options: Any) -> Request:
    sampling = {"temperature": 0, "max_new_tokens": new_tokens, "ignore_eos": True}
    return Request("/generate", {"input_ids": ids, "sampling_params": sampling, **options}, flush_first)


@dataclass(frozen=True)
class Probe:
    fleet: Fleet
    group: Group

    @property
    def is_shared(self) -> bool:
        """With no router clients reach the group all the while, so its cache is not ours to flush."""
        return not self.fleet.inventory.routers

    def ask(self, requests: Sequence[Request], at_once: int = 1, timeout: float = 300) -> list[Answer]:
        route = self.fleet.topology.route(self.group)
        return self.fleet.hosts.exchange(self.group.responder, route, requests, at_once, timeout)

    def require(self, requests: Sequence[Request], at_once: int = 1, timeout: float = 300) -> list[Answer]:
        answers = self.ask(requests, at_once, timeout)
        for answer in answers:
            if answer.harmed:
                raise WorkerHarmed(f"in {self.group}, {answer.problem}", "see why in that worker's journal")
            if answer.problem:
                raise RequestFailed(f"a request through {self.group} failed: {answer.problem}")
        return answers
