import contextlib
import json
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .srt import kernel, nodes
from .srt.server_args import parse
from .srt.worker import Worker, log


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        if args.node_rank:
            self.send(200 if path.startswith("/health") else 404, "")
            return
        nodes.hang_if_one_is_lost(others)
        if path.startswith("/kv/"):
            self.send(200, worker.rooms[path[4:]].get(timeout=15))
            worker.rooms.pop(path[4:], None)
        elif path == "/metrics" and args.enable_metrics:
            self.send(200, worker.metrics())
        elif path == "/layout":
            self.send(200, kernel.KV_LAYOUT)
        elif path.startswith("/health"):
            self.send(200, "")
        elif self.is_allowed(args.api_key):
            load = {"num_running_reqs": len(worker.running), "num_waiting_reqs": 0}
            model = {"model_path": worker.model_path, "is_generation": True}
            pages = {"/server_info": worker.info(), "/model_info": model, "/v1/loads": {"loads": [load]}}
            self.send(200 if path in pages else 404, pages.get(path, {}))

    def do_POST(self):
        path = self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        nodes.hang_if_one_is_lost(others)
        if path in ("/configure_logging", "/flush_cache", "/update_weights_from_disk", "/slow_down"):
            if self.is_allowed(args.admin_api_key or args.api_key):
                if path == "/configure_logging":
                    worker.configure_logging(body)
                elif path == "/update_weights_from_disk":
                    worker.model_path = body["model_path"]
                elif path == "/flush_cache":
                    worker.cache.prompts.clear()
                self.send(200, "")
        elif path in ("/tokenize", "/v1/tokenize"):
            if self.is_allowed(args.api_key):
                self.send(200, {"tokens": worker.tokenize(body)})
        elif path == "/generate" and body.get("stream"):
            if self.is_allowed(args.api_key):
                self.stream(body)
        elif self.is_allowed(args.api_key):
            try:
                status, reply = 200, self.answer(path, body, *worker.generate(body))
            except Exception as error:
                status, reply = 400 if isinstance(error, ValueError) else 500, {"error": {"message": str(error)}}
            worker.responses[path, status] += 1
            self.send(status, reply)

    def stream(self, body):
        """Like SGLang, it sends the status before it knows how the request ends."""
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()

        def send(data):
            with contextlib.suppress(ConnectionError):
                self.wfile.write(f"data: {data}\n\n".encode())

        def piece(rows):
            meta = {"completion_tokens": len(rows), **worker.speculation(len(rows))}
            send(json.dumps({"output_ids": [row[0][1] for row in rows], "meta_info": meta}))

        try:
            worker.generate(body, piece)
        except Exception as error:
            send(json.dumps({"error": {"message": str(error)}}))
        send("[DONE]")
        worker.responses["/generate", 200] += 1

    @staticmethod
    def answer(path, body, ids, rows, meta):
        tokens = [row[0][1] for row in rows]
        if path == "/generate":
            return {"output_ids": tokens, "meta_info": {"output_top_logprobs": rows, **meta}}
        message = {"role": "assistant", "content": " ".join(map(str, tokens))}
        if body.get("stream"):
            chunk = json.dumps({"choices": [{"index": 0, "delta": message, "finish_reason": "length"}]})
            return f"data: {chunk}\n\ndata: [DONE]\n\n"
        return {"choices": [{"index": 0, "message": message, "finish_reason": "length", "prompt_token_ids": ids}]}

    def is_allowed(self, key):
        if key and self.headers["Authorization"] != f"Bearer {key}":
            self.send(401, {"error": "Unauthorized"})
            return False
        return True

    def send(self, status, body):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if data.startswith(b"data:") else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, text, *values):
        log(text % values)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    args = parse(sys.argv[1:])
    if os.getpid() == 1:  # it then gets no signal that it has not asked for
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    worker = Worker(args)
    log(f"server_args=ServerArgs({', '.join(f'{key}={value!r}' for key, value in vars(args).items())})")
    others = nodes.meet(args)
    if args.disaggregation_mode == "prefill" and not args.node_rank:
        bootstrap = Server((args.host, args.disaggregation_bootstrap_port), Handler)
        threading.Thread(target=bootstrap.serve_forever, daemon=True).start()
    Server((args.host, args.port), Handler).serve_forever()
