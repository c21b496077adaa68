"""Runs in a worker's own Python: SGLang's request handlers in front of a scripted engine, with no GPU and no port.

The job comes on stdin. It has groups of exchanges, an exchange is a list of requests, and a request has a `script`: the
`text` that the engine generates, and optionally the `steps` in which it is streamed and where it is `cut_off`.
If it `is_answer`, it comes after any reasoning that the prompt opens.
The last line printed has the outcome of each exchange's last request.
"""

import asyncio
import contextlib
import functools
import importlib.util
import itertools
import json
import os
import sys
import traceback
from collections.abc import AsyncIterator
from types import SimpleNamespace
from typing import Any

import pydantic

OPENAI = "sglang.srt.entrypoints.openai"
ANTHROPIC = "sglang.srt.entrypoints.anthropic"
_CONTEXT = 1_048_576


class ScriptedEngine:
    """Takes the place of the TokenizerManager, which is where a request leaves its handler."""

    def __init__(self, tokenizer: Any, config: Any, server_args: Any) -> None:
        self.tokenizer, self.processor, self.server_args = tokenizer, None, server_args
        self.model_path, self.served_model_name = server_args.model_path, server_args.served_model_name
        self.request_logger = SimpleNamespace(log_requests=False)
        self.model_config = SimpleNamespace(
            hf_config=config,
            vocab_size=len(tokenizer),
            is_multimodal=False,
            context_len=_CONTEXT,
            get_default_sampling_params=dict,
        )
        self.num_reserved_tokens = 0
        self.script: dict[str, Any] = {}
        self.received: Any = None

    def config_value(self, name: str) -> Any:
        return getattr(self.server_args, name)

    def create_abort_task(self, request: Any) -> None:
        return None

    @property
    def prompt(self) -> list[int]:
        return list(self.received.input_ids or self.tokenizer.encode(self.received.text))

    async def generate_request(self, request: Any, raw_request: Any) -> AsyncIterator[dict[str, Any]]:
        self.received = request
        prompt = self.prompt
        must_close = self.script.get("is_answer") and self.tokenizer.decode(prompt[-1:]) == "<think>"
        generated = ("</think>" if must_close else "") + self.script["text"]
        written = self.tokenizer.encode(generated, add_special_tokens=False)[: self.script.get("cut_off")]
        ids, finish = written, {"type": "length", "length": len(written)}
        if "cut_off" not in self.script:
            ids, finish = (
                [*written, self.tokenizer.eos_token_id],
                {"type": "stop", "matched": self.tokenizer.eos_token_id},
            )
        ends = itertools.accumulate(itertools.cycle(self.script.get("steps", [1])))
        is_incremental = request.stream and getattr(self.server_args, "incremental_streaming_output", False)
        skips_special = request.sampling_params.get("skip_special_tokens", True)
        sent_ids = sent_text = 0
        for end in [*itertools.takewhile(lambda end: request.stream and end < len(ids), ends), len(ids)]:
            # As SGLang's detokenizer does, it waits for the rest of a character.
            text = self.tokenizer.decode(written[:end], skip_special_tokens=skips_special).rstrip("\ufffd")
            yield {
                "text": text[sent_text:],
                "output_ids": ids[sent_ids:end],
                "prompt_token_ids": prompt,
                "meta_info": {
                    "id": "scripted",
                    "prompt_tokens": len(prompt),
                    "completion_tokens": end,
                    "cached_tokens": 0,
                    "weight_version": "0",
                    "finish_reason": finish if end == len(ids) else None,
                },
            }
            if is_incremental:
                sent_ids, sent_text = end, len(text)


def _module(*names: str) -> Any:
    """The first of these that this SGLang has."""
    return importlib.import_module(next(filter(importlib.util.find_spec, names)))


def _configured(settings: dict[str, Any]) -> Any:
    """ServerArgs looks for a GPU unless its path is this one, so the settings go in after it has been built."""
    dummy = functools.partial(_module("sglang.srt.server_args").ServerArgs, model_path="dummy")
    args = dummy()
    known = {name: value for name, value in settings.items() if hasattr(args, name)}
    for name, value in known.items():
        with contextlib.suppress(AttributeError):  # derived, and so read-only
            setattr(args, name, value)
    # Later versions read them from one place in the process.
    if publish := getattr(_module("sglang.srt.runtime_context", "sglang"), "publish", None):
        context = publish(dummy(), role="tokenizer")
        for name, value in known.items():
            with contextlib.suppress(ValueError):  # not kept there
                context.override("dsv4ops", **{name: value})
    return args


