"""What a hop does to a request, found over HTTP. tests/lab/test_story.py has the real router."""

import json
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.audit.checks import front as front_check
from orchestrator.encoding import Case, CaseResult, load_cases, render
from orchestrator.encoding.front import SPELLINGS, FrontCases
from orchestrator.encoding.oracle import digest_of
from orchestrator.errors import BadInput
from orchestrator.fleet.model import FrontDoor
from orchestrator.remote.sglang import front
from orchestrator.remote.web import Endpoint
from tests.unit import kit

PRIVATE = Case("saved", {"messages": [{"role": "user", "content": "private abacus"}]})
LONG = Case("long", {"messages": [{"role": "user", "content": "lengthy " * 300}]}, synthetic=True)
CASES = [*load_cases(), PRIVATE, LONG]


class Refused(Exception):
    pass


def patched(body):
    """A worker's prompt, a byte for each token."""
    try:
        if not isinstance(body.get("rid", ""), str):
            raise BadInput("rid")
        if any(isinstance(message.get("tool_call_id"), list) for message in body.get("messages", ())):
            raise BadInput("tool_call_id")
        return list(render(body).encode())
    except BadInput as error:
        raise Refused(400) from error


def without(*fields):
    def hop(body):
        def kept(mapping):
            return {key: value for key, value in mapping.items() if key not in fields}

        return kept(body) | ({"messages": list(map(kept, body["messages"]))} if "messages" in body else {})

    return hop


def stock(body):
    return patched(without("reasoning", "thinking", "prefix")(body))


@contextmanager
def serving(answer, received):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append(body)
            try:
                status, reply = 200, answer(self.path, body)
            except Refused as refusal:
                status, reply = refusal.args[0], {"error": "no"}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield Endpoint(f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


@pytest.fixture
def through():
    def through(hop, worker=patched, with_ids=False, apis=("chat", "messages", "responses"), grammar="xgrammar"):
        def answer(path, body):
            if path.split("/")[2] not in apis:
                raise Refused(404)
            ids = worker(hop(body))
            usage = (
                {"prompt_tokens": len(ids)}
                if "chat" in path
                else {"input_tokens": len(ids) - 1, "cache_read_input_tokens": 1}
            )
            return {"usage": usage, "choices": [{"prompt_token_ids": ids if with_ids else None}]}

        built = {case.name: worker(case.native or case.request) for case in CASES}
        direct = [CaseResult(name, "", "pass", digest=digest_of(ids), tokens=len(ids)) for name, ids in built.items()]
        cases = FrontCases(CASES, [direct], [{"max_req_input_len": 99_000, "grammar_backend": grammar}])
        endpoint = servers.enter_context(serving(answer, through.received))
        return cases.judge(front.ask(endpoint, "m", cases.requests(), 120))

    through.received = []
    with ExitStack() as servers:
        yield through


def lost(passage):
    assert passage.gap is None
    return {loss.spelling: loss.instead for loss in passage.losses}


def test_each_spelling_names_shipped_cases_that_use_it():
    requests = {case.name: case.native or case.request for case in load_cases()}
    assert [each.name for each in SPELLINGS if not each.is_in(requests[each.case])] == []
    assert {each.case_of_instead for each in SPELLINGS if each.instead} <= requests.keys()


@pytest.mark.parametrize("worker", [patched, stock])
@pytest.mark.parametrize("with_ids", [False, True])
def test_a_hop_that_passes_all_on_is_quiet_and_gets_no_users_text_and_no_long_prompt(through, worker, with_ids):
    passage = through(lambda body: body, worker, with_ids)
    assert (lost(passage), passage.unserved_apis) == ({}, ())
    assert len(through.received) > 80
    assert not any(word in str(through.received) for word in ("private", "lengthy"))


@pytest.mark.parametrize("worker", [patched, stock])
def test_dropped_fields_are_named_with_what_survives_even_if_workers_ignore_them_too(through, worker):
    found = lost(through(without("rid", "reasoning", "thinking", "prefix"), worker, apis=["chat"]))
    assert found.items() >= {
        ("messages[].reasoning", "messages[].reasoning_content"),
        ("thinking", "chat_template_kwargs.thinking"),
        ("messages[].prefix", "continue_final_message"),
    }
    assert None not in found


def test_a_hop_that_strains_only_messages_as_smg_does_is_found_out_though_workers_ignore_the_field(through):
    def smg(body):
        messages = [
            {
                key: value
                for key, value in each.items()
                if each["role"] == "tool" or key not in ("prefix", "tool_call_id")
            }
            for each in body["messages"]
        ]
        if any(isinstance(each.get("reasoning"), list) for each in messages):
            raise Refused(400)
        return {**body, "messages": messages}

    assert lost(through(smg, stock, apis=["chat"])) == {"messages[].prefix": "continue_final_message"}


def test_a_spelling_that_is_lost_too_is_not_advised(through):
    assert lost(through(without("reasoning_content"))) == {"messages[].reasoning_content": "messages[].reasoning"}
    assert lost(through(without("reasoning_content", "reasoning"), apis=["chat"]))["messages[].reasoning_content"] == ""


def test_a_hop_that_changes_every_prompt_is_told_once(through):
    def with_a_preamble(body):
        return {**body, "messages": [{"role": "system", "content": "Be nice."}, *body["messages"]]}

    assert lost(through(with_a_preamble, apis=["chat"])) == {None: ""}


def test_ids_show_a_change_that_keeps_the_length(through):
    def misspelling(body):
        return json.loads(json.dumps(body).replace("lighthouse", "lighthouze"))

    assert (lost(through(misspelling)), lost(through(misspelling, with_ids=True))) == ({}, {None: ""})


def test_an_api_that_is_not_served_costs_one_request_and_a_grammar_none_without_a_backend(through):
    passage = through(lambda body: body, apis=["chat", "messages"], grammar="none")
    assert (lost(passage), [api for api, _ in passage.unserved_apis]) == ({}, ["/v1/responses"])
    assert sum("input" in body for body in through.received) == 1
    assert not any("response_format" in body for body in through.received)


@pytest.mark.parametrize("status", [401, 500, 503])
def test_a_hop_that_fails_is_unchecked_and_soon_left_alone(through, status):
    def failing(body):
        if len(through.received) > 6:
            raise Refused(status)
        return body

    passage = through(failing)
    assert (passage.gap, passage.losses) == (f"HTTP {status} no", ())
    assert len(through.received) < 14


def test_the_front_door_is_blamed_only_for_what_the_router_lets_by(through):
    passages = {
        kit.router(): through(without("task")),
        FrontDoor("https://llm.example"): through(without("task", "reasoning_content")),
    }
    assert [(each.host, each.role, each.subject, each.severity) for each in front_check.check(passages)] == [
        ("router1", "router", "task", "warn"),
        ("llm.example", "front", "messages[].reasoning_content", "warn"),
    ]


@pytest.mark.parametrize("url", ["llm.example", "https://me:secret@llm.example", "https://llm.example/?key=secret"])
def test_a_front_url_that_is_none_or_holds_a_secret_is_refused_unquoted(url):
    with pytest.raises(BadInput, match="dsv4_front_url: must be like") as caught:
        kit.worker(front_url=url)
    assert "secret" not in caught.value.in_one_line
    assert kit.inventory(kit.worker(front_url="https://llm.example/v1/")).front_doors == [
        FrontDoor("https://llm.example")
    ]
