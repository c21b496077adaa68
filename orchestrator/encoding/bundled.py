"""The ground truth: how to call the encoder in the checkpoint's folder, and when its answer is sound."""

import hashlib
import json
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from orchestrator.encoding import recipe
from orchestrator.encoding.chat import V41, Chat, Message, parse

_CONTROL_SPELLING = re.compile(r"</?think>|</?dsml:|<\|EOT\|>|<｜|｜DSML｜")
_CALL = {"id": "a", "function": {"name": "look", "arguments": '{"at":"sky","times":2}'}}
WITNESS = parse(
    {
        "reasoning_effort": "low",
        "tools": [{"function": {"name": "look", "description": "Look.", "parameters": {"type": "object"}}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Rain?"},
            {"role": "assistant", "reasoning_content": "Look first.", "content": "Wait.", "tool_calls": [_CALL]},
            {"role": "tool", "tool_call_id": "a", "content": "clouds"},
        ],
    }
)
"""A conversation with each kind of markup."""


def call(chat: Chat) -> str:
    """The arguments of its `encode_messages`, as JSON text so that no transport can reorder a schema's keys."""
    messages = [_message(message) for message in chat.messages]
    if messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": ""})
    if chat.tools:
        messages[0]["tools"] = [{"type": "function", "function": function} for function in chat.tools]
    if chat.schema is not None:
        messages[0]["response_format"] = chat.schema
    if chat.task:
        messages[-1]["task"] = chat.task
    if chat.continued:
        messages[-1]["wo_eos"] = True
    return json.dumps(
        {
            "messages": messages,
            "thinking_mode": "thinking" if chat.thinking else "chat",
            # The preview encoder does not know the word. For V4.1's, the host puts it back.
            "reasoning_effort": chat.effort if chat.thinking and chat.effort != "low" else None,
        }
    )


def key(arguments: str) -> str:
    return hashlib.sha256(arguments.encode()).hexdigest()[:16]


def is_known_to_recipe(checkpoint: Mapping[str, Any]) -> bool:
    """False for a V4.1 checkpoint whose encoder writes other markup than recipe's, as later ones do."""
    own = (checkpoint.get("prompts") or {}).get(key(call(WITNESS)))
    return checkpoint.get("revision") != V41 or own in (None, recipe.text(WITNESS, V41))


def is_sound(chat: Chat) -> bool:
    """False for the shapes on which it glues turns together, drops a header or lets text become control tokens."""
    roles = [message.role for message in chat.messages]
    last = chat.messages[-1]
    if "system" in roles[1:] or chat.json_mode:
        return False
    if any(role == "assistant" and before not in ("user", "tool") for before, role in pairwise(["", *roles])):
        return False
    if last.role not in ("user", "tool") and not (chat.continued and last.content):
        return False
    return not _CONTROL_SPELLING.search(json.dumps(json.loads(call(chat)), ensure_ascii=False))


def _message(message: Message) -> dict[str, Any]:
    entry = message.model_dump(exclude_defaults=True, exclude={"prefix", "tool_calls"}) | {"content": message.content}
    if message.tool_calls:
        entry["tool_calls"] = [{"type": "function", **made.model_dump()} for made in message.tool_calls]
    return entry
