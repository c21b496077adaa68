"""What a user would notice: a fact from the first turn, and a reply free of raw markup."""

from typing import Any

from pydantic import BaseModel

from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Comparison
from orchestrator.probes.symptoms import MARKS, TOOL
from orchestrator.remote.sglang.pair import Answer, Request
from orchestrator.wording import some

_FACT = "QUINCE-4817"
_TOKENS_A_LINE = 14


class Recalled(BaseModel):
    right: dict[str, bool]
    """Whether each probe came out right. Those that start with "recall" need a model that can read."""


class Recall(Comparison[Recalled]):
    name = "recall"
    fails_if = "A fact from turn one is lost, or raw DSML or `</think>` is in the content, where the baseline was right"
    measurement = Recalled

    def measure(self, candidate: Candidate, baseline: Recalled | None) -> Recalled:
        requests = _requests(candidate.measured.model, candidate.measured.limit)
        answers = candidate.channel.require(list(requests.values()))
        right = {name: _is_right(name, answer) for name, answer in zip(requests, answers, strict=True)}
        return Recalled(right=right)

    def judge(self, now: Recalled, baseline: Recalled, settings: Settings) -> GateResult:
        right_before = [name for name in now.right if baseline.right.get(name)]
        if lost := [name for name in right_before if not now.right[name]]:
            return self.says("fail", f"right before and wrong now: {some(lost)}")
        if not any(name.startswith("recall") for name in right_before):
            return self.says("not-applicable", "the baseline cannot recall a fact either")
        return self.says("pass", f"all {len(right_before)} probes that were right before still are")


def _conversation(tokens: int, question: str) -> list[dict[str, str]]:
    notes = " ".join(
        f"Shelf {number} holds {number * 7 % 90} jars of plum jam." for number in range(tokens // _TOKENS_A_LINE)
    )
    return [
        {"role": "user", "content": f"The code of my locker is {_FACT}. Remember it."},
        {"role": "assistant", "content": "I will."},
        {"role": "user", "content": f"Here is the pantry list. {notes}"},
        {"role": "assistant", "content": "Noted."},
        {"role": "user", "content": question},
    ]


def _requests(model: str, limit: int) -> dict[str, Request]:
    def chat(tokens: int, question: str, thinking: bool, flush: bool = False, **extra: Any) -> Request:
        body = {"model": model, "messages": _conversation(tokens, question), "temperature": 0, **extra}
        body |= {"max_tokens": 128 if thinking or extra else 16, "chat_template_kwargs": {"thinking": thinking}}
        return Request("/v1/chat/completions", body, flush)

    question = "What is the code of my locker? Answer with the code alone."
    requests = {
        f"recall after {tokens} tokens, {cache}": chat(tokens, question, False, cache == "cold")
        for tokens in (0, 1000, 8000)
        if tokens < limit * 0.7
        for cache in ("cold", "warm")
    }
    if limit > 1000:
        requests["shape when thinking"] = chat(0, question, True)
        requests["shape of a tool call"] = chat(0, "Open my locker.", False, tools=[TOOL])
    return requests


def _is_right(name: str, answer: Answer) -> bool:
    content = answer.body["choices"][0]["message"].get("content") or ""
    if any(mark in content for mark in MARKS):
        return False
    return name.startswith("shape") or _FACT in content
