"""The stand-in's model. Tests patch these constants to plant faults."""

import hashlib
import time

WINDOW = None

KV_LAYOUT = 1

STEP_SECONDS = 0.004

ROUNDING = 0.0

FAILS_USERS = False


def step(context, seen_by_prefill=False):
    """The five likeliest next tokens, as [logprob, id, None]."""
    time.sleep(STEP_SECONDS)
    visible = context[-WINDOW:] if WINDOW and not seen_by_prefill else context
    digest = hashlib.sha256(repr(visible).encode()).digest()
    ids = [1000 + int.from_bytes(digest[rank * 2 : rank * 2 + 2], "big") for rank in range(5)]
    return [[-1.0 - rank - digest[20 + rank] / 512 + ROUNDING, token, None] for rank, token in enumerate(ids)]
