"""A request of the Messages or the Responses API, as the chat request that has the same prompt."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ValidationError, model_validator

from orchestrator.encoding.chat import PROMPT_FIELDS, ClientModel, describe, require_shallow
from orchestrator.errors import BadInput

_MESSAGES_BLOCKS = ("thinking", "redacted_thinking", "tool_use", "tool_result")
_CHAT_KEYS = {"reasoning", "reasoning_content", "tool_calls", "prefix"}
_BILLING_BLOCK = "x-anthropic-billing-header:"
_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


Api = Literal["chat", "messages", "responses"]


def api_of(request: Mapping[str, Any]) -> Api:
    if "input" in request and "messages" not in request:
        return "responses"
    return "messages" if _is_of_messages(request) else "chat"


def prompt_fields(api: Api) -> tuple[str, ...]:
    """The fields of its requests that decide the prompt."""
    if api == "chat":
        return PROMPT_FIELDS
    return tuple((_MessagesRequest if api == "messages" else _ResponsesRequest).model_fields)


def as_chat(request: Mapping[str, Any], api: Api | None = None) -> dict[str, Any]:
    """A chat request comes back as it is."""
    require_shallow(request)
    api = api or api_of(request)
    try:
        if api == "responses":
            return _from_responses(_ResponsesRequest.model_validate(dict(request)))
        if api == "messages":
            return _from_messages(_MessagesRequest.model_validate(dict(request)))
    except ValidationError as error:
        raise BadInput(describe(error)) from error
    return dict(request)


def _mappings(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _lowered(role: Any) -> str:
    return str(role).lower()


def _is_of_messages(request: Mapping[str, Any]) -> bool:
    """With nothing but plain turns, the two APIs have the same prompt."""
    messages, tools = _mappings(request.get("messages")), _mappings(request.get("tools"))
    is_chat = (
        request.get("chat_template_kwargs")
        or any("function" in tool for tool in tools)
        or any(_lowered(each.get("role")) not in ("user", "assistant") for each in messages)
        or any(each.keys() & _CHAT_KEYS for each in messages)
    )
    blocks = (block for message in messages for block in _mappings(message.get("content")))
    return not is_chat and bool(
        request.get("system")
        or request.get("output_config")
        or any("input_schema" in tool for tool in tools)
        or any(block.get("type") in _MESSAGES_BLOCKS for block in blocks)
    )


def _as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class _Block(ClientModel):
    type: str
    text: str | None = None
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = {}
    tool_use_id: str = ""
    content: "_Blocks" = []

    @model_validator(mode="after")
    def _has_its_text(self) -> Self:
        if self.type.endswith("text") and self.text is None:
            raise ValueError('a text part needs "text"')
        return self

    @property
    def shown(self) -> str:
        return f"[Unsupported {self.type.removeprefix('input_').capitalize()}]" if self.text is None else self.text


_Blocks = Annotated[list[_Block], BeforeValidator(_as_blocks)]


class _Function(ClientModel):
    type: str = "function"
    name: str = ""
    description: str | None = None
    parameters: dict[str, Any] | None = None
    input_schema: dict[str, Any] | None = None
    strict: bool | None = None


def _text(blocks: list[_Block], separator: str = "\n\n") -> str:
    return separator.join(block.shown for block in blocks)


def _opening(system: str) -> list[dict[str, Any]]:
    return [{"role": "system", "content": system}] if system else []


def _call(identifier: str, name: str, arguments: Any) -> dict[str, Any]:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def _tool(tool: _Function) -> dict[str, Any]:
    function = tool.model_dump(include={"name", "description", "strict"}, exclude_none=True)
    schema = tool.input_schema or tool.parameters
    return {"type": "function", "function": function | ({"parameters": schema} if schema else {})}


def _named(name: Any) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name}}


def _without_empty(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


class _Turn(ClientModel):
    role: Annotated[Literal["user", "assistant"], BeforeValidator(_lowered)]
    content: _Blocks


class _MessagesRequest(ClientModel):
    messages: list[_Turn]
    system: _Blocks = []
    tools: list[_Function] = []
    tool_choice: dict[str, Any] = {}
    thinking: dict[str, Any] = {}
    output_config: dict[str, Any] = {}


def _from_messages(request: _MessagesRequest) -> dict[str, Any]:
    system = _text([block for block in request.system if not (block.text or "").startswith(_BILLING_BLOCK)])
    turns = [message for turn in request.messages for message in _messages_of(turn)]
    choice = _TOOL_CHOICES.get(str(request.tool_choice.get("type", "auto"))) or _named(request.tool_choice.get("name"))
    return _without_empty(
        messages=[*_opening(system), *turns],
        tools=[_tool(tool) for tool in request.tools],
        tool_choice=request.tools and choice,
        thinking=request.thinking,
        reasoning_effort=request.output_config.get("effort"),
    )


def _messages_of(turn: _Turn) -> Iterator[dict[str, Any]]:
    if turn.role == "assistant":
        yield {
            "role": "assistant",
            "content": _text([block for block in turn.content if block.type not in _MESSAGES_BLOCKS]),
            **_without_empty(
                reasoning_content="\n\n".join(block.thinking for block in turn.content if block.thinking),
                tool_calls=[_call(each.id, each.name, each.input) for each in turn.content if each.type == "tool_use"],
            ),
        }
        return
    for is_result, blocks in groupby(turn.content, lambda block: block.type == "tool_result"):
        if is_result:
            for block in blocks:
                yield {"role": "tool", "tool_call_id": block.tool_use_id, "content": _text(block.content)}
        else:
            yield {"role": "user", "content": _text(list(blocks))}


class _Item(ClientModel):
    type: Literal["message", "reasoning", "function_call", "function_call_output"] = "message"
    role: Annotated[Literal["system", "developer", "user", "assistant"], BeforeValidator(_lowered)] = "assistant"
    content: _Blocks = []
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    output: _Blocks = []


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class _ResponsesRequest(ClientModel):
    input: Annotated[list[_Item], BeforeValidator(_as_items)]
    instructions: str = ""
    previous_response_id: str = ""
    tools: list[_Function] = []
    tool_choice: str | dict[str, Any] = "auto"
    reasoning: dict[str, Any] = {}
    text: dict[str, Any] = {}


def _from_responses(request: _ResponsesRequest) -> dict[str, Any]:
    if request.previous_response_id:
        raise BadInput("previous_response_id: only the server has the earlier turns", 'put them in "input" instead')
    messages = _opening(request.instructions)
    for item in request.input:
        _add(messages, item)
    choice = request.tool_choice if isinstance(request.tool_choice, str) else _named(request.tool_choice.get("name"))
    tools, form = [_tool(tool) for tool in request.tools if tool.type == "function"], request.text.get("format")
    is_schema = isinstance(form, dict) and form.get("type") == "json_schema"
    return _without_empty(
        messages=messages,
        tools=tools,
        tool_choice=tools and choice,
        reasoning_effort=request.reasoning.get("effort"),
        response_format={"type": "json_schema", "json_schema": form} if is_schema else form,
    )


def _add(messages: list[dict[str, Any]], item: _Item) -> None:
    """An assistant's items in a row make one turn."""
    if item.type == "function_call_output":
        messages.append({"role": "tool", "tool_call_id": item.call_id, "content": _text(item.output)})
        return
    if item.role != "assistant":
        messages.append({"role": "system" if item.role == "system" else "user", "content": _text(item.content)})
        return
    if not messages or messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": ""})
    turn, key = messages[-1], "reasoning_content" if item.type == "reasoning" else "content"
    if item.type == "function_call":
        turn.setdefault("tool_calls", []).append(_call(item.call_id, item.name, item.arguments))
    else:
        separator = "\n" if item.type == "reasoning" else "\n\n"
        turn[key] = separator.join(filter(None, [turn.get(key), _text(item.content, separator)]))
