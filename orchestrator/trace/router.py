"""What sglang-router or smg may have dropped from a request. Only the worker logs it, so no log says that it did."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.encoding.chat import Chat

_DROPPED_BY_SMG = ("prefix",)


def possibly_dropped(request: Mapping[str, Any], chat: Chat, thinks: bool) -> Iterator[tuple[str, str]]:
    """Each field whose loss would leave the request as the worker received it, and a note on it."""
    answers = [message for message in chat.messages if message.role == "assistant"]
    if thinks and chat.tools and answers and not any(message.reasoning_content for message in answers):
        yield _note("no earlier reasoning, which this prompt should hold", "reasoning", "reasoning_content")
    if chat.thinking is None and not request.get("thinking"):
        yield _note("no choice of mode", "thinking", "chat_template_kwargs.thinking")
    if chat.messages[-1].role == "assistant" and not chat.continued:
        yield _note("a final assistant message that is not to be continued", "prefix", "continue_final_message")


def _note(received: str, field: str, instead: str) -> tuple[str, str]:
    smg = "as smg does" if field in _DROPPED_BY_SMG else "which smg does not"
    return field, (
        f'the worker received {received}. sglang-router drops the key "{field}" on the way, {smg}: '
        f'if the client sends that, have it send "{instead}"'
    )
