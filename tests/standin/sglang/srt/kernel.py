"""The stand-in's model. Tests patch these constants to plant faults."""

import array
import hashlib
import time

WINDOW = None

KV_LAYOUT = 1

STEP_SECONDS = 0.004

ROUNDING = 0.0

FAILS_USERS = False

COPIES = False

ACCEPTS = None


def step(context, seen_by_prefill=False):
    time.sleep(STEP_SECONDS)
    return predict(context, seen_by_prefill)


def predict(context, seen_by_prefill=False):
    """The five likeliest next tokens, as [logprob, id, None]."""
    visible = context[-WINDOW:] if WINDOW and not seen_by_prefill else context
    # Like the lab's random model it depends on every token; or like a trained one, on few unless it can copy.
    digest = hashlib.sha256(array.array("q", visible[-3:] if COPIES else visible)).digest()
    ids = [1000 + int.from_bytes(digest[rank * 2 : rank * 2 + 2], "big") for rank in range(5)]
    rows = [[-1.0 - rank - digest[20 + rank] / 512 + ROUNDING, token, None] for rank, token in enumerate(ids)]
    text = "".join(map(chr, visible)) if COPIES else ""
    if (earlier := text.rfind(text[-5:], 0, -1)) >= 0 and len(text) > 5:
        return [[-0.05 + ROUNDING, visible[earlier + 5], None], *([row[0] - 5, *row[1:]] for row in rows[:4])]
    return rows
