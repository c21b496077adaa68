"""Reading a streamed reply of /generate as a client would, with a clock."""

from __future__ import annotations

import json
import time
from http.client import HTTPResponse
from typing import Any

FIRST = "dsv4ops_first"
"""In the joined reply: when its first piece came, and how many tokens that had."""


def joined(response: HTTPResponse) -> bytes:
    """The stream as one reply. A piece has all tokens so far; or, with --incremental-streaming-output, its own."""
    if response.status != 200:
        return response.read()
    whole: dict[str, Any] = {"output_ids": [], "meta_info": {}}
    for line in response:
        if not line.startswith(b"data: {"):
            continue
        piece = json.loads(line[6:])
        if "error" in piece:
            response.status = 500  # the header was sent before it failed
            return line[6:]
        ids, meta = piece.get("output_ids") or [], piece.get("meta_info") or {}
        whole["output_ids"] = ids if len(ids) == meta.get("completion_tokens") else whole["output_ids"] + ids
        whole["meta_info"] = meta
        if ids:
            whole.setdefault(FIRST, [time.monotonic(), len(ids)])
    return json.dumps(whole).encode()
