"""What a user would notice: a fact from the first turn, and a reply free of raw markup."""

from collections.abc import Mapping
from typing import Any

from orchestrator.fleet.store.record import GateResult
from orchestrator.probes.probe import Probe
from orchestrator.remote.sglang.pair import Request
from orchestrator.wording import some

_FACT = "QUINCE-4817"
_MARKUP = ("DSML", "</think>", "<think>")
_TOOL = {
    "type": "function",
    "function": {
        "name": "open_locker",
        "description": "Open a locker with its code.",
        "parameters": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
    },
}
_TOKENS_A_LINE = 14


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


def measure(probe: Probe, model: str, limit: int) -> dict[str, bool]:
    """Whether each probe came out right. Those that start with "recall" need a model that can read."""

    def chat(tokens: int, question: str, thinking: bool, flush: bool = False, **extra: Any) -> Request:
        body = {"model": model, "messages": _conversation(tokens, question), "temperature": 0, **extra}
        body |= {"max_tokens": 128 if thinking or extra else 16, "chat_template_kwargs": {"thinking": thinking}}
        return Request("/v1/chat/completions", body, flush)

    question = "What is the code of my locker? Answer with the code alone."
    calls = {
        f"recall after {tokens} tokens, {cache}": chat(tokens, question, False, cache == "cold")
        for tokens in (0, 1000, 8000)
        if tokens < limit * 0.7
        for cache in ("cold", "warm")
    }
    if limit > 1000:
        calls["shape when thinking"] = chat(0, question, True)
        calls["shape of a tool call"] = chat(0, "Open my locker.", False, tools=[_TOOL])
    results = {}
    for name, answer in zip(calls, probe.require(list(calls.values())), strict=True):
        content = answer.body["choices"][0]["message"].get("content") or ""
        results[name] = not any(mark in content for mark in _MARKUP) and (name.startswith("shape") or _FACT in content)
    return results


def judge(results: Mapping[str, bool], baseline: Mapping[str, bool]) -> GateResult:
    right_before = [name for name in results if baseline.get(name)]
    if lost := [name for name in right_before if not results[name]]:
        return GateResult(name="recall", verdict="fail", evidence=f"right before and wrong now: {some(lost)}")
    if not any(name.startswith("recall") for name in right_before):
        return GateResult(name="recall", verdict="not-applicable", evidence="the baseline cannot recall a fact either")
    return GateResult(
        name="recall", verdict="pass", evidence=f"all {len(right_before)} probes that were right before still are"
    )
