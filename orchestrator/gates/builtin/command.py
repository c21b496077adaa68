"""The operator's own gates: commands that run here, against an OpenAI endpoint that reaches just the canary pair."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.declared import keys
from orchestrator.fleet.store.record import GateResult, GateVerdict
from orchestrator.probes.probe import Probe
from orchestrator.remote.masking import scrub
from orchestrator.remote.sglang.pair import Request

_CANNOT_TELL = (125, 126, 127)


@contextlib.contextmanager
def forwarded(probe: Probe, model: str) -> Iterator[str]:
    """A loopback URL for the pair. The real key stays on the host, so the URL's path keeps other local users out."""
    prefix = f"/{secrets.token_hex(12)}"

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            listed = self.path == f"{prefix}/v1/models"
            self._send(
                200 if listed else 404, {"object": "list", "data": [{"id": model, "object": "model"}]} if listed else {}
            )

        def do_POST(self) -> None:
            path = self.path.removeprefix(prefix)
            if path == self.path or path not in ("/v1/chat/completions", "/v1/completions"):
                return self._send(404, {"error": {"message": "only completions are forwarded"}})
            try:
                (answer,) = probe.ask(
                    [Request(path, dict(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))]
                )
            except (Dsv4Error, ValueError, TypeError) as error:
                return self._send(502 if isinstance(error, Dsv4Error) else 400, {"error": {"message": str(error)}})
            return self._send(
                answer.status or 502, {"error": {"message": answer.problem}} if answer.problem else answer.body
            )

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
            yield f"http://127.0.0.1:{server.server_port}{prefix}/v1"
        finally:
            server.shutdown()


def client_variables(url: str, model: str) -> dict[str, str]:
    return {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused", "OPENAI_MODEL": model}


def run_line(
    line: str, variables: Mapping[str, str], timeout: float, stop: threading.Event | None = None
) -> tuple[int | None, str]:
    """The exit code, None if it had to be killed, and the last line of its output. No child of it is left."""
    deadline, env = time.monotonic() + timeout, {**os.environ, **variables}
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            line, shell=True, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        try:
            while (code := process.poll()) is None and time.monotonic() < deadline and not (stop and stop.is_set()):
                time.sleep(0.01)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(max(output.seek(0, os.SEEK_END) - 400, 0))
        return code, "".join(output.read().decode(errors="replace").strip().splitlines()[-1:])


def judge(
    name: str, line: str, probe: Probe, model: str, release: str, stop: threading.Event | None = None
) -> GateResult:
    timeout = probe.pair.decode.settings.gate_timeout
    with forwarded(probe, model) as url:
        code, last = run_line(line, {**client_variables(url, model), "DSV4OPS_RELEASE": release}, timeout, stop)
    verdict: GateVerdict = "pass" if code == 0 else "inconclusive" if code is None or code in _CANNOT_TELL else "fail"
    ending = f"no end after {timeout:.0f} s (dsv4_gate_timeout)" if code is None else f"exit {code}"
    return GateResult(
        name=name, verdict=verdict, evidence=f"{ending}: {scrub(last, keys(probe.pair.decode).values())}".rstrip(": ")
    )
