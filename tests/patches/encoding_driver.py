"""Runs in the lab runtime's Python: SGLang's real request handling in front of a scripted engine, on loopback.

SGLang is imported once. Each JSON line on stdin replaces the running worker with a fork that has the given
`overlay` of patched files, `env`, `model` folder and server `args`, and is answered with that worker's URL.
A request may carry a `script`, as in rehearse.py, whose exchanges /rehearse plays. GET gives the last prompt's ids.
"""

import asyncio
import filecmp
import functools
import gc
import importlib
import json
import os
import signal
import sys
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import sglang
from transformers import AutoConfig, AutoTokenizer

sys.path.append(str(Path(__file__).parents[2] / "orchestrator/encoding/data"))
rehearse = importlib.import_module("rehearse")

OPENAI = "sglang.srt.entrypoints.openai"
ANTHROPIC = "sglang.srt.entrypoints.anthropic"
PROTOCOL = f"{OPENAI}.protocol"
TEMPLATES = f"sglang.srt.{'managers' if sglang.__version__.startswith('0.') else 'parser'}.template_manager"
# Patches touch all but the last, which holds on to their classes.
RELOADED = (OPENAI, ANTHROPIC, "sglang.srt.parser", "sglang.srt.function_call", TEMPLATES)
PARSERS = {"tool_call_parser": "deepseekv4", "reasoning_parser": "deepseek-v4"}


class Engine(rehearse.ScriptedEngine):
    async def generate_request(self, request, raw_request):
        constrained = any(request.sampling_params.get(kind) for kind in ("json_schema", "structural_tag"))
        if constrained and self.server_args.grammar_backend == "none":
            raise ValueError("no grammar backend")
        async for output in super().generate_request(request, raw_request):
            yield output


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
    rehearse.ScriptedEngine = Engine
    if "chat_template" in job:
        tokenizer.chat_template = job["chat_template"]
    if job.get("own_tokenizer"):
        tokenizer = AutoTokenizer.from_pretrained(job["model"], config=config)
    settings = {"model_path": job["model"], "served_model_name": "served", **PARSERS, **job["args"]}
    return rehearse.Handlers(settings, tokenizer, config)


def route_of(handlers, path):
    if path == "/tokenize":
        module = importlib.import_module(f"{OPENAI}.serving_tokenize")
        tokenize = module.OpenAIServingTokenize(handlers.engine, handlers.templates)
        return importlib.import_module(PROTOCOL).TokenizeRequest, tokenize.handle_request
    if path == "/v1/messages/count_tokens":
        messages = handlers.route("messages")[1].__self__
        return importlib.import_module(
            f"{ANTHROPIC}.protocol"
        ).AnthropicCountTokensRequest, messages.handle_count_tokens
    return handlers.route(path.split("/")[2])


def serve(job, tokenizer, config, announce):
    os.environ.update(job["env"])
    if job["overlay"]:
        use_overlay(job["overlay"])
    handlers = make_handlers(job, tokenizer, config)
    engine, route = handlers.engine, functools.cache(functools.partial(route_of, handlers))

    async def answer(path, body):
        if path == "/rehearse":
            return 200, await rehearse.play(handlers, body)
        script = body.pop("script", {"text": "word"})
        status, reply = await handlers.answer(route(path), body, script)
        if status == 200 and isinstance(reply, dict):
            reply["require_reasoning"] = getattr(engine.received, "require_reasoning", None)
        return status, reply

    class Route(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.reply(*asyncio.run(answer(self.path, body)))

        def do_GET(self):
            self.reply(200, engine.prompt)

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
