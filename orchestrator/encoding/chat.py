"""A chat request in any client's dialect, reduced to what decides its prompt."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from orchestrator.encoding.controls import TASKS
from orchestrator.errors import BadInput

V4_REVISIONS = ("preview", "0731")
"""They differ only in their effort text, and only their encoders tell them apart."""
V41 = "v4.1"
REVISIONS = (*V4_REVISIONS, V41)
EFFORTS = ("low", "high", "max")
_LEVELS = {
    **dict.fromkeys(("none", "minimal", "low"), "low"),
    **dict.fromkeys(("medium", "high", "xhigh"), "high"),
    **dict.fromkeys(("max", "ultra"), "max"),
}


class NoReference(BadInput):
    """The request is well formed, but the reference encoder has no prompt for it."""


class ClientModel(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, value: Any) -> Any:
        # A logged request spells out every field that the client left unset.
        return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def _flatten(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    texts = []
    for part in content:
        if not isinstance(part, dict) or not isinstance(part.get("type"), str):
            raise ValueError('each content part needs a "type"')
        if part["type"] != "text":
            texts.append(f"[Unsupported {part['type'].removesuffix('_url').capitalize()}]")
        elif isinstance(part.get("text"), str):
            texts.append(part["text"])
        else:
            raise ValueError('a text part needs "text"')
    return "\n\n".join(texts)


def _role(role: Any) -> Any:
    role = role.lower() if isinstance(role, str) else role
    return "system" if role == "developer" else role


def _serialised(arguments: Any) -> Any:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


class Invocation(ClientModel):
    name: str
    arguments: Annotated[str, BeforeValidator(_serialised)] = ""


class ToolCall(ClientModel):
    id: str = ""
    function: Invocation


class Message(ClientModel):
    role: Annotated[Literal["system", "user", "assistant", "tool", "latest_reminder"], BeforeValidator(_role)]
    content: Annotated[str, BeforeValidator(_flatten)] = ""
    reasoning_content: str = ""
    tool_calls: list[ToolCall] = []
    tool_call_id: str = ""
    prefix: bool = False

    @model_validator(mode="before")
    @classmethod
    def _reasoning_alias(cls, value: Any) -> Any:
        if isinstance(value, dict) and isinstance(value.get("reasoning"), str) and not value.get("reasoning_content"):
            return {**value, "reasoning_content": value["reasoning"]}
        return value


class _Tool(ClientModel):
    function: dict[str, Any]


class _Choice(ClientModel):
    function: Invocation


class _Request(ClientModel):
    messages: Annotated[list[Message], Field(min_length=1)]
    tools: list[_Tool] = []
    tool_choice: Literal["auto", "none", "required"] | _Choice = "auto"
    response_format: dict[str, Any] = {}
    chat_template_kwargs: dict[str, Any] = {}
    thinking: dict[str, Any] = {}
    reasoning: dict[str, Any] = {}
    reasoning_effort: str = ""
    continue_final_message: bool = False
    task: str = ""


PROMPT_FIELDS = tuple(_Request.model_fields)
DEEPEST = 128
"""The reference encoder takes no more."""
TOO_DEEP = f"its objects and lists are nested more than {DEEPEST} deep, which is the limit"


@dataclass(frozen=True)
class Chat:
    messages: tuple[Message, ...]
    tools: tuple[dict[str, Any], ...]
    """The functions that tool_choice leaves on offer, as the client wrote them."""
    forced_call: bool
    thinking: bool | None
    """None where the request leaves it to the server; the same for `effort`."""
    effort: str | None
    schema: dict[str, Any] | None
    json_mode: bool
    continued: bool
    task: str | None


def require_shallow(request: Mapping[str, Any]) -> None:
    level: list[Any] = [request]
    for _ in range(DEEPEST):
        inner = (item for each in level for item in (each.values() if isinstance(each, Mapping) else each))
        level = list({id(item): item for item in inner if isinstance(item, dict | list)}.values())
    if level:
        raise BadInput(TOO_DEEP)


def parse(request: Mapping[str, Any]) -> Chat:
    require_shallow(request)
    try:
        wire = _Request.model_validate(dict(request))
    except ValidationError as error:
        raise BadInput(describe(error)) from error
    if wire.task and wire.task not in TASKS:
        raise BadInput(f"task: must be one of {', '.join(TASKS)}")
    effort = _effort(wire)
    tools, last = _offered(wire), wire.messages[-1]
    return Chat(
        messages=tuple(wire.messages),
        tools=tools,
        forced_call=bool(tools) and wire.tool_choice != "auto",
        thinking=_thinking(wire, effort),
        effort=_LEVELS[effort] if effort else None,
        schema=_schema(wire.response_format),
        json_mode=wire.response_format.get("type") == "json_object",
        continued=last.role == "assistant" and (last.prefix or wire.continue_final_message),
        task=wire.task or None,
    )


def describe(error: ValidationError) -> str:
    """The first problem and where it is. Never the value, which may be a user's prompt."""
    first = error.errors()[0]
    steps = [step for step in first["loc"] if isinstance(step, int) or "[" not in step]
    where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    problem = {"missing": "is missing", "extra_forbidden": "is not a known key", "model_type": "must be a mapping"}.get(
        first["type"], first["msg"].removeprefix("Value error, ")
    )
    return f"{where}: {problem}" if where else problem


def _effort(wire: _Request) -> str | None:
    effort = (
        wire.chat_template_kwargs.get("reasoning_effort")
        or wire.thinking.get("effort")
        or wire.reasoning.get("effort")
        or wire.reasoning_effort
    )
    if effort and not (isinstance(effort, str) and effort in _LEVELS):
        raise BadInput(f"reasoning_effort: must be one of {', '.join(_LEVELS)}")
    return effort or None


def _thinking(wire: _Request, effort: str | None) -> bool | None:
    if "thinking" in wire.chat_template_kwargs:
        switch = wire.chat_template_kwargs["thinking"]
        if isinstance(switch, str):
            raise BadInput("chat_template_kwargs.thinking: must be true or false, not a string")
        return bool(switch)
    if "type" in wire.thinking:
        return bool(wire.thinking["type"] != "disabled")
    if effort:
        return effort != "none"
    return True if wire.reasoning.get("enabled") else None


def _offered(wire: _Request) -> tuple[dict[str, Any], ...]:
    functions = [{key: value for key, value in tool.function.items() if value is not None} for tool in wire.tools]
    for index, function in enumerate(functions):
        if not isinstance(function.get("name"), str):
            raise BadInput(f"tools[{index}].function.name: is missing")
    if isinstance(wire.tool_choice, _Choice):
        functions = [function for function in functions if function["name"] == wire.tool_choice.function.name]
        if not functions:
            raise BadInput("tool_choice: names a function that is not in tools")
    return () if wire.tool_choice == "none" else tuple(functions)


def _schema(response_format: dict[str, Any]) -> dict[str, Any] | None:
    if response_format.get("type") != "json_schema":
        return None
    holder = response_format.get("json_schema") or response_format
    # SGLang logs the field under its internal name.
    schema = holder.get("schema", holder.get("schema_")) if isinstance(holder, dict) else None
    if not isinstance(schema, dict):
        raise BadInput("response_format.json_schema.schema: is missing")
    return schema
