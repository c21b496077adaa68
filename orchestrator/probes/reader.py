"""Asking a server what it predicts: as it decodes, or as it prefills a given text. It never flushes a cache."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from orchestrator.errors import CannotTell
from orchestrator.probes.channel import Channel, RequestFailed, generate
from orchestrator.probes.gaps import TOP, Prediction, gap, gaps_until_they_part, noise_from
from orchestrator.probes.material import SENTENCES, Material
from orchestrator.probes.traits import Effort, Traits
from orchestrator.remote.sglang.pair import TOKENIZE, Request

# Logits for the whole vocabulary are kept for each scored position, so thousands at once could exhaust a GPU.
_MOST_SCORED = 384
_MOST_SCORED_BY_TOKENS = 32
_PIECE_CHARACTERS = 300
_SHORT_PROMPT, _SHORT_REPLY = 24, 16


@dataclass(frozen=True)
class Cache:
    """A corner of the prefix cache. A new one is cold, and no client's prompt ever shares it."""

    rank: int = 0
    key: str | None = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True)
class Question:
    prompt: Sequence[int]
    new_tokens: int
    cache: Cache


@dataclass(frozen=True)
class Continuation:
    predictions: list[Prediction]
    """The first is prefill's work, and the others are decode's."""
    cached: int

    @property
    def tokens(self) -> list[int]:
        return [each.token for each in self.predictions if each.token is not None]


@dataclass(frozen=True)
class Scores:
    by_position: dict[int, Prediction]
    cached: int
    """Of the first request that was needed."""


@dataclass(eq=False)
class Reader:
    channel: Channel
    traits: Traits
    effort: Effort

    @property
    def limit(self) -> int:
        return min(self.traits.room, self.effort.max_tokens)

    def shortfall(self, setting: str) -> str | None:
        """For the operator, if faults at some lengths that clients may use would go unseen."""
        accepted = self.traits.accepted
        if accepted is None or self.limit >= accepted:
            return None
        cause = setting if self.limit < self.traits.room else "our share of the KV pool"
        return f"the probes went up to {self.limit} of the {accepted} tokens that it accepts: {cause} allows no more"

    @cached_property
    def material(self) -> Material:
        return Material(self.tokenize([f" {sentence}" for sentence in SENTENCES]))

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        try:
            (answer,) = self.channel.require([Request(TOKENIZE, {"prompt": list(texts), "add_special_tokens": False})])
            return list(answer.body["tokens"])
        except RequestFailed as error:
            if error.status not in (400, 404, 405, 422):
                raise
        return [self._ids_from_logprobs(text) for text in texts]

    def _ids_from_logprobs(self, text: str) -> list[int]:
        """A router may pass on nothing but requests to generate."""
        options = {"sampling_params": {"max_new_tokens": 1}, "return_logprob": True, "logprob_start_len": 0}
        pieces = [text[start : start + _PIECE_CHARACTERS] for start in range(0, len(text), _PIECE_CHARACTERS)]
        answers = self.channel.require([Request("/generate", {"text": piece, **options}) for piece in pieces])
        rows = [row for answer in answers for row in answer.body["meta_info"].get("input_token_logprobs") or ()]
        if not rows:
            raise CannotTell(f"{self.channel} tells no token ids, by {TOKENIZE} or with logprobs")
        return [token for _, token, *_ in rows]

    @cached_property
    def by_tokens(self) -> bool:
        """Some kinds of speculative decoding refuse every request for logprobs."""
        request = generate(self.material.text(8), 2, return_logprob=True, top_logprobs_num=TOP, logprob_start_len=0)
        try:
            (answer,) = self.channel.require([request])
        except RequestFailed as error:
            if error.status == 400 or "logprob" in error.message:
                return True
            raise
        return not all(answer.body["meta_info"].get(part) for part in ("input_token_logprobs", "output_top_logprobs"))

    @cached_property
    def _method(self) -> "_ByTokens | _ByLogprobs":
        return _ByTokens(self) if self.by_tokens else _ByLogprobs(self)

    def request(self, question: Question) -> Request:
        options = self._method.options()
        if question.cache.key:
            options["extra_key"] = question.cache.key
        return replace(generate(question.prompt, question.new_tokens, **options), rank=question.cache.rank)

    def continuation(self, question: Question, body: Mapping[str, Any]) -> Continuation:
        tokens, meta = body.get("output_ids") or [], body["meta_info"]
        predictions = self._method.predictions(tokens, meta)
        if not len(tokens) == len(predictions) == question.new_tokens:
            raise RequestFailed(f"at {len(question.prompt)} tokens the reply of {self.channel} lacks tokens")
        return Continuation(predictions, meta.get("cached_tokens") or 0)

    def decode(self, questions: Sequence[Question]) -> list[Continuation]:
        """One after the other."""
        answers = self.channel.require([self.request(question) for question in questions]) if questions else []
        return [self.continuation(each, answer.body) for each, answer in zip(questions, answers, strict=True)]

    def score(self, ids: Sequence[int], positions: Sequence[int], cache: Cache) -> Scores:
        """What prefill predicts for these rising positions, each from all the ids before it."""
        return self._method.score(ids, positions, cache)

    def affordable(self, positions: Sequence[int]) -> Sequence[int]:
        """Those of them that are worth their cost to score."""
        return self._method.affordable(positions)

    @cached_property
    def noise(self) -> float:
        """How far it differs from itself, under the load that it has now, on a prompt too short to forget any of."""
        prompt = self.material.text(_SHORT_PROMPT, seed=1)
        first, *repeats = self.decode([Question(prompt, _SHORT_REPLY, Cache()) for _ in range(3)])
        ids = [*prompt, *first.tokens]
        scored = self.score(ids, range(len(prompt), len(ids)), Cache()).by_position.values()
        return noise_from(
            fmean(each for again in repeats for each in gaps_until_they_part(first.predictions, again.predictions)),
            fmean(map(gap, first.predictions, scored)),
        )


