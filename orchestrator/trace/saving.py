"""A traced request as a file that `encode`, the audit's cases, `bisect` and a server all take."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from orchestrator.encoding.chat import PROMPT_FIELDS
from orchestrator.errors import BadInput, CannotTell
from orchestrator.trace.traced import Traced
from orchestrator.userfiles import write_atomic

# The rest is the server's defaults and the router's routing, which would send a replay to the wrong pair.
_REPLAYED = ("model", "temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "stop", "seed")


def as_request(traced: Traced) -> dict[str, Any]:
    whole = traced.whole_copies
    if not whole:
        why = "the log level cut its messages" if traced.served.cut_fields else traced.judgement.reason
        raise CannotTell(f"cannot save request {traced.rid or 'without a rid'}: {why}", "log it whole: --capture 10m")
    logged, judgement = whole[0].served.request or {}, whole[0].judgement
    request = {key: logged[key] for key in (*PROMPT_FIELDS, *_REPLAYED) if logged.get(key) is not None}
    if not request.get("tools"):
        request.pop("tool_choice", None)
    # What the server's defaults decided is spelled out, so that another server builds the same prompt.
    asked, reading = judgement.chat, judgement.reading
    if asked and reading and reading.thinking:
        if asked.thinking is None:
            request["chat_template_kwargs"] = {**request.get("chat_template_kwargs", {}), "thinking": True}
        if asked.effort is None and reading.effort != "low":
            request["reasoning_effort"] = reading.effort
    return request


def refuse_overwriting(path: Path, logs: Iterable[Path]) -> None:
    if path.exists() and any(log.exists() and path.samefile(log) for log in logs):
        raise BadInput(f"--save would write over the log {path}")


def save(traced: Traced, path: Path) -> Path:
    """Into a folder, under its rid."""
    if path.is_dir():
        path /= re.sub(r"[^A-Za-z0-9-]", "_", traced.rid or "request")[:100] + ".json"
    text = json.dumps(as_request(traced), indent=2, ensure_ascii=False) + "\n"
    if path.exists() and not path.is_file():
        raise BadInput(f"--save: {path} is not a plain file")
    try:
        write_atomic(path, text.encode(errors="backslashreplace"), 0o600)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from error
    return path
