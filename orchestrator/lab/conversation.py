"""A conversation that shows whether the lab's model reads its first turn, though it writes only nonsense."""

from orchestrator.errors import CannotTell
from orchestrator.lab.serving import MODEL_NAME
from orchestrator.remote.web import Endpoint

QUESTION = "What is the code of my locker?"
CODES = ("4817 4817 4817", "2093 2093 2093")
_NOTES = " ".join(f"Shelf {number} holds plum jam." for number in range(14))
_NEW_TOKENS = 8


def _logprobs(url: str, code: str) -> list[float]:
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
    return [token["logprob"] for token in reply.body["choices"][0]["logprobs"]["content"]]


def effect_of_the_first_turn(url: str) -> float:
    """How far another code moves the reply's logprobs. The first token is left out: it is prefill's work."""
    one, other = (_logprobs(url, code)[1:] for code in CODES)
    return max(abs(mine - theirs) for mine, theirs in zip(one, other, strict=True))
