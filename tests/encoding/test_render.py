"""The reference prompt, and `dsv4ops encode`."""

import json

import pytest
from typer.testing import CliRunner

from orchestrator.cli.prompts.encode import app
from orchestrator.encoding import NoReference, load_request, render
from orchestrator.encoding.controls import ASSISTANT, BOS, END_THINK, EOS, THINK, USER
from orchestrator.errors import BadInput

ASK = {"role": "user", "content": "Q"}
HISTORY = [ASK, {"role": "assistant", "reasoning_content": "R", "content": "A"}, ASK]
TOOLS = [{"type": "function", "function": {"name": "f"}}, {"type": "function", "function": {"name": "g"}}]
THINKING = {"thinking": {"type": "enabled"}}


def turns(**request):
    prompt = render(request)
    return prompt[prompt.index(USER) :].replace(USER, "[U]").replace(ASSISTANT, "[A]").replace(EOS, "[E]")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tools": TOOLS}, "[U]Q[A]</think>A[E][U]Q[A]</think>"),
        (THINKING, "[U]Q[A]</think>A[E][U]Q[A]<think>"),
        ({**THINKING, "tools": TOOLS}, "[U]Q[A]<think>R</think>A[E][U]Q[A]<think>"),
        ({**THINKING, "tools": TOOLS, "tool_choice": "none"}, "[U]Q[A]</think>A[E][U]Q[A]<think>"),
    ],
)
def test_old_reasoning_is_kept_only_when_thinking_with_tools_on_offer(fields, expected):
    assert turns(messages=HISTORY, **fields) == expected


@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({}, False),
        ({"reasoning_effort": "minimal"}, True),
        ({"reasoning_effort": "none"}, False),
        ({"reasoning": {"enabled": True}}, True),
        ({"thinking": {"type": "disabled"}, "reasoning_effort": "max"}, False),
        ({**THINKING, "chat_template_kwargs": {"thinking": False}}, False),
        ({"chat_template_kwargs": {"thinking": True}, "reasoning_effort": None, "tools": None}, True),
    ],
)
def test_every_dialect_sets_the_mode(fields, thinks):
    assert render({"messages": [ASK], **fields}) == f"{BOS}{USER}Q{ASSISTANT}{THINK if thinks else END_THINK}"


def test_effort_text_is_one_level_apart_between_the_revisions():
    def at(effort, revision):
        return render({"messages": [ASK], **THINKING, "reasoning_effort": effort}, revision)

    assert at(None, "preview") == at("high", "preview") == at(None, "0731") == at("low", "0731")
    assert at("max", "preview") == at("high", "0731") == at("xhigh", "0731")
    assert len({at(effort, "0731") for effort in ("low", "high", "max")}) == 3


def test_calls_keep_their_order_whatever_their_ids():
    ids = [f"c{number}" for number in range(12, 0, -1)]
    calls = [{"id": name, "function": {"name": "f", "arguments": {"which": f"({name})"}}} for name in ids]
    results = [{"role": "tool", "tool_call_id": name, "content": f"[{name}]"} for name in reversed(ids)]

    prompt = render({"messages": [ASK, {"role": "assistant", "tool_calls": calls}, *results]})

    places = [prompt.index(mark.format(name)) for mark in ("({})", "[{}]") for name in ids]
    assert places == sorted(places)


def test_a_named_choice_shows_that_tool_alone():
    prompt = render({"messages": [ASK], "tools": TOOLS, "tool_choice": {"function": {"name": "g"}}})
    assert '"name": "g"' in prompt
    assert '"name": "f"' not in prompt


def test_quick_tasks_end_the_prompt():
    assert turns(messages=[ASK], task="title") == "[U]Q<｜title｜>"
    assert turns(messages=[ASK], task="action") == "[U]Q[A]</think><｜action｜>"
    with pytest.raises(NoReference, match="must follow a user message"):
        render({"messages": HISTORY[:2], "task": "title"})


def test_an_unknown_revision_is_refused():
    with pytest.raises(BadInput, match="revision"):
        render({"messages": [ASK]}, "0901")


def encode(tmp_path, text, *options):
    (tmp_path / "request.json").write_text(text)
    return CliRunner().invoke(app, [str(tmp_path / "request.json"), *options])


def test_encode_prints_the_prompt_byte_for_byte(tmp_path):
    request = {"messages": [{"role": "user", "content": "a\r\n\x1b[0m é"}], "reasoning_effort": "high"}
    result = encode(tmp_path, json.dumps(request), "--checkpoint", "0731")
    assert (result.exit_code, result.stdout_bytes) == (0, render(request, "0731").encode())
    assert "\x1b[0m" in render(request, "0731") != render(request, "preview")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{\n,", "request.json:2: not valid JSON"),
        ("[]", "neither a request"),
        ('{"messages": [{"role": "tool", "tool_call_id": "x", "content": ""}]}', "the reference encoder rejects"),
    ],
)
def test_encode_names_what_is_wrong_with_a_request(tmp_path, text, cause):
    result = encode(tmp_path, text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def nested_tool(depth):
    """A request that is this deep, as JSON text."""
    schema = '{"type": "object", "a": ' + '{"a": ' * (depth - 6) + "{}" + "}" * (depth - 5)
    tool = f'{{"type": "function", "function": {{"name": "f", "parameters": {schema}}}}}'
    return f'{{"messages": [{{"role": "user", "content": "x"}}], "tools": [{tool}]}}'


@pytest.mark.parametrize(("name", "depth"), [("a.json", 129), ("a.json", 900), ("a.json", 10**5), ("a.yaml", 900)])
def test_nesting_is_taken_up_to_the_limit_and_refused_past_it(tmp_path, name, depth):
    (tmp_path / name).write_text(nested_tool(128))
    assert render(load_request(tmp_path / name)).count('{"a": ') == 122
    (tmp_path / name).write_text(nested_tool(depth))
    with pytest.raises(BadInput, match=f"{name}: .* deep"):
        load_request(tmp_path / name)
