"""Which rules a request puts to the test, for a difference whose shape does not tell."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from orchestrator.encoding.chat import Chat


def suspects(request: Mapping[str, Any], chat: Chat) -> list[str]:
    """Names in RULES, the most specific first. `chat` is `request`, parsed."""
    sent, roles = request["messages"], [message.role for message in chat.messages]
    calls = [call for message in sent for call in message.get("tool_calls") or ()]
    tested = {
        "developer-role": any(message["role"].lower() == "developer" for message in sent),
        "reasoning-alias": any(message.get("reasoning") for message in sent),
        "tool-choice": len(chat.tools) != len(request.get("tools") or ()),
        "message-placement": "system" in roles[1:]
        or any(role == "assistant" and before not in ("user", "tool") for before, role in pairwise(["", *roles])),
        "continuation": chat.continued,
        "content-parts": any(isinstance(each.get("content"), list) and len(each["content"]) > 1 for each in sent),
        "call-arguments": any(not _is_object_text(call["function"].get("arguments")) for call in calls),
        "call-order": any(len(message.tool_calls) > 1 for message in chat.messages),
        "response-format": chat.schema is not None or chat.json_mode,
        "thinking-switches": any(request.get(key) for key in ("thinking", "reasoning", "reasoning_effort")),
        "tool-schemas": bool(chat.tools),
    }
    return [rule for rule, applies in tested.items() if applies]


def _is_object_text(arguments: object) -> bool:
    return isinstance(arguments, str) and arguments.lstrip().startswith("{")
