"""The model that forgot the conversation, on a fleet of real SGLang whose request logging is off."""

import json
import secrets

from orchestrator.encoding import load_request, render
from tests.trace.kit import ANSWER, FOLLOW_UP, PHRASE, TOOLS, chat


def check_trace(fleet, admin_key=None):
    # Marks this run's requests, since the journal may hold an earlier run's.
    mark = f"project {secrets.token_hex(4)}"
    system = {"role": "system", "content": f"You are the coding agent of {mark}."}
    first = {"role": "user", "content": f"make a {PHRASE}"}

    def send(*messages, **fields):
        body = chat(
            system, *messages, model=fleet.variables["dsv4_model_name"], max_tokens=4, temperature=0.2, **fields
        )
        reply = fleet.router.post("/v1/chat/completions", body, 60)
        assert reply.ok, reply.problem

    def configure(**settings):
        for host in fleet.lab.addresses:
            if not host.startswith("router"):
                assert fleet.worker(host, admin_key).post("/configure_logging", settings).ok

    capture = fleet.start("trace", "tic-tac-toe html PAGE", "--capture", "45s", "--yes", "--json")
    try:
        said = capture.stderr.readline()
        assert "request logging is on" in said, said + capture.stderr.read()
        send(first, ANSWER, FOLLOW_UP)
        stdout, stderr = capture.communicate(timeout=60)
    finally:
        capture.kill()
    print(said, stderr, stdout)
    (caught,) = json.loads(stdout)["requests"]
    assert (caught["verdict"], caught["finish_reason"], len(caught["places"])) == ("intact", "length", 2)
    send(first, ANSWER, "this one comes after the capture, and is not logged")

    try:
        configure(log_requests=True, log_requests_level=3, log_requests_format="json")
        send(first, ANSWER, FOLLOW_UP, tools=TOOLS)
        configure(log_requests_level=2, log_requests_format="text")
        send(FOLLOW_UP)
        # Over 2048 tokens, so that level 2 cuts the ids as well as the text.
        send(first, {**ANSWER, "content": " ".join(map(str, range(1100)))}, FOLLOW_UP)
    finally:
        configure(log_requests=False, log_requests_level=2, log_requests_format="text")

    _, with_tools, forgetful, cut = fleet.json("trace", mark, "--full")["requests"]
    # Stock 0.5.13 writes tool schemas its own way.
    assert (with_tools["verdict"], with_tools["fixed_by"]) in (("intact", []), ("differs", ["tool-schemas"]))
    assert [turn["state"] for turn in with_tools["turns"]] == ["held"] * 4
    assert with_tools["turns"][2]["reasoning_kept"] is True
    assert (forgetful["verdict"], cut["verdict"]) == ("no-history", "partial")

    saved = fleet.workspace / "forgot.json"
    told = fleet.run("trace", "--rid", caught["rid"], "--save", str(saved)).stdout
    assert f"dsv4ops verify --request {saved}" in told
    assert FOLLOW_UP["content"] in render(load_request(saved))
    fleet.run("trace", PHRASE)
