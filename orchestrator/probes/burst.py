"""The probe `burst`: many requests at once, some of them cancelled. Each must come out as it does alone."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist, median

from pydantic import BaseModel

from orchestrator.probes import symptoms
from orchestrator.probes.gaps import gaps_until_they_part, tolerance
from orchestrator.probes.planting import PAGE, copying_skill
from orchestrator.probes.probe import Figure, Probe, ProbeOutcome
from orchestrator.probes.reader import Cache, Continuation, Question, Reader
from orchestrator.remote.sglang.pair import Request

CROSSED, DIFFERENT = "answers from another request's context", "answers that differ from the same request alone"
_CUE, _OWN = 8, 6
"""The ids that all runs of a round begin with, and those that follow in only one."""
_LENGTHS = (48, 80, 130, 200, 330, 700, 1500, 4000)
_ROUNDS_OF_A_BATCH = 3
_CHAT_EVERY, _CANCEL_EVERY = 8, 8
_CONTROLS = 2
"""Right answers of each round that are asked again all the same. They show the noise."""
_ONE_TOKEN = 4
"""The floor and the reader's noise are for a mean over many tokens. Here one token of thousands decides."""
_MOST_TOLERATED = 2.0
"""In nats. A lost context moves a token by more."""
_ENOUGH_FAULTS = 10
_CONFIDENCE = 0.95


class BurstReadings(BaseModel):
    at_once: int
    can_copy: bool
    by_tokens: bool
    requests: int = 0
    """Not counting those that were cancelled."""
    cancelled: int = 0
    chats: int = 0
    wrong: int = 0
    kinds: dict[str, int] = {}
    also_alone: dict[str, int] = {}
    """Symptoms that the same request has without a burst."""
    unsteady: int = 0
    """Requests that say nothing, since they differ from themselves when alone."""


class Burst(Probe[BurstReadings]):
    name = "burst"
    readings = BurstReadings

    def measure(self, reader: Reader) -> BurstReadings:
        can_copy, effort = copying_skill(reader).can_copy, reader.effort
        found = BurstReadings(at_once=reader.traits.at_once, can_copy=can_copy, by_tokens=reader.by_tokens)
        if reader.by_tokens and not can_copy:
            return found
        bursting, deadline = _Bursting(reader, found), time.monotonic() + effort.burst_seconds
        while True:
            bursting.one_round()
            is_spent = time.monotonic() > deadline or bursting.checks >= effort.burst_checks
            if is_spent or found.requests >= effort.burst_requests or found.wrong >= _ENOUGH_FAULTS:
                return found

    def judge(self, now: BurstReadings, baseline: BurstReadings | None, floor: float) -> ProbeOutcome:
        if not now.requests:
            return ProbeOutcome("not-applicable", "the model cannot copy a run, and the server gives no logprobs")
        judged = now.requests - now.unsteady
        if judged < now.requests / 2 and not now.wrong:
            return ProbeOutcome("inconclusive", f"{now.unsteady} of {now.requests} requests differ even when alone")
        low, high = interval(now.wrong, judged)
        lines = [
            f"{now.wrong} of {judged} requests went wrong, {now.at_once} at once and with {now.cancelled} more "
            f"cancelled: {now.wrong / judged:.1%} ({_CONFIDENCE:.0%} interval {low:.1%} to {high:.1%}); "
            f"the smallest rate that so many would show is {smallest_rate(judged):.1%}"
        ]
        if now.kinds or now.chats:
            kinds = (CROSSED, DIFFERENT, *(symptoms.SYMPTOMS if now.chats else ()))
            lines.append(", ".join(f"{kind}: {now.kinds.get(kind, 0)}" for kind in kinds))
        if now.also_alone:
            told = ", ".join(f"{kind}: {number}" for kind, number in now.also_alone.items())
            lines.append(f"in {now.chats} chats, with or without a burst: {told}")
        if baseline and baseline.requests:
            lines.append(f"the baseline had {baseline.wrong} of {baseline.requests - baseline.unsteady}")
        # A small model loops by itself. No model writes the rest.
        always = {kind: number for kind, number in now.also_alone.items() if kind != symptoms.LOOP}
        figures = [
            Figure("rate", now.wrong / judged, 0),
            *(Figure(kind, n / now.chats, 0) for kind, n in always.items()),
        ]
        return ProbeOutcome("fail" if now.wrong or always else "pass", "\n".join(lines), figures)


def interval(wrong: int, total: int) -> tuple[float, float]:
    """Wilson's."""
    z = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)
    spread = z * (wrong * (total - wrong) / total + z**2 / 4) ** 0.5
    return max(wrong + z**2 / 2 - spread, 0) / (total + z**2), (wrong + z**2 / 2 + spread) / (total + z**2)


def smallest_rate(total: int) -> float:
    """A fault that common shows at least once, 19 times in 20."""
    return float(1 - (1 - _CONFIDENCE) ** (1 / total))


@dataclass(frozen=True)
class _Asked:
    question: Question
    own: list[int]
    reply: Continuation

    @property
    def is_right(self) -> bool:
        return self.reply.tokens[1:] == self.own


