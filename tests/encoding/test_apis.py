"""Requests of the Messages and Responses APIs get the prompt that deepseek-recipe's own converters give them."""

import json
from random import Random

import deepseek_recipe as dr
import pytest

from orchestrator.encoding import load_cases, load_request, render
from orchestrator.encoding.apis import as_chat
from orchestrator.errors import BadInput

OPTIONS = dr.ConversionOptions().with_model_alias("m", dr.ModelVersion.DeepseekV4Pro)
SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}}
ASK = {"role": "user", "content": "Q"}


def parts(random, kind):
    return [{"type": kind, "text": text} for text in random.sample(["leeks", " é\n", "a<b"], random.randint(1, 2))]


def said(random, kind):
    return parts(random, kind) if random.random() < 0.6 else "kale"


def of_messages(random):
    turns = [{"role": "user", "content": said(random, "text")}]
    for turn in range(random.randrange(4)):
        ids = [f"id{turn}{place}" for place in range(random.randrange(3))]
        thoughts = [{"type": "thinking", "thinking": "Hm.", "signature": ""}] * random.randrange(3)
        calls = [{"type": "tool_use", "id": id, "name": "read", "input": {"page": id}} for id in ids]
        results = [{"type": "tool_result", "tool_use_id": id, "content": said(random, "text")} for id in ids]
        turns.append({"role": "assistant", "content": [*thoughts, *parts(random, "text"), *calls]})
        turns.append({"role": "user", "content": results + parts(random, "text") * (not ids or random.random() < 0.3)})
    request = {"messages": turns, "max_tokens": 9, "output_config": {"effort": random.choice(["low", "high", "max"])}}
    request["thinking"] = {"type": random.choice(["adaptive", "disabled"])}
    optional = {
        "system": [{"type": "text", "text": "x-anthropic-billing-header: n=1;"}, *parts(random, "text")],
        "tools": [{"name": "read", "description": "Read.", "input_schema": SCHEMA}],
    }
    return request | {key: value for key, value in optional.items() if random.random() < 0.7}


def of_responses(random):
    items = [{"role": random.choice(["user", "developer"]), "content": said(random, "input_text")}]
    for turn in range(random.randrange(4)):
        ids = [f"id{turn}{place}" for place in range(random.randrange(3))]
        thought = {"type": "reasoning", "summary": [], "content": parts(random, "reasoning_text")}
        items += [thought] * random.randrange(2) + [{"role": "assistant", "content": said(random, "output_text")}]
        items += [{"type": "function_call", "call_id": id, "name": "read", "arguments": '{"page": 1}'} for id in ids]
        items += [{"type": "function_call_output", "call_id": id, "output": said(random, "input_text")} for id in ids]
        items += [{"role": "user", "content": said(random, "input_text")}] * (not ids)
    optional = {
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "read", "description": "Read.", "parameters": SCHEMA}],
        "text": {"format": {"type": "json_schema", "name": "page", "schema": SCHEMA}},
    }
    request = {"input": items, "reasoning": {"effort": random.choice(["none", "low", "high"])}}
    return request | {key: value for key, value in optional.items() if random.random() < 0.6}


@pytest.mark.parametrize(("make", "api"), [(of_messages, dr.MessagesRequest), (of_responses, dr.ResponsesRequest)])
def test_random_requests_get_recipes_prompt(make, api):
    for seed in range(300):
        request = make(Random(seed))
        conversation = api({**request, "model": "m"}).convert(OPTIONS).conversation
        assert render(request, "0731") == dr.DeepseekV4Encoding().render_conversation(conversation).prompt, seed


@pytest.mark.parametrize("make", [of_messages, of_responses])
def test_a_saved_request_of_either_api_is_a_case(make, tmp_path):
    request = make(Random(5))
    (tmp_path / "saved.json").write_text(json.dumps(request))
    assert render(load_request(tmp_path / "saved.json")) == render(request)


def test_the_case_of_a_role_does_not_hide_the_api():
    assert render({"system": "S", "messages": [{**ASK, "role": "User"}]}) == render({"system": "S", "messages": [ASK]})


def test_a_chat_request_is_left_alone_even_with_a_stray_key():
    stray = {"messages": [{"role": "system", "content": "S"}, ASK], "system": "other", "input": "x"}
    for request in (stray, *(case.request for case in load_cases())):
        assert as_chat(request) == request


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"input": "secret", "previous_response_id": "resp_1"}, "only the server has the earlier turns"),
        ({"input": [{"type": "item_reference", "id": "secret"}]}, r"input\[0\].type"),
        ({"system": [{"type": "text"}], "messages": [ASK]}, 'needs "text"'),
        ({"system": [{"text": "secret"}], "messages": [ASK]}, r"system\[0\].type: is missing"),
    ],
)
def test_what_has_no_prompt_is_refused_without_quoting_it(request_, words):
    with pytest.raises(BadInput, match=words) as raised:
        render(request_)
    assert "secret" not in raised.value.in_one_line
