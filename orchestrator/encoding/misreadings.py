"""The known ways in which a server gets a prompt wrong. Each predicts the wrong prompt from the request."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

from orchestrator.encoding.apis import Api
from orchestrator.encoding.chat import Chat
from orchestrator.encoding.controls import ASSISTANT, END_THINK, THINK, USER
from orchestrator.encoding.rules import RULES
from orchestrator.encoding.vocabulary import PromptPiece

Pieces = list[PromptPiece]
ChatRequest = Mapping[str, Any]

EFFORT_TEXT = re.compile(r"\AReasoning Effort: .*?\n\n", re.DOTALL)
_JSON_LINE = re.compile(r"^\{.*\}$", re.MULTILINE)
_USER, _ASSISTANT, _THINK, _END_THINK = (
    PromptPiece(text, control=True) for text in (USER, ASSISTANT, THINK, END_THINK)
)


@dataclass(frozen=True)
class Misreading:
    rule: str
    fixed_by: tuple[str, ...]
    reread: Callable[[ChatRequest], ChatRequest] | None = None
    """The request as such a server takes it."""
    rewrite: Callable[[Pieces, Pieces], Pieces] | None = None
    """The expected prompt, with the part that this fault is in as the actual prompt has it."""
    swaps_revision: bool = False


def misreadings(request: ChatRequest, chat: Chat, api: Api) -> list[Misreading]:
    """Those that could show in this request. Where two explain the same difference, the earlier is believed."""

    def stock(rule: str, **how: Any) -> Misreading:
        return Misreading(rule, RULES[rule].fixed_by, **how)

    rereads = [stock(rule, reread=reread) for rule, reread in _REREADS[api] if reread(request) != request]
    roles = [message.role for message in chat.messages]
    moves = {
        "developer-role": any(_role(message) == "developer" for message in request["messages"]),
        "message-placement": "system" in roles[1:]
        or "latest_reminder" in roles
        or any(role == "assistant" and before not in ("user", "tool") for before, role in pairwise(["", *roles]))
        or roles[-1] == "system",
    }
    return [
        stock("effort-text", swaps_revision=True),
        *rereads,
        stock("tool-schemas", rewrite=_with_its_schemas),
        stock("control-tokens", rewrite=_with_spellings_as_tokens),
        Misreading("reasoning-with-tools", (), rewrite=partial(_with_its_reasoning, where_due=True)),
        Misreading("reasoning-without-tools", (), rewrite=partial(_with_its_reasoning, where_due=False)),
        Misreading("effort-text", (), rewrite=_with_its_effort),
        *(stock(rule, rewrite=_rearranged) for rule, applies in moves.items() if applies and api == "chat"),
    ]


# Requests, as stock SGLang takes them


def _role(message: Mapping[str, Any]) -> str:
    return str(message["role"]).lower()


def _without(mapping: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """A null stays, so that a request which has only that comes back equal."""
    return {key: value for key, value in mapping.items() if key not in keys or value is None}


def _each_message(change: Callable[[dict[str, Any]], dict[str, Any]]) -> Callable[[ChatRequest], ChatRequest]:
    return lambda request: {**request, "messages": [change(message) for message in request["messages"]]}


def _offering_every_tool(request: ChatRequest) -> ChatRequest:
    return {**request, "tool_choice": "auto"} if request.get("tools") and request.get("tool_choice") else request


def _deaf_to_switches(request: ChatRequest) -> ChatRequest:
    arguments = request.get("chat_template_kwargs") or {}
    return _without(request, "thinking", "reasoning", *(() if "thinking" in arguments else ("reasoning_effort",)))


def _parts_joined_by_a_space(message: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(parts := message.get("content"), list):
        return message
    return {**message, "content": " ".join(part["text"] for part in parts if part["type"] == "text")}


def _calls_by_id(message: dict[str, Any]) -> dict[str, Any]:
    calls = message.get("tool_calls")
    return {**message, "tool_calls": sorted(calls, key=lambda call: call.get("id") or "")} if calls else message


def _objects_wrapped(message: dict[str, Any]) -> dict[str, Any]:
    def wrapped(call: dict[str, Any]) -> dict[str, Any]:
        arguments = call["function"].get("arguments")
        if not isinstance(arguments, dict):
            return call
        return {**call, "function": {**call["function"], "arguments": {"arguments": arguments}}}

    return (
        {**message, "tool_calls": list(map(wrapped, message["tool_calls"]))} if message.get("tool_calls") else message
    )


def _deaf_to_prefix(request: ChatRequest) -> ChatRequest:
    *earlier, last = request["messages"]
    return {**request, "messages": [*earlier, _without(last, "prefix")]} if last.get("prefix") else request


def _answer_continued_as_reasoning(request: ChatRequest) -> ChatRequest:
    *earlier, last = request["messages"]
    if not (
        request.get("continue_final_message") and _role(last) == "assistant" and isinstance(last.get("content"), str)
    ):
        return request
    return {**request, "messages": [*earlier, {**last, "content": "", "reasoning_content": last["content"]}]}


def _developer_deleted(request: ChatRequest) -> ChatRequest:
    kept = [message for message in request["messages"] if _role(message) != "developer"]
    return {**request, "messages": kept} if kept else request


def _without_thinking(request: ChatRequest) -> ChatRequest:
    forgetful = _each_message(lambda message: _without(message, "reasoning_content"))
    return forgetful(_without(request, "thinking", "reasoning_effort"))


_REREADS: dict[Api, list[tuple[str, Callable[[ChatRequest], ChatRequest]]]] = {
    "chat": [
        ("reasoning-alias", _each_message(lambda message: _without(message, "reasoning"))),
        ("tool-choice", _offering_every_tool),
        ("thinking-switches", _deaf_to_switches),
        ("content-parts", _each_message(_parts_joined_by_a_space)),
        ("call-order", _each_message(_calls_by_id)),
        ("call-arguments", _each_message(_objects_wrapped)),
        ("continuation", _deaf_to_prefix),
        ("continuation", _answer_continued_as_reasoning),
        ("response-format", lambda request: _without(request, "response_format")),
        ("developer-role", _developer_deleted),
    ],
    "messages": [("messages-thinking", _without_thinking)],
    "responses": [("responses-history", _without_thinking)],
}


# Parts of a prompt


def _preamble_length(pieces: Sequence[PromptPiece]) -> int:
    return next((index for index, piece in enumerate(pieces) if piece in (_USER, _ASSISTANT)), len(pieces))


def _tool_name(line: str) -> str | None:
    try:
        schema = json.loads(line)
    except ValueError:
        return None
    return str(schema["name"]) if "name" in schema and "parameters" in schema else None


def _with_its_schemas(expected: Pieces, actual: Pieces) -> Pieces:
    preamble = "".join(piece.text for piece in actual[: _preamble_length(actual)])
    written = {name: line for line in _JSON_LINE.findall(preamble) if (name := _tool_name(line))}

    def rewritten(piece: PromptPiece) -> PromptPiece:
        text = _JSON_LINE.sub(lambda line: written.get(_tool_name(line.group()) or "", line.group()), piece.text)
        return PromptPiece(text, piece.control)

    end = _preamble_length(expected)
    return [*map(rewritten, expected[:end]), *expected[end:]]


def _with_spellings_as_tokens(expected: Pieces, actual: Pieces) -> Pieces:
    if not (controls := {piece.text for piece in actual if piece.control}):
        return expected
    spelling = re.compile(f"({'|'.join(map(re.escape, controls))})")
    parts = (enumerate(spelling.split(piece.text)) for piece in expected)
    return [PromptPiece(text, bool(index % 2)) for each in parts for index, text in each if text]


def _old_reasoning(pieces: Pieces) -> list[slice]:
    """Where each finished turn of the assistant has its reasoning, with the tags."""
    starts = [index + 1 for index, piece in enumerate(pieces) if piece == _ASSISTANT]
    return [
        slice(start, pieces.index(_END_THINK, start, end) + 1 if _END_THINK in pieces[start:end] else start)
        for start, end in pairwise(starts)
    ]


def _with_its_reasoning(expected: Pieces, actual: Pieces, where_due: bool) -> Pieces:
    ours, theirs, rewritten = _old_reasoning(expected), _old_reasoning(actual), list(expected)
    if len(ours) == len(theirs):
        for our, their in reversed(list(zip(ours, theirs, strict=True))):
            if (_THINK in expected[our]) == where_due:
                rewritten[our] = actual[their]
    return rewritten


def _with_its_effort(expected: Pieces, actual: Pieces) -> Pieces:
    def split(pieces: Pieces) -> tuple[int, str, str]:
        """Where its opening text stands, the effort paragraph in that, and the rest."""
        at = next((at for at, piece in enumerate(pieces) if not piece.control or piece in (_USER, _ASSISTANT)), 0)
        text = "".join(piece.text for piece in pieces[at : at + 1] if not piece.control)
        rest = EFFORT_TEXT.sub("", text)
        return at, text.removesuffix(rest), rest

    (at, ours, rest), theirs = split(expected), split(actual)[1]
    opening = [PromptPiece(theirs + rest)] if theirs + rest else []
    return [*expected[:at], *opening, *expected[at + bool(ours + rest) :]]


def _rearranged(expected: Pieces, actual: Pieces) -> Pieces:
    """Text may move and headers may go, but no character may be lost or added."""

    def characters(pieces: Pieces) -> Counter[str]:
        return Counter("".join(word for piece in pieces if not piece.control for word in piece.text.split()))

    return actual if characters(expected) == characters(actual) else expected