class Handlers:
    """As a server that has these settings builds them."""

    def __init__(self, settings: dict[str, Any], tokenizer: Any, config: Any) -> None:
        args = _configured(settings)
        self.engine = ScriptedEngine(tokenizer, config, args)
        templates = _module("sglang.srt.parser.template_manager", "sglang.srt.managers.template_manager")
        self.templates = templates.TemplateManager()
        self.templates.initialize_templates(self.engine, args.model_path, args.chat_template)
        self.chat = _module(f"{OPENAI}.serving_chat").OpenAIServingChat(self.engine, self.templates)
        self._routes: dict[str, tuple[Any, Any]] = {}

    def route(self, api: str) -> tuple[Any, Any]:
        """The model of its requests, and its handler, which keeps earlier responses and so is built once."""
        if api not in self._routes:
            self._routes[api] = self._build(api)
        return self._routes[api]

    def _build(self, api: str) -> tuple[Any, Any]:
        if api == "messages":
            handler = _module(f"{ANTHROPIC}.serving").AnthropicServing(self.chat)
            return _module(f"{ANTHROPIC}.protocol").AnthropicMessagesRequest, handler.handle_messages
        if api == "responses":
            handler = _module(f"{OPENAI}.serving_responses").OpenAIServingResponses(self.engine, self.templates)
            return _module(f"{OPENAI}.protocol").ResponsesRequest, handler.create_responses
        return _module(f"{OPENAI}.protocol").ChatCompletionRequest, self.chat.handle_request

    async def answer(self, route: tuple[Any, Any], body: dict[str, Any], script: dict[str, Any]) -> tuple[int, Any]:
        """The status, and the reply: the text of its events if it is streamed."""
        schema, handle = route
        self.engine.script, self.engine.received = script, None
        try:
            request = schema.model_validate(body)
        except pydantic.ValidationError as error:
            return 400, {"message": str(error)}
        response = await handle(request, None)
        if isinstance(response, pydantic.BaseModel):
            return 200, response.model_dump(mode="json")
        if hasattr(response, "body_iterator"):
            events = [event if isinstance(event, str) else event.decode() async for event in response.body_iterator]
            return 200, "".join(events)
        return response.status_code, json.loads(response.body)


def as_a_client_reads(reply: Any) -> dict[str, Any]:
    """Of a chat reply, whole or streamed."""
    bodies = [reply]
    if isinstance(reply, str):
        bodies = [json.loads(line[len("data: ") :]) for line in reply.split("\n") if line.startswith("data: {")]
    choices = [choice for body in bodies for choice in body.get("choices", ())]
    parts = [choice.get("message") or choice["delta"] for choice in choices]
    calls: dict[int, list[str]] = {}
    for part in parts:
        for place, call in enumerate(part.get("tool_calls") or ()):
            # Only in a stream does the index say which call a piece belongs to.
            pieces = calls.setdefault(call["index"] if isinstance(reply, str) else place, ["", ""])
            pieces[0] += call["function"].get("name") or ""
            pieces[1] += call["function"].get("arguments") or ""
    return {
        "reasoning": "".join(part.get("reasoning_content") or "" for part in parts),
        "content": "".join(part.get("content") or "" for part in parts),
        "calls": list(calls.values()),
        "finish": choices[-1]["finish_reason"] if choices else None,
    }


async def _outcome(handlers: Handlers, requests: list[dict[str, Any]]) -> dict[str, Any]:
    """Each request of Responses after the first continues the one before it."""
    reply: Any = None
    for request in requests:
        body = {**json.loads(request["body"]), "model": handlers.engine.served_model_name}
        if reply:
            body["previous_response_id"] = reply["id"]
        status, reply = await handlers.answer(handlers.route(request["api"]), body, request["script"])
        if status != 200:
            return {"status": status, "error": reply}
    return {"reply": as_a_client_reads(reply)} if request["api"] == "chat" else {"ids": handlers.engine.prompt}


async def play(handlers: Handlers, exchanges: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    outcomes = {}
    for name, requests in exchanges.items():
        try:
            outcomes[name] = await _outcome(handlers, requests)
        except Exception as error:
            outcomes[name] = {"status": 500, "error": f"its handler raised {_told(error)}"}
    return outcomes


def _told(error: Exception) -> str:
    """Not by its message, which could quote a prompt or a key."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    missing = f" ({error.name})" if isinstance(error, ImportError | AttributeError) and error.name else ""
    return f"{type(error).__name__}{missing} in {frame.filename.rpartition('/')[2]}:{frame.lineno}"


def _handlers(job: dict[str, Any]) -> Handlers:
    sys.path[0] = job["first_path"]
    if load_plugins := getattr(_module("sglang.srt.plugins", "sglang"), "load_plugins", None):
        load_plugins()
    loading = _module("sglang.srt.hf_transformers", "sglang.srt.utils.hf_transformers_utils")
    settings = job["settings"]
    trust = {"trust_remote_code": settings.get("trust_remote_code", False)}
    tokenizer = loading.get_tokenizer(job["tokenizer"], **trust)
    return Handlers(settings, tokenizer, loading.get_config(job["model"], **trust))


def main() -> None:
    job = json.load(sys.stdin)
    out, sys.stdout = sys.stdout, sys.stderr
    try:
        handlers = _handlers(job)
        answer = {"groups": {group: asyncio.run(play(handlers, each)) for group, each in job["groups"].items()}}
    except Exception as error:
        print(f"\n{json.dumps({'problem': _told(error)})}", file=out, flush=True)
    else:
        print(f"\n{json.dumps(answer)}", file=out, flush=True)
    os._exit(0)  # unloading torch takes seconds


if __name__ == "__main__":
    main()
