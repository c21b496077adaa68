"""The way that a probe's requests take: through one group of the inventory, or to whatever answers at a URL."""

import random
from abc import ABC, abstractmethod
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

    def __init__(self, message: str, status: int = 500) -> None:
        super().__init__(message)
        self.status = status
        """Of HTTP; 0 if there was no reply at all."""


class WorkerHarmed(Refused):
    """A worker died, or stopped answering, after our request. Unlike a failed request, it is never tried again."""


def verdict_on(error: Dsv4Error) -> GateVerdict:
    """A host that could not be asked says nothing about its release."""
    return "fail" if isinstance(error, RequestFailed | WorkerHarmed) else "inconclusive"


def token_ids(length: int, seed: int) -> list[int]:
    """The same on every Python: of all that `random` offers, only random() promises that."""
    generator = random.Random(seed)
    return [1000 + int(generator.random() * 99_000) for _ in range(length)]


def generate(ids: Sequence[int], new_tokens: int, flush_first: bool = False, **options: Any) -> Request:
    sampling = {"temperature": 0, "max_new_tokens": new_tokens, "ignore_eos": True}
    return Request("/generate", {"input_ids": list(ids), "sampling_params": sampling, **options}, flush_first)


def arbitrary(length: int, seed: int, new_tokens: int, flush_first: bool = False, **options: Any) -> Request:
    """A prompt that means nothing. The worker's host folds its ids into the model's vocabulary."""
    request = generate(token_ids(length, seed), new_tokens, flush_first, **options)
    request.has_arbitrary_ids = True
    return request


class Channel(ABC):
    """As text, it is the name of what it leads to."""

    @abstractmethod
    def ask(self, requests: Sequence[Request], at_once: int = 1, timeout: float = 300) -> list[Answer]: ...

    def require(self, requests: Sequence[Request], at_once: int = 1, timeout: float = 300) -> list[Answer]:
        answers = self.ask(requests, at_once, timeout)
        for answer in answers:
            if answer.harmed:
                raise WorkerHarmed(f"in {self}, {answer.problem}", "see why in that worker's journal")
            if answer.problem:
                raise RequestFailed(f"a request through {self} failed: {answer.problem}", answer.status)
        return answers


@dataclass(frozen=True)
class GroupChannel(Channel):
    fleet: Fleet
    group: Group

    def __str__(self) -> str:
        return str(self.group)

    @property
    def is_shared(self) -> bool:
        """With no router clients reach the group all the while, so its cache is not ours to flush."""
        return not self.fleet.inventory.routers

    def ask(self, requests: Sequence[Request], at_once: int = 1, timeout: float = 300) -> list[Answer]:
        route = self.fleet.topology.route(self.group)
        return self.fleet.hosts.exchange(self.group.responder, route, requests, at_once, timeout)
