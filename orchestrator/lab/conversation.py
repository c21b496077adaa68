"""A conversation that shows whether the lab's model reads its first turn, though it writes only nonsense."""

from typing import Any

from orchestrator.errors import CannotTell
from orchestrator.lab.serving import MODEL_NAME
from orchestrator.remote.web import Endpoint

QUESTION = "What is the code of my locker?"
_CODES = range(4817, 4857)
_NOTES = " ".join(f"Shelf {number} holds plum jam." for number in range(14))
_NEW_TOKENS = 8


def _reply(url: str, code: int) -> list[dict[str, Any]]:
    messages = [
        {"role": "user", "content": f"The code of my locker is {code}. Remember it."},
        {"role": "assistant", "content": "I will."},
        {"role": "user", "content": f"{_NOTES} {QUESTION}"},
    ]
    options = {"temperature": 0, "max_tokens": _NEW_TOKENS, "ignore_eos": True, "logprobs": True}
    body = {"model": MODEL_NAME, "messages": messages, "chat_template_kwargs": {"thinking": False}, **options}
    reply = Endpoint(url).post("/v1/chat/completions", body)
    if not reply.ok:
        raise CannotTell(f"the lab did not answer the conversation: {reply.problem}")
    return list(reply.body["choices"][0]["logprobs"]["content"])


def effect_of_the_first_turn(url: str) -> float:
    """How far another code moves the logprobs of what decode writes.

    The first token is prefill's work, and decode goes on from it. So two codes are sought that give the same one.
    """
    earlier: dict[str, list[float]] = {}
    for code in _CODES:
        first, *decoded = _reply(url, code)
        logprobs = [float(token["logprob"]) for token in decoded]
        if other := earlier.get(first["token"]):
            return max(abs(mine - theirs) for mine, theirs in zip(logprobs, other, strict=True))
        earlier[first["token"]] = logprobs
    raise CannotTell("no two replies of the lab's model began alike")
