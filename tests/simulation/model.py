"""What a request through a group gives, for a client and for a gate alike."""

from orchestrator.remote.sglang.pair import Answer, FirstPiece
from tests.simulation import invariants

WINDOW = 64
_STEP_SECONDS = 0.01


def problem_in(group):
    """Why these workers, of which the last responds, give no answer. A mismatch of KV crashes that one."""
    *earlier, responder = group
    for worker in group:
        if not worker.serves:
            return f"{worker.worker.role}: {worker.worker.url}: Connection refused"
    if any(worker.process.launch.wire != responder.process.launch.wire for worker in earlier):
        invariants.on_mismatch(responder.world, group)
        responder.crash("the KV that it was sent has another page size or version")
        return f"{responder.worker.role}: Remote end closed connection without response"
    if "cannot-decode" in responder.process.launch.patches:
        return f"{responder.worker.role}: HTTP 500 planted"
    return None


def is_scrambled(group):
    return len({worker.process.launch.layout for worker in group}) > 1


def answer(group, request, jitter):
    if problem := problem_in(group):
        return Answer(0, None, 0, problem)
    patches = group[-1].process.launch.patches
    for worker in group:
        worker.process.responses["ok"] += 1
    if request.path == "/generate":
        new_tokens = request.body["sampling_params"]["max_new_tokens"]
        body = _generate(request.body, new_tokens, "forgetful" in patches, is_scrambled(group))
    else:
        new_tokens = request.body["max_tokens"]
        fact = "" if "drops-history" in patches else request.body["messages"][0]["content"]
        body = {"choices": [{"message": {"content": fact}}]}
    step = _STEP_SECONDS * (3 if "slow" in patches else 1) * jitter
    return Answer(200, body, new_tokens * step, None, first=FirstPiece(step, 1) if request.is_timed else None)


def _generate(body, new_tokens, is_forgetful, scrambled):
    """The first token is prefill's work, so only the later ones show what decode lost."""
    ids = tuple(body["input_ids"])
    in_decode = (ids[-WINDOW:] if is_forgetful else ids, scrambled)
    first, later = hash(ids) % 90_000, hash(in_decode) % 90_000
    tokens = [first, *range(later, later + 10 * (new_tokens - 1), 10)]
    rows = []
    if body.get("return_logprob"):
        rows = [[[-1.0 - rank, token + rank, None] for rank in range(5)] for token in tokens]
    return {"output_ids": tokens, "meta_info": {"output_top_logprobs": rows}}
