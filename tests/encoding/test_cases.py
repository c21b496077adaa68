"""The shipped cases, and reading users' own."""

import json
from pathlib import Path

import pytest

from orchestrator.encoding import RULES, load_cases, load_request, probe_plan, render
from orchestrator.errors import BadInput

ROOT = Path(__file__).parents[2]
REQUEST = "{messages: [{role: user, content: hi}]}"


def load(tmp_path, text, name="mine.yaml"):
    (tmp_path / name).write_text(text)
    return load_cases([tmp_path / name])[len(load_cases()) :]


def test_every_shipped_case_is_explained_and_renders_without_a_checkpoint():
    cases = load_cases()
    assert len(cases) >= 40
    assert [case.name for case in cases if not (case.why and case.synthetic and render(case.request))] == []
    assert {case.rule for case in cases} == RULES.keys() - {"custom", "tokenizer"}


def test_only_the_case_about_defaults_leaves_mode_or_effort_to_the_server():
    of_chat = [case for case in load_cases() if case.api == "chat"]
    open_ended = [c.name for c in of_chat if c.chat.thinking is None or (c.chat.thinking and not c.chat.effort)]
    assert open_ended == ["server-default-mode"]


def test_rules_name_exactly_the_shipped_encoding_patches():
    shipped = {path.stem for path in ROOT.glob("patches/*/*.patch") if b"\nKind: encoding\n" in path.read_bytes()}
    assert {name for rule in RULES.values() for name in rule.fixed_by} == shipped


def test_the_docs_list_every_rule_and_their_example_loads(tmp_path):
    page = (ROOT / "docs/encoding.md").read_text()
    assert [rule for rule in RULES if f"| `{rule}` |" not in page] == []
    (example,) = load(tmp_path, page.split("```yaml")[1].split("```")[0])
    assert example.chat.thinking


def test_the_plan_survives_a_transport_that_sorts_keys():
    plan = probe_plan(load_cases())
    bodies = [entry["body"] for entry in json.loads(json.dumps(plan, sort_keys=True))["requests"]]
    assert bodies == [json.dumps(case.request) for case in load_cases() if case.api == "chat"]


def test_a_saved_request_is_a_private_case_without_its_transport_fields(tmp_path):
    messages = [{"role": "user", "content": "hi"}]
    saved = {"model": "m", "messages": messages, "stream": True, "n": 8, "bootstrap_room": 7, "tools": None}
    (case,) = load(tmp_path, json.dumps(saved), "ticket.json")
    assert (case.name, case.request, case.synthetic, case.oracle) == ("ticket", {"messages": messages}, False, "either")


def test_mode_pins_the_effort_too(tmp_path):
    (case,) = load(tmp_path, f"version: 1\ncases: [{{name: a, mode: think, request: {REQUEST}}}]")
    assert (case.request["chat_template_kwargs"], case.request["reasoning_effort"]) == ({"thinking": True}, "low")


@pytest.mark.parametrize(("mode", "thinking"), [("think", True), ("non-think", False)])
@pytest.mark.parametrize(("api", "request_"), [("messages", REQUEST), ("responses", "{input: hi, stream: true}")])
def test_a_case_of_another_api_goes_to_its_handler_in_that_apis_words(tmp_path, api, request_, mode, thinking):
    (case,) = load(tmp_path, f"version: 1\ncases: [{{name: a, api: {api}, mode: {mode}, request: {request_}}}]")
    plan = probe_plan([case])
    (sent,) = plan["exchanges"]["a"]
    assert (plan["requests"], sent["api"], case.chat.thinking) == ([], api, thinking)
    assert json.loads(sent["body"]).keys().isdisjoint({"chat_template_kwargs", "stream"})


def test_a_folder_is_searched_and_each_file_read_once(tmp_path):
    (tmp_path / "team").mkdir()
    for name in ("team/a.yml", "b.YAML", ".hidden.yaml", "notes.txt"):
        (tmp_path / name).write_text(REQUEST)
    assert [case.name for case in load_cases([tmp_path, tmp_path / "b.YAML"])[len(load_cases()) :]] == ["b", "a"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither a request"),
        ("cases: [", "not valid YAML"),
        ("cases: []", "version is missing"),
        ("version: 2\ncases: []", "version is 2"),
        ("version: 1\ncases: [{name: a}]", r"cases\[0\].request: is missing"),
        (f"version: 1\ncases: [{{name: a, orcale: recipe, request: {REQUEST}}}]", "orcale: is not a known key"),
        (f"version: 1\ncases: [{{name: a, rule: tool-schema, request: {REQUEST}}}]", 'case "a": unknown rule'),
        (f"version: 1\ncases: [{{name: one-turn, request: {REQUEST}}}]", "already in the shipped cases"),
        (f"version: 1\ncases: [{{name: a, by_id: true, request: {REQUEST}}}]", "by_id needs a Responses request"),
        (f"version: 1\ncases: [{{name: a, api: responses, request: {REQUEST}}}]", "input: is missing"),
        ("messages: []", "messages: List should have at least 1"),
        ("messages: [{role: bot, content: secret}]", r"messages\[0\].role"),
        ("messages: [{role: user, content: [secret]}]", 'needs a "type"'),
        ("messages: [{role: user, content: [{type: text}]}]", 'needs "text"'),
        ("messages: [{role: user, content: 2025-01-01}]", "not expressible as JSON"),
        ('messages: [{role: user, content: "\\ud83d"}]', "surrogate"),
        ("messages: [{role: user}]\nreasoning_effort: MAX", "reasoning_effort: must be one of"),
        ("messages: [{role: user}]\nchat_template_kwargs: {thinking: 'false'}", "true or false"),
        ("messages: [{role: user}]\ntask: poem", "task: must be one of"),
        ("messages: [{role: user}]\ntools: [{function: {}}]", "name: is missing"),
        ("messages: [{role: user}]\ntool_choice: {function: {name: f}}", "not in tools"),
        ("messages: [{role: user}]\nresponse_format: {type: json_schema}", "schema: is missing"),
    ],
)
def test_a_bad_file_is_named_with_its_cause_and_never_quoted(tmp_path, text, cause):
    with pytest.raises(BadInput, match=f"mine.yaml.*{cause}") as caught:
        load(tmp_path, text)
    assert "secret" not in caught.value.message.partition("mine.yaml")[2]


def test_a_missing_file_an_empty_folder_and_many_requests_are_refused(tmp_path):
    with pytest.raises(BadInput, match="No such file"):
        load_cases([tmp_path / "gone.json"])
    with pytest.raises(BadInput, match="no case files"):
        load_cases([tmp_path])
    with pytest.raises(BadInput, match="cases, not one request"):
        load_request(ROOT / "orchestrator/encoding/conformance/content.yaml")
