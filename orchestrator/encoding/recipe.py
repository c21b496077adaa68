"""The reference that needs no checkpoint: DeepSeek's deepseek-recipe, behind an adapter."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import deepseek_recipe as dr

from orchestrator.encoding.apis import as_chat
from orchestrator.encoding.chat import REVISIONS, V41, Chat, NoReference, parse
from orchestrator.encoding.controls import ASSISTANT, END_THINK, TASKS, THINK
from orchestrator.encoding.vocabulary import Vocabulary
from orchestrator.errors import BadInput

# Recipe knows no V4-Flash name, and the served name never reaches the prompt.
_MODEL = "served"
# Recipe has the 0731 paragraphs; the preview checkpoint's are each one level higher.
_PREVIEW_LEVEL = {"low": "low", "high": "low", "max": "high"}


def render(request: Mapping[str, Any], revision: str = "preview") -> str:
    """The prompt for a request. With no mode or effort it is non-think, and thinks at the lowest effort."""
    return text(parse(as_chat(request)), revision)


def text(chat: Chat, revision: str) -> str:
    prompt = _encoding(revision == V41).render_conversation(_converted(chat, revision).conversation).prompt
    dropped, added = _task_ending(chat)
    return prompt.removesuffix(dropped) + added


def encode(chat: Chat, revision: str, vocabulary: Vocabulary) -> list[int]:
    ids = _tokenizing(revision == V41, vocabulary).encode(_converted(chat, revision).conversation)
    dropped, added = _task_ending(chat)
    return ids[: len(ids) - len(vocabulary.encode(dropped))] + vocabulary.encode(added)


def read_reply(chat: Chat, revision: str, generated: str) -> list[str]:
    """The chunks, as JSON, that recipe's parser makes of the model's whole output."""
    converted = _converted(chat, revision)
    parser = dr.StreamProcessor(dr.ChatCompletionRequest.chunk_generator(converted, "", ""), converted.parsing_options)
    output = dr.InferenceChunk
    pieces = (output.ready(), output.text(generated), output.finish(dr.InferenceFinishReason.Stop))
    return [chunk.to_json() for piece in pieces for chunk in parser.push(piece)]


def _encoding(is_v41: bool) -> dr.DeepseekV4Encoding | dr.DeepseekV41Encoding:
    return dr.DeepseekV41Encoding() if is_v41 else dr.DeepseekV4Encoding()


@lru_cache(maxsize=4)
def _tokenizing(is_v41: bool, vocabulary: Vocabulary) -> dr.DeepseekV4Encoding | dr.DeepseekV41Encoding:
    """Each copies the tokenizer."""
    return _encoding(is_v41).with_tokenizer(vocabulary.tokenizer)


def _task_ending(chat: Chat) -> tuple[str, str]:
    """Recipe has no quick tasks. Their token replaces the generation header, or for `action` follows it."""
    if chat.task is None:
        return "", ""
    if chat.messages[-1].role != "user":
        raise NoReference("a quick task must follow a user message")
    header = ASSISTANT + (THINK if chat.thinking else END_THINK)
    return "" if chat.task == "action" else header, TASKS[chat.task]


def _converted(chat: Chat, revision: str) -> Any:
    if revision not in REVISIONS:
        raise BadInput(f'unknown checkpoint revision "{revision}"', f"use one of: {', '.join(REVISIONS)}")
    body: dict[str, Any] = {
        "model": _MODEL,
        "messages": _messages(chat),
        "thinking": {"type": "enabled" if chat.thinking else "disabled"},
    }
    if chat.thinking:
        effort = chat.effort or "low"
        body["reasoning_effort"] = _PREVIEW_LEVEL[effort] if revision == "preview" else effort
    if chat.tools:
        body["tools"] = [{"type": "function", "function": function} for function in chat.tools]
        # Recipe refuses to force a call in thinking mode; SGLang's grammar does it after the reasoning.
        body["tool_choice"] = "required" if chat.forced_call and not chat.thinking else "auto"
    if chat.schema is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": chat.schema}}
    elif chat.json_mode:
        body["response_format"] = {"type": "json_object"}
    version = dr.ModelVersion.DeepseekV41Flash if revision == V41 else dr.ModelVersion.DeepseekV4Pro
    try:
        return dr.ChatCompletionRequest(body).convert(dr.ConversionOptions().with_model_alias(_MODEL, version))
    except (ValueError, dr.ConversionError) as error:
        raise NoReference(f"the reference encoder rejects this request: {error}") from error


def _messages(chat: Chat) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    numbered: dict[str, str] = {}
    for turn, message in enumerate(chat.messages):
        entry: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.role == "assistant":
            entry["reasoning_content"] = message.reasoning_content
            if message.tool_calls:
                # Recipe sorts calls by id, so ids must sort in the order in which the model wrote the calls.
                numbered = {call.id: f"call_{turn}_{place:06}" for place, call in enumerate(message.tool_calls)}
                entry["tool_calls"] = [
                    {"id": numbered[call.id], "type": "function", "function": call.function.model_dump()}
                    for call in message.tool_calls
                ]
        elif message.role == "tool":
            entry["tool_call_id"] = numbered.get(message.tool_call_id, message.tool_call_id)
        messages.append(entry)
    if chat.continued:
        messages[-1]["prefix"] = True
    return messages