@dataclass
class _ByTokens:
    """Without logprobs only the likeliest token is known, and each position that is scored takes a request."""

    reader: Reader

    def options(self) -> dict[str, Any]:
        return {}

    def predictions(self, tokens: Sequence[int], meta: Mapping[str, Any]) -> list[Prediction]:
        return [Prediction(token, {}) for token in tokens]

    def score(self, ids: Sequence[int], positions: Sequence[int], cache: Cache) -> Scores:
        replies = self.reader.decode([Question(ids[:position], 1, cache) for position in positions])
        predictions = [reply.predictions[0] for reply in replies]
        return Scores(dict(zip(positions, predictions, strict=True)), replies[0].cached)

    def affordable(self, positions: Sequence[int]) -> Sequence[int]:
        return positions[:: math.ceil(len(positions) / _MOST_SCORED_BY_TOKENS)]


@dataclass
class _ByLogprobs:
    reader: Reader

    def options(self) -> dict[str, Any]:
        return {"return_logprob": True, "top_logprobs_num": TOP}

    def predictions(self, tokens: Sequence[int], meta: Mapping[str, Any]) -> list[Prediction]:
        rows = meta.get("output_top_logprobs") or []
        if len(rows) != len(tokens):
            return []
        return [Prediction(token, self._logprobs(row)) for token, row in zip(tokens, rows, strict=True)]

    def score(self, ids: Sequence[int], positions: Sequence[int], cache: Cache) -> Scores:
        last = positions[-1] + 1
        spans = [range(start, min(start + _MOST_SCORED, last)) for start in range(positions[0], last, _MOST_SCORED)]
        requests = [self.reader.request(Question(ids[: span.stop], 1, cache)) for span in spans]
        for span, request in zip(spans, requests, strict=True):
            request.body["logprob_start_len"] = span.start - 1
        metas = [answer.body["meta_info"] for answer in self.reader.channel.require(requests)]
        found: dict[int, Prediction] = {}
        for span, meta in zip(spans, metas, strict=True):
            found |= self._scored(span, meta)
        return Scores({position: found[position] for position in positions}, metas[0].get("cached_tokens") or 0)

    def affordable(self, positions: Sequence[int]) -> Sequence[int]:
        return positions

    def _scored(self, span: range, meta: Mapping[str, Any]) -> dict[int, Prediction]:
        own = (meta.get("input_token_logprobs") or [])[-len(span) :]
        # In front of a pair, sglang-router passes on only the logprob of the prompt's own token.
        tops = (meta.get("input_top_logprobs") or [])[-len(span) :] or [[]] * len(span)
        if not len(own) == len(tops) == len(span):
            raise RequestFailed(f"at {span.stop} tokens the reply of {self.reader.channel} lacks the prompt's logprobs")
        return {
            position: Prediction(top[0][1] if top else None, self._logprobs([mine, *(top or ())]))
            for position, mine, top in zip(span, own, tops, strict=True)
        }

    def _logprobs(self, rows: Sequence[Sequence[Any]] | None) -> dict[int, float]:
        logprobs = {token: logprob for logprob, token, *_ in rows or ()}
        # SGLang sends NaN as null.
        if not logprobs or None in logprobs.values():
            raise RequestFailed(f"{self.reader.channel} gave logprobs that are not finite")
        return logprobs
