"""The garbage that a client would see in a chat reply, though it came with HTTP 200."""

import json
import re
from collections.abc import Mapping
from typing import Any

from orchestrator.remote.sglang.pair import Request

LOOP, REPLACEMENT, MARKUP, BAD_CALL = "loops", "U+FFFD", "leaked markup", "invalid tool calls"
SYMPTOMS = (LOOP, REPLACEMENT, MARKUP, BAD_CALL)
MARKS = ("DSML", "</think>", "<think>")
TOOL = {
    "type": "function",
    "function": {
        "name": "open_locker",
        "description": "Open a locker with its code.",
        "parameters": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
    },
}
_REPEATED = re.compile(r"(.{1,24}?)\1{7,}", re.DOTALL)


def chat(model: str, code: int, with_tool: bool) -> Request:
    """One whose right reply is short and plain."""
    task = "Open my locker." if with_tool else "What is the code of my locker? Answer in one short sentence."
    body = {
        "model": model,
        "messages": [{"role": "user", "content": f"The code of my locker is PLUM-{code}. {task}"}],
        "temperature": 0,
        "max_tokens": 64 if with_tool else 24,
        "chat_template_kwargs": {"thinking": False},
    }
    return Request("/v1/chat/completions", {**body, "tools": [TOOL]} if with_tool else body)


def symptoms_in(body: Mapping[str, Any]) -> set[str]:
    choice = body["choices"][0]
    content, calls = choice["message"].get("content") or "", choice["message"].get("tool_calls") or []
    text = content + json.dumps(calls, ensure_ascii=False)
    was_cut = choice.get("finish_reason") == "length"
    signs = {
        LOOP: any(match.group(1).strip() for match in _REPEATED.finditer(content)),
        # A reply that was cut may end in half a character, or in half a call.
        REPLACEMENT: "\ufffd" in (content.rstrip("\ufffd") if was_cut else text),
        MARKUP: not was_cut and any(mark in content for mark in MARKS),
        BAD_CALL: not was_cut and not all(map(_is_valid, calls)),
    }
    return {name for name, is_shown in signs.items() if is_shown}


def _is_valid(call: Mapping[str, Any]) -> bool:
    function = call.get("function") or {}
    try:
        arguments = json.loads(function.get("arguments") or "")
    except ValueError:
        return False
    return function.get("name") == "open_locker" and isinstance(arguments, dict) and "code" in arguments
