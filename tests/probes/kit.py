"""The stand-in in this process, as a model that copies, with a fault that a test chooses."""

import random
from dataclasses import dataclass, field, replace
from unittest.mock import patch

from orchestrator.probes.channel import Channel
from orchestrator.probes.reader import Reader
from orchestrator.probes.traits import Effort, Traits
from orchestrator.remote.sglang.pair import TOKENIZE, Answer
from tests.standin.sglang.launch_server import Handler
from tests.standin.sglang.srt import kernel
from tests.standin.sglang.srt.server_args import parse
from tests.standin.sglang.srt.worker import Worker

TRAITS = Traits(model="stand-in", room=4096, accepted=4096, at_once=8)
EFFORT = Effort(max_tokens=1200, floor=0.25, new_tokens=64, burst_requests=50)


@dataclass
class Moment:
    """What a fault can depend on."""

    in_batch: bool
    rank: int
    luck: float
    """Drawn for each request."""
    neighbour: list
    """The prompt of the request before it."""
    in_decode: bool = False
    is_hit: bool = False


def without(start, stop):
    return lambda ids: ids[:start] + ids[stop:] if len(ids) > stop + 8 else ids


def when(condition, damage):
    return lambda ids, moment: damage(ids) if condition(moment) else ids


def neighbours_kv(rate):
    def fault(ids, moment):
        is_struck = moment.in_batch and moment.in_decode and moment.luck < rate
        return moment.neighbour[:-7] + ids[-12:] if is_struck else ids

    return fault


@dataclass
class StandinChannel(Channel):
    fault: object = None
    """Takes the context and the moment, and returns what the model sees."""
    copies: bool = True
    jitter: float = 0
    """Of each logprob, and twice as much in a batch."""
    has_logprobs: bool = True
    chat: object = None
    """Takes the moment, and returns a message in place of the stand-in's, or None."""
    seed: int = 0
    asked: list = field(default_factory=list)

    def __post_init__(self):
        self.random, self.workers, self.previous = random.Random(self.seed), {}, []

    def __str__(self):
        return "the stand-in"

    def ask(self, requests, at_once=1, timeout=300):
        self.asked += [(request, at_once) for request in requests]
        predict = kernel.predict
        with (
            patch.multiple(kernel, COPIES=self.copies, STEP_SECONDS=0),
            patch.object(kernel, "predict", lambda *given: self._predict(predict, *given)),
        ):
            return [self._answer(request, at_once) for request in requests]

    def _answer(self, request, at_once):
        rank = request.rank or 0
        worker = self.workers.get(rank) or self.workers.setdefault(rank, Worker(parse([])))
        if request.path == TOKENIZE:
            return Answer(200, {"tokens": worker.tokenize(request.body)}, 0, None)
        if request.body.get("return_logprob") and not self.has_logprobs:
            return Answer(400, None, 0, "this speculative algorithm does not support return_logprob")
        ids, key = request.body.get("input_ids") or [], request.body.get("extra_key")
        is_hit = key is not None and any(owner == key and each[:64] == ids[:64] for owner, each in worker.cache.prompts)
        self.moment = Moment(at_once > 1, rank, self.random.random(), self.previous, is_hit=is_hit)
        self.previous = ids or self.previous
        if request.path != "/generate":
            message = (self.chat and self.chat(self.moment)) or {"content": "It is PLUM."}
            return Answer(200, {"choices": [{"message": message, "finish_reason": "stop"}]}, 0, None)
        return Answer(200, Handler.answer(request.path, request.body, *worker.generate(request.body)), 0, None)

    def _predict(self, predict, ids, seen_by_prefill=False):
        self.moment.in_decode = not seen_by_prefill
        rows = predict(self.fault(ids, self.moment) if self.fault else ids, seen_by_prefill)
        if spread := self.jitter * (1 + self.moment.in_batch):
            # Near ties then go either way, as on a GPU.
            rows = sorted(([min(row[0] + self.random.gauss(0, spread), 0), *row[1:]] for row in rows), reverse=True)
        return rows


def reader_of(channel, effort=EFFORT, **traits):
    return Reader(channel, replace(TRAITS, **traits), effort)


def outcome(probe, channel, baseline=None, effort=EFFORT, **traits):
    return probe.judge(probe.measure(reader_of(channel, effort, **traits)), baseline, effort.floor)
