"""Real clients hold conversations on the Messages and Responses APIs. Each prompt must be deepseek-recipe's."""

import json
import re

import anthropic
import deepseek_recipe as dr
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from orchestrator.encoding.replies import call_block, invoke
from tests.patches.encoding_bench import NEW, OLD, V3_2, enabled
from tests.patches.encoding_checkpoints import july_checkpoint
from tests.patches.replies import OPTIONS

pytestmark = pytest.mark.runtime

VERSIONS = pytest.mark.parametrize("version", [OLD, pytest.param(NEW, marks=pytest.mark.full)])
TOOLS = [{"name": "open_note", "description": "Open a note.", "input_schema": {"type": "object"}}]
SYSTEM = [{"type": "text", "text": text} for text in ("x-anthropic-billing-header: n=1;", "You garden.", "Be brief.")]
LOOP = [
    "It is in a note.</think>" + call_block(invoke("open_note", {"path": "beds.md"})),
    "Two more.</think>One moment." + call_block(*(invoke("open_note", {"page": page}) for page in (-1, 2))),
    "Found.</think>The north bed.",
    "Easy.</think>Yes.",
]
ANSWERS = ["Barnaby.", "ybanraB.", "Seven."]
QUESTIONS = ["Name the scarecrow.", "Spell that backwards.", "How many letters?"]


@pytest.fixture(scope="module")
def start(benches, tmp_path_factory):
    """On a 0731 checkpoint, whose effort paragraphs are recipe's."""
    model = july_checkpoint(benches[OLD].runtime.model, tmp_path_factory.mktemp("july"))

    def start(version, without=None, **setting):
        patches = [name for name in enabled(version) if name != without]
        return benches[version].start(patches, model=model, **setting)

    return start


@pytest.fixture(scope="module")
def is_recipes(benches):
    tokenizer = dr.Tokenizer.from_file(str(benches[OLD].runtime.model / "tokenizer.json"))
    encoding = dr.DeepseekV4Encoding().with_tokenizer(tokenizer)
    return lambda worker, request: worker.last_prompt() == encoding.encode(request.convert(OPTIONS).conversation)


def texts(kind, *words):
    return [{"type": kind, "text": word} for word in words]


def with_rising_ids(request):
    """Recipe sorts calls by id, and SGLang's ids are random."""
    numbers = {}
    return re.sub(r"call_\w{8,}", lambda id: f"call_{numbers.setdefault(id[0], len(numbers))}", json.dumps(request))


def tool_loop(worker, stream):
    """Yields each request, and the blocks of its reply."""
    client = anthropic.Anthropic(base_url=worker.endpoint.url, api_key="none", max_retries=0)
    request = {"model": "served", "system": SYSTEM, "tools": TOOLS, "messages": []}
    request |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}
    said = texts("text", "Look it up.", "Which bed has the leeks?")
    for text in LOOP:
        request["messages"].append({"role": "user", "content": said})
        counted = client.messages.count_tokens(**request).input_tokens
        options = {"max_tokens": 2000, "extra_body": {"script": {"text": text, "steps": [3]}}}
        if stream:
            with client.messages.stream(**request, **options) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**request, **options)
        assert counted == len(worker.last_prompt())
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        yield dr.MessagesRequest(with_rising_ids({**request, "max_tokens": 2000})), blocks
        request["messages"].append({"role": "assistant", "content": blocks})
        calls = [block for block in blocks if block["type"] == "tool_use"]
        results = [(call["id"], texts("text", str(call["input"]), "leeks: north")) for call in calls]
        said = [{"type": "tool_result", "tool_use_id": id, "content": parts} for id, parts in results] or "Sure?"


@VERSIONS
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_tool_loop_on_messages_keeps_its_reasoning(start, is_recipes, version, stream):
    worker, replies = start(version), []
    for request, blocks in tool_loop(worker, stream):
        assert is_recipes(worker, request)
        replies.append([block.get("thinking") or block.get("text") or block["input"] for block in blocks])
    assert replies == [
        ["It is in a note.", {"path": "beds.md"}],
        ["Two more.", "One moment.", {"page": -1}, {"page": 2}],
        ["Found.", "The north bed."],
        ["Easy.", "Yes."],
    ]


@pytest.mark.parametrize(
    ("version", "patch"), [(OLD, "messages-thinking"), pytest.param(NEW, "system-blocks", marks=pytest.mark.full)]
)
def test_without_its_patch_no_prompt_of_messages_is_right(start, is_recipes, version, patch):
    worker = start(version, without=patch)
    assert [is_recipes(worker, request) for request, _ in tool_loop(worker, stream=False)] == [False] * len(LOOP)


