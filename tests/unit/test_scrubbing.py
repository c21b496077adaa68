"""A key that lies where a text is cut leaves nothing behind."""

import json
import os
import pwd
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from orchestrator.probes.shell import run_line
from orchestrator.remote.process.server import Server, ServerRef
from orchestrator.remote.releases import deploy
from orchestrator.remote.sglang import crash, watch

KEY = "QQQQ-0123456789-ZZZZ"


@pytest.mark.parametrize("flag", ["--api-key", "--admin-api-key"])
def test_in_an_error_of_a_server(flag):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.end_headers()
            self.wfile.write(json.dumps({"error": "x" * 290 + KEY}).encode())

    with HTTPServer(("127.0.0.1", 0), Refusing) as http:
        threading.Thread(target=http.handle_request, daemon=True).start()
        argv = ["python", "-m", "sglang.launch_server", "--port", str(http.server_port), flag, KEY]
        reply = Server(1, argv, {}, 0, 0, "/", []).endpoint().get("/health")
    assert reply.problem.endswith("x<secret>")


def test_in_the_last_words_of_a_crash(monkeypatch):
    entry = SimpleNamespace(time=0, invocation="start", text="x" * 230 + KEY)
    monkeypatch.setattr(watch.units, "state", lambda unit: SimpleNamespace(restarts=1))
    monkeypatch.setattr(crash.journal, "sync", lambda: None)
    monkeypatch.setattr(crash.journal, "entries", lambda *_: [entry])
    assert watch.await_start(ServerRef("unit"), 0, [KEY]).crash.endswith("x<secret>")


def test_in_the_output_of_a_check(tmp_path):
    place = deploy.WorkerFolder(str(tmp_path), "unit")
    place.deployment("d").mkdir(parents=True)
    (place.deployment("d") / "env").write_text(f"DSV4OPS_RELEASE=r\nHF_TOKEN={KEY}\n")
    (place.deployment("d") / "unit").write_text("[Service]\nExecStart=/bin/true\n")
    (place.deployment("d") / "deployment.json").write_text('{"release": "r"}')
    argv = [sys.executable, "-c", "import os; print('x' * 230 + os.environ['HF_TOKEN'])"]
    _, output = deploy.run_in_deployment(place, "d", pwd.getpwuid(os.geteuid()).pw_name, argv, 30)
    assert output.endswith("x<secret>")


def test_in_the_output_of_the_operators_command():
    assert run_line(f"echo {KEY}{'x' * 390}", {}, 30, secrets=[KEY]) == (0, "<secret>" + "x" * 390)
