"""An OpenAI endpoint on this machine that reaches just one group."""

import contextlib
import json
import secrets
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from orchestrator.errors import Dsv4Error
from orchestrator.probes.channel import GroupChannel
from orchestrator.remote.sglang.pair import Request

_FORWARDED = ("/v1/chat/completions", "/v1/completions")


@contextlib.contextmanager
def forwarded(channel: GroupChannel, model: str) -> Iterator[dict[str, str]]:
    """Yields the environment variables that point a client at it.

    The real key stays on the host, so the URL's path keeps other local users out.
    """
    prefix = f"/{secrets.token_hex(12)}"

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path == f"{prefix}/v1/models":
                self._send(200, {"object": "list", "data": [{"id": model, "object": "model"}]})
            else:
                self._send(404, {})

        def do_POST(self) -> None:
            path = self.path.removeprefix(prefix)
            if path == self.path or path not in _FORWARDED:
                self._refuse(404, "only completions are forwarded")
                return
            try:
                body = dict(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                (answer,) = channel.ask([Request(path, body)])
            except (Dsv4Error, ValueError, TypeError) as error:
                self._refuse(502 if isinstance(error, Dsv4Error) else 400, str(error))
                return
            if answer.problem:
                self._refuse(answer.status or 502, answer.problem)
            else:
                self._send(answer.status, answer.body)

        def _refuse(self, status: int, message: str) -> None:
            self._send(status, {"error": {"message": message}})

        def _send(self, status: int, body: Any) -> None:
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if isinstance(body, str) else "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}{prefix}/v1"
            yield {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused", "OPENAI_MODEL": model}
        finally:
            server.shutdown()