@VERSIONS
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_tool_loop_on_chat_completions_keeps_its_reasoning(start, is_recipes, version, stream):
    worker, replies = start(version), []
    tools = [
        {"type": "function", "function": {"name": "open_note", "description": "", "parameters": {"type": "object"}}}
    ]
    request = {"model": "served", "tools": tools, "reasoning_effort": "high", "messages": []}
    said = [{"role": "user", "content": "Which bed has the leeks?"}]
    for text in LOOP:
        request["messages"] += said
        answer = worker.openai.chat.completions.create(
            **request, stream=stream, extra_body={"script": {"text": text, "steps": [3]}}
        )
        if stream:
            state = ChatCompletionStreamState()
            for chunk in answer:
                state.handle_chunk(chunk)
            answer = state.current_completion_snapshot
        assert is_recipes(worker, dr.ChatCompletionRequest(with_rising_ids(request)))
        message = answer.choices[0].message
        calls = message.tool_calls or []
        replies.append((message.reasoning_content, message.content or "", len(calls)))
        request["messages"].append(message.model_dump(exclude_none=True))
        said = [{"role": "tool", "tool_call_id": call.id, "content": call.function.arguments} for call in calls]
        said = said or [{"role": "user", "content": "Sure?"}]
    assert replies == [
        ("It is in a note.", "", 1),
        ("Two more.", "One moment.", 2),
        ("Found.", "The north bed.", 0),
        ("Easy.", "Yes.", 0),
    ]


def test_a_tool_loop_on_responses_keeps_its_reasoning(start, is_recipes):
    """SGLang 0.5.13 takes no function tools there."""
    worker = start(NEW)
    tools = [{"type": "function", "name": "open_note", "description": "Open a note.", "parameters": {"type": "object"}}]
    request = {"model": "served", "tools": tools, "reasoning": {"effort": "high"}, "input": []}
    said = [{"role": "user", "content": "Which bed has the leeks?"}]
    for text in LOOP:
        request["input"] += said
        reply = worker.openai.responses.create(**request, extra_body={"script": {"text": text}})
        assert is_recipes(worker, dr.ResponsesRequest(with_rising_ids(request)))
        request["input"] += [item.model_dump(exclude_none=True) for item in reply.output]
        calls = [item for item in reply.output if item.type == "function_call"]
        said = [{"type": "function_call_output", "call_id": call.call_id, "output": call.arguments} for call in calls]
        said = said or [{"role": "user", "content": "Sure?"}]
    assert [item.get("type") for item in request["input"]].count("function_call") == 3


def conversation(worker, by_id, effort):
    """Yields each request as it would be with its whole history, and the text of its reply."""
    history, previous = [], None
    for turn, (question, answer) in enumerate(zip(QUESTIONS, ANSWERS, strict=True)):
        asked = [{"role": "user", "content": texts("input_text", "Quick:", question) if turn else question}]
        history += asked
        request = {"model": "served", "instructions": f"This is turn {turn}."}
        sent = {"input": asked, "previous_response_id": previous} if by_id else {"input": history}
        sent |= {"reasoning": {"effort": effort}} if effort else {}
        script = {"text": f"Hm.</think>{answer}" if effort else answer}
        reply = worker.openai.responses.create(**request, **sent, extra_body={"script": script})
        yield dr.ResponsesRequest({**request, "input": history, "reasoning": {"effort": effort or "none"}}), reply
        history += [item.model_dump(exclude_none=True) for item in reply.output]
        previous = reply.id


@VERSIONS
@pytest.mark.parametrize("by_id", [True, False], ids=["by-id", "sent-back"])
def test_a_conversation_on_responses_has_each_turn_once(start, is_recipes, version, by_id):
    worker = start(version, args={"enable_response_store": True} if version == NEW else {})
    for effort in (None, "high"):
        for (request, reply), answer in zip(conversation(worker, by_id, effort), ANSWERS, strict=True):
            assert (is_recipes(worker, request), reply.output_text) == (True, answer)


def test_without_its_patch_responses_loses_the_conversation(start, is_recipes):
    worker = start(OLD, without="responses-history")
    assert [is_recipes(worker, request) for request, _ in conversation(worker, True, None)] == [True, False, False]


def test_responses_takes_a_developers_message_and_earlier_calls(start, is_recipes):
    items = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": "Leeks?"},
        {"role": "assistant", "content": "One moment."},
        {"type": "function_call", "call_id": "a", "name": "open_note", "arguments": '{"page": 1}'},
        {"type": "function_call_output", "call_id": "a", "output": "north"},
    ]
    worker = start(OLD)
    worker.openai.responses.create(model="served", input=items)
    assert is_recipes(worker, dr.ResponsesRequest({"model": "served", "input": items, "reasoning": {"effort": "none"}}))


def test_responses_splits_a_reply_that_thinks_by_default_and_refuses_what_it_cannot_show(start):
    ask = start(OLD, env={"SGLANG_DEFAULT_THINKING": "1"}).openai.responses.create
    assert ask(model="served", input="Why?", extra_body={"script": {"text": "Hm.</think>So."}}).output_text == "So."
    with pytest.raises(openai.BadRequestError, match="item_reference"):
        ask(model="served", input=[{"type": "item_reference", "id": "msg_1"}])


def test_other_models_get_the_prompts_they_got_before(benches):
    def prompts(patches):
        worker = benches[OLD].start(patches, args=V3_2)
        turns = (tool_loop(worker, stream=False), conversation(worker, True, "high"))
        return [worker.last_prompt() for each in turns for _ in each]

    assert prompts(enabled(OLD)) == prompts([])