@dataclass
class _Bursting:
    reader: Reader
    found: BurstReadings
    checks: int = 0
    rounds: int = 0
    control_gaps: list[float] = field(default_factory=list)

    def one_round(self) -> None:
        reader, found = self.reader, self.found
        self.rounds += 1
        planned = self._questions(found.at_once * _ROUNDS_OF_A_BATCH)
        requests = [reader.request(question) for question, _ in planned]
        numbers = range(found.requests, found.requests + len(planned), _CHAT_EVERY) if found.can_copy else ()
        chats = [symptoms.chat(reader.traits.model, 1000 + n, n // _CHAT_EVERY % 2 == 1) for n in numbers]
        cancels = [self._cancelled(question) for question, _ in planned[::_CANCEL_EVERY]]

        mixed = [*requests, *chats, *cancels]
        order = random.Random(self.rounds).sample(range(len(mixed)), len(mixed))
        answers = reader.channel.require([mixed[index] for index in order], found.at_once)
        bodies = [answer.body for _, answer in sorted(zip(order, answers, strict=True), key=lambda each: each[0])]

        found.requests += len(requests) + len(chats)
        found.chats += len(chats)
        found.cancelled += len(cancels)
        self._check_runs(
            [
                _Asked(question, own, reader.continuation(question, body))
                for (question, own), body in zip(planned, bodies, strict=False)
            ]
        )
        for request, body in zip(chats, bodies[len(requests) :], strict=False):
            self._check_chat(request, symptoms.symptoms_in(body))

    def _questions(self, count: int) -> list[tuple[Question, list[int]]]:
        """Each with the ids that only its own context holds. With the cue in common, a neighbour's KV gives others."""
        reader, material = self.reader, self.reader.material
        longest = min(reader.limit, reader.traits.room // self.found.at_once) - _CUE - _OWN
        lengths = [length for length in _LENGTHS if length <= longest] or _LENGTHS[:1]
        cue, *owns = material.runs(count + 1, _CUE, seed=self.rounds)
        shared, questions = Cache(self.rounds), []
        for index, run in enumerate(owns):
            # Squaring favours the short ones, which cost little.
            length = lengths[int(random.Random(run[0]).random() ** 2 * len(lengths))]
            is_shared = index % 2 == 0
            ids = material.text(length, seed=self.rounds if is_shared else run[0])
            # Behind the first page where there is one, so that a shared prefix fills a page.
            start = max(length // 2, PAGE) if length > PAGE + 4 * _CUE else length // 3
            ids[start : start + _CUE + _OWN] = [*cue, *run[:_OWN]]
            cache = shared if is_shared else Cache(self.rounds)
            questions.append((Question([*ids, *cue[:-1]], 1 + _OWN, cache), run[:_OWN]))
        return questions

    def _cancelled(self, question: Question) -> Request:
        request = self.reader.request(replace(question, new_tokens=2 * _CUE))
        return replace(request, body={**request.body, "stream": True}, hangs_up=True)

    def _check_runs(self, asked: Sequence[_Asked]) -> None:
        controls = [each for each in asked if each.is_right][:_CONTROLS]
        checked = [*controls, *(each for each in asked if not each.is_right)]
        alone = self._alone(checked)
        self.checks += len(checked) - len(controls)
        gaps = [_distance(each.reply, reply) for each, reply in zip(checked, alone, strict=True)]
        self.control_gaps += gaps[: len(controls)]

        allowed = self._tolerance()
        suspects = [(each, reply) for each, reply, size in zip(checked, alone, gaps, strict=True) if size > allowed]
        for (each, first), second in zip(suspects, self._alone([each for each, _ in suspects]), strict=True):
            is_beyond_it = self.reader.by_tokens and first.tokens[1:] != each.own
            if is_beyond_it or _distance(first, second) > allowed / 2:
                self.found.unsteady += 1
            elif _distance(each.reply, second) > allowed:
                is_crossed = any(other.own[:2] == each.reply.tokens[1:3] for other in asked if other is not each)
                self._count([CROSSED if is_crossed else DIFFERENT])

    def _alone(self, asked: Sequence[_Asked]) -> list[Continuation]:
        """On a cold cache: what the burst left in it may be what is wrong."""
        return self.reader.decode([replace(each.question, cache=Cache(each.question.cache.rank)) for each in asked])

    def _tolerance(self) -> float:
        if self.reader.by_tokens:
            return 0.5
        floor = _ONE_TOKEN * self.reader.effort.floor
        noise = max(_ONE_TOKEN * self.reader.noise, median(self.control_gaps or [0]))
        return min(tolerance(floor, noise), max(_MOST_TOLERATED, floor))

    def _check_chat(self, request: Request, shown: set[str]) -> None:
        if not shown:
            return
        answers = self.reader.channel.require([request] * 2)
        alone = set().union(*(symptoms.symptoms_in(answer.body) for answer in answers))
        self.found.also_alone = dict(Counter(self.found.also_alone) + Counter(shown & alone))
        if shown - alone:
            self._count(sorted(shown - alone))

    def _count(self, kinds: Sequence[str]) -> None:
        self.found.wrong += 1
        self.found.kinds = dict(Counter(self.found.kinds) + Counter(kinds))


def _distance(one: Continuation, other: Continuation) -> float:
    return max(gaps_until_they_part(one.predictions, other.predictions))
