"""Runs in the lab runtime's Python: SGLang's real request handling in front of a scripted engine, on loopback.

SGLang is imported once. Each JSON line on stdin replaces the running worker with a fork that has the given
`overlay` of patched files, `env`, `model` folder and server `args`, and is answered with that worker's URL.
A request may carry `script`: the `text` that the engine is to generate, and optionally the `steps` in which it streams
its tokens and the token at which it is `cut_off`. GET gives the ids of the last prompt.
"""

import asyncio
import filecmp
import gc
import importlib
import itertools
import json
import os
import signal
import sys
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pydantic
import sglang
from transformers import AutoConfig, AutoTokenizer

OPENAI = "sglang.srt.entrypoints.openai"
ANTHROPIC = "sglang.srt.entrypoints.anthropic"
PROTOCOL = f"{OPENAI}.protocol"
TEMPLATES = f"sglang.srt.{'managers' if sglang.__version__.startswith('0.') else 'parser'}.template_manager"
# Patches touch all but the last, which holds on to their classes.
RELOADED = (OPENAI, ANTHROPIC, "sglang.srt.parser", "sglang.srt.function_call", TEMPLATES)
PARSERS = {"tool_call_parser": "deepseekv4", "reasoning_parser": "deepseek-v4"}


class Engine:
    """Stands in for the TokenizerManager, which is where a request leaves the chat handler."""

    def __init__(self, tokenizer, config, server_args):
        self.tokenizer, self.server_args = tokenizer, server_args
        self.model_path, self.served_model_name = server_args.model_path, "served"
        self.request_logger = SimpleNamespace(log_requests=False)
        self.model_config = SimpleNamespace(
            hf_config=config,
            vocab_size=config.vocab_size,
            is_multimodal=False,
            context_len=8192,
            get_default_sampling_params=dict,
        )
        self.script, self.received, self.num_reserved_tokens = {}, None, 0

    def config_value(self, name):
        return getattr(self.server_args, name)

    def create_abort_task(self, request):
        return None

    async def generate_request(self, request, raw_request):
        self.received = request
        constrained = any(request.sampling_params.get(kind) for kind in ("json_schema", "structural_tag"))
        if constrained and self.server_args.grammar_backend == "none":
            raise ValueError("no grammar backend")
        ids = self.tokenizer.encode(self.script["text"], add_special_tokens=False)[: self.script.get("cut_off")]
        finish = {"type": "length", "length": len(ids)} if "cut_off" in self.script else {"type": "stop", "matched": 1}
        counts = itertools.accumulate(itertools.cycle(self.script.get("steps", [1])))
        for count in [*itertools.takewhile(lambda count: request.stream and count < len(ids), counts), len(ids)]:
            yield {
                # As SGLang's detokenizer does, it waits for the rest of a character.
                "text": self.tokenizer.decode(ids[:count]).rstrip("\ufffd"),
                "output_ids": ids[:count],
                "prompt_token_ids": request.input_ids,
                "meta_info": {
                    "id": "scripted",
                    "prompt_tokens": len(request.input_ids),
                    "completion_tokens": count,
                    "cached_tokens": 0,
                    "weight_version": "0",
                    "finish_reason": finish if count == len(ids) else None,
                },
            }


def use_overlay(overlay):
    stale = {name for name in sys.modules if name.startswith(RELOADED)}
    # Building the protocol's models is most of a reload, and it imports nothing else that is reloaded.
    if filecmp.cmp(sys.modules[PROTOCOL].__file__, Path(overlay, *OPENAI.split("."), "protocol.py"), shallow=False):
        stale.remove(PROTOCOL)
    packages = {name: sys.modules[name.rpartition(".")[0]] for name in RELOADED}
    for name in stale:
        del sys.modules[name]
    for name, package in packages.items():
        parent, _, child = name.rpartition(".")
        package.__path__ = [str(Path(overlay, *parent.split("."))), *package.__path__]
        vars(package).pop(child, None)


def make_handlers(job, tokenizer, config):
    from sglang.srt.server_args import ServerArgs

    # With this path ServerArgs keeps its defaults and looks for no device.
    server_args = ServerArgs(model_path="dummy", **{**PARSERS, **job["args"]})
    server_args.model_path = job["model"]
    engine = Engine(tokenizer, config, server_args)
    if not sglang.__version__.startswith("0."):
        from sglang.srt.runtime_context import publish

        publish(server_args, role="tokenizer")
    if "chat_template" in job:
        tokenizer.chat_template = job["chat_template"]
    protocol = importlib.import_module(PROTOCOL)
    templates = importlib.import_module(TEMPLATES).TemplateManager()
    tokenize = importlib.import_module(f"{OPENAI}.serving_tokenize").OpenAIServingTokenize(engine, templates)
    handlers = {
        "/v1/chat/completions": (protocol.ChatCompletionRequest, tokenize.chat_serving.handle_request),
        "/tokenize": (protocol.TokenizeRequest, tokenize.handle_request),
    }
    if job.get("all_apis"):
        schemas = importlib.import_module(f"{ANTHROPIC}.protocol")
        messages = importlib.import_module(f"{ANTHROPIC}.serving").AnthropicServing(tokenize.chat_serving)
        responses = importlib.import_module(f"{OPENAI}.serving_responses").OpenAIServingResponses(engine, templates)
        handlers |= {
            "/v1/messages": (schemas.AnthropicMessagesRequest, messages.handle_messages),
            "/v1/messages/count_tokens": (schemas.AnthropicCountTokensRequest, messages.handle_count_tokens),
            "/v1/responses": (protocol.ResponsesRequest, responses.create_responses),
        }
    return engine, handlers


async def answer(engine, route, body):
    """The status, and the reply: the text of its events if it is streamed."""
    schema, handle = route
    engine.script, engine.received = body.pop("script", {"text": "word"}), None
    try:
        request = schema.model_validate(body)
    except pydantic.ValidationError as error:
        return 400, {"message": str(error)}
    response = await handle(request, None)
    if isinstance(response, pydantic.BaseModel):
        reply = response.model_dump(mode="json")
    elif hasattr(response, "body_iterator"):
        events = [event if isinstance(event, str) else event.decode() async for event in response.body_iterator]
        return 200, "".join(events)
    else:
        return response.status_code, json.loads(response.body)
    return 200, {**reply, "require_reasoning": getattr(engine.received, "require_reasoning", None)}


def serve(job, tokenizer, config, announce):
    os.environ.update(job["env"])
    if job["overlay"]:
        use_overlay(job["overlay"])
    engine, handlers = make_handlers(job, tokenizer, config)

    class Route(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.reply(*asyncio.run(answer(engine, handlers[self.path], body)))

        def do_GET(self):
            self.reply(200, engine.received.input_ids)

        def reply(self, status, reply):
            is_stream = isinstance(reply, str)
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
            self.end_headers()
            self.wfile.write((reply if is_stream else json.dumps(reply)).encode())

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Route)
    announce({"url": f"http://127.0.0.1:{server.server_port}", "sglang": sglang.__file__})
    server.serve_forever()


def main(model):
    out, sys.stdout = sys.stdout, sys.stderr
    for name in (f"{OPENAI}.serving_chat", f"{OPENAI}.serving_tokenize", TEMPLATES):
        importlib.import_module(name)
    tokenizer, config = AutoTokenizer.from_pretrained(model), AutoConfig.from_pretrained(model)
    gc.freeze()  # or each fork would walk, and so copy, all that was imported

    def announce(news):
        print(json.dumps(news), file=out, flush=True)

    worker = None
    while True:
        line = sys.stdin.readline()
        if worker:
            os.kill(worker, signal.SIGKILL)
            os.waitpid(worker, 0)
        if not line:
            return
        worker = os.fork()
        if not worker:
            try:
                serve(json.loads(line), tokenizer, config, announce)
            except Exception:
                announce({"error": traceback.format_exc()})
            finally:
                os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
