"""Each verdict, and the evidence that it takes."""

import json
import re

import pytest

from orchestrator.encoding import recipe, render
from orchestrator.encoding.chat import parse
from orchestrator.encoding.controls import ASSISTANT, BOS, END_THINK, EOS, THINK, USER
from orchestrator.encoding.vocabulary import load_vocabulary
from tests.trace.kit import ANSWER, FIRST, FOLLOW_UP, PHRASE, TOOLS, WRITE, chat, found, logged, one, run

FORMS = pytest.mark.parametrize("form", ["text", "json"])
RULES = {"role": "system", "content": " ".join(f"Rule {number}." for number in range(400))}
PAGE = {**ANSWER, "content": "".join(f"<td>{number}</td>\n" for number in range(400))}
LONG = chat(RULES, FIRST, PAGE, FOLLOW_UP)


def stock(request):
    """The prompt with the tool written as SGLang 0.5.13 writes it."""
    dumped = {"description": WRITE["description"], "name": "write", "parameters": WRITE["parameters"], "strict": False}
    return render(request).replace(json.dumps(WRITE), json.dumps(dumped))


def ids_of(request, tokenizer):
    return recipe.encode(parse(request), "preview", load_vocabulary(tokenizer))


@FORMS
def test_a_right_prompt_is_intact_and_points_at_verify(form):
    request = one(logged(chat(temperature=0.2), form=form))
    assert (request["verdict"], request["rid"], request["missing_turns"]) == ("intact", "r1", [])
    assert (request["thinking"], request["effort"], request["finish_reason"]) == (True, "low", "stop")
    assert request["sampling"] == {"temperature": 0.2}
    assert request["next"].endswith("dsv4ops verify --request request.json")


@pytest.mark.parametrize(("tools", "fate"), [({"tools": TOOLS}, "kept"), ({}, "dropped")])
def test_old_reasoning_follows_the_tools(tools, fate):
    report = run(logged(chat(**tools)), PHRASE).stdout
    assert f"{fate}, as the rule says" in report
    assert "intact: " in report


def test_reasoning_stripped_despite_tools_is_against_the_rule():
    request = chat(tools=TOOLS)
    log = logged(request, render(request).replace(f"{THINK}A grid will do.", ""))
    report = run(log, PHRASE).stdout
    assert "DROPPED, against the rule" in report
    assert "old reasoning is kept when the request offers tools" in report
    assert one(log)["missing_turns"] == []


def test_the_servers_defaults_in_the_log_are_no_difference():
    tool = {"description": WRITE["description"], "name": "write", "parameters": WRITE["parameters"], "strict": False}
    log = logged(chat(tools=[{"type": "function", "function": tool}], n=1), render(chat(tools=TOOLS)))
    assert one(log)["verdict"] == "intact"


def test_a_lone_follow_up_has_no_history():
    assert one(logged(chat(RULES, FOLLOW_UP)), "to a file")["verdict"] == "no-history"


@FORMS
def test_turns_that_the_encoder_lost_are_named(form):
    request = one(logged(chat(), render(chat(FOLLOW_UP)), form=form))
    assert request["verdict"] == "differs"
    assert [(turn["index"], turn["role"]) for turn in request["missing_turns"]] == [(0, "user"), (1, "assistant")]
    assert "expected: 'make a tic" in request["diff"]


def test_a_repeated_turn_must_be_there_each_time():
    said = {"role": "assistant", "content": "I go on"}
    request = one(logged(chat("go on", said, "go on"), f"{BOS}{ASSISTANT}{END_THINK}I go on{EOS}{USER}go on"), "go on")
    assert [turn["index"] for turn in request["missing_turns"]] == [0]


def test_a_known_fault_names_its_patch():
    request = one(logged(chat(tools=TOOLS), stock(chat(tools=TOOLS))))
    assert (request["verdict"], request["fixed_by"], request["missing_turns"]) == ("differs", ["tool-schemas"], [])
    assert "tool-schemas fixes this" in request["next"]


def test_a_vanished_developer_message_suggests_its_patch():
    request = one(logged(chat({"role": "developer", "content": "Be terse."}, FIRST), render(chat(FIRST))))
    assert "developer-role fixes this" in request["next"]
    assert [turn["text"] for turn in request["missing_turns"]] == ["Be terse."]


def test_the_checkpoint_decides_the_effort_text():
    request = chat(reasoning_effort="high")
    log = logged(request, render(request, "0731"))
    assert "--checkpoint 0731" in one(log)["notes"][0]
    assert one(log)["fixed_by"][0] == "checkpoint-effort"
    assert one(log, PHRASE, "--checkpoint", "0731")["verdict"] == "intact"


@FORMS
def test_a_cut_prompt_is_partial(form):
    request = one(logged(LONG, level=2, form=form))
    assert (request["verdict"], request["missing_turns"]) == ("partial", [])
    assert [turn["state"] for turn in request["turns"]] == ["partly-visible", "not-visible", "partly-visible", "held"]


@FORMS
def test_a_fault_in_the_visible_part_of_a_cut_prompt_differs(form):
    request = chat(RULES, FIRST, tools=TOOLS)
    assert one(logged(request, stock(request), level=2, form=form))["fixed_by"] == ["tool-schemas"]


def test_ids_see_what_a_cut_text_hides(tokenizer):
    request = chat(FIRST, {**ANSWER, "content": "ab" * 1100}, FOLLOW_UP)
    log = logged(request, level=2, ids=ids_of(request, tokenizer))
    assert one(log)["verdict"] == "partial"
    assert one(log, PHRASE, "--tokenizer", tokenizer)["verdict"] == "intact"


def test_the_token_count_betrays_a_loss_in_the_cut_middle(tokenizer):
    lossy = chat(RULES, "make a", PAGE, FOLLOW_UP)
    right, wrong = (logged(LONG, render(each), level=2, ids=ids_of(each, tokenizer)) for each in (LONG, lossy))
    assert one(right, PHRASE, "--tokenizer", tokenizer)["verdict"] == "partial"
    assert "tokens and the reference" in one(wrong, PHRASE, "--tokenizer", tokenizer)["reason"]


def test_a_spelled_control_token_needs_the_ids(tokenizer):
    request = chat(FIRST, ANSWER, f"what does {EOS} mean?")
    naive = logged(request, ids=load_vocabulary(tokenizer).encode(render(request)))
    assert "spells a control token" in one(naive, code=3)["reason"]
    assert one(naive, PHRASE, "--tokenizer", tokenizer)["fixed_by"] == ["control-tokens"]
    sound = logged(request, ids=ids_of(request, tokenizer))
    assert one(sound, PHRASE, "--tokenizer", tokenizer)["verdict"] == "intact"


def test_cut_call_arguments_blame_nobody():
    call = {"id": "c", "type": "function", "function": {"name": "write", "arguments": json.dumps({"a": "\n" * 3001})}}
    result = {"role": "tool", "tool_call_id": "c", "content": "ok"}
    request = chat(FIRST, {"role": "assistant", "tool_calls": [call]}, result)
    assert "cut a call's arguments" in one(logged(request, level=2, form="json"), code=3)["reason"]


@pytest.mark.parametrize(
    ("log", "lacking"),
    [
        (logged(chat(), level=0), "level is below 2"),
        (logged(chat(), level=1, form="json"), "level is below 2"),
        (logged(chat())[1:], "lacks its Receive OpenAI line"),
        (logged(chat())[:2], "no Finish line"),
        ([*logged(chat())[:2], logged(chat())[2][:-40]], "Finish line is cut short"),
        (logged({"prompt": "once"}, "once"), "no chat request"),
        (logged(chat({"role": "critic", "content": "x"}), "x"), "no reference prompt: messages[0].role"),
    ],
)
def test_unknown_says_what_is_lacking(log, lacking):
    request = one(log, "--rid", "r1", code=3)
    assert request["verdict"] == "unknown"
    assert lacking in request["reason"]


def test_a_request_that_was_never_received_is_still_shown():
    request = one(logged(chat())[:1], code=3)
    assert (request["rid"], len(request["turns"])) == (None, 3)


def test_a_fault_in_either_role_counts_and_the_reply_is_decodes():
    log = logged(chat(), rid="p", prefill=True) + logged(chat(), render(chat(FOLLOW_UP)), rid="d")
    (request,) = found(log)
    assert (request["verdict"], request["rids"], request["completion_tokens"]) == ("differs", ["d", "p"], 9)


def test_the_schemas_patch_is_not_offered_for_reasoning_that_was_dropped():
    request = chat(tools=TOOLS)
    traced = one(logged(request, stock(request).replace(ANSWER["reasoning_content"], "")))
    assert (traced["verdict"], traced["fixed_by"]) == ("differs", [])
    patches = [(each["rule"], each["patch"]) for each in traced["differences"]]
    assert patches == [("reasoning-with-tools", None), ("tool-schemas", "tool-schemas")]
    assert re.search("no shipped patch fixes difference 1 .*\n.*tool-schemas fixes only difference 2", traced["next"])


def test_a_lost_turn_gets_no_patch_just_because_the_request_uses_what_one_is_about():
    answer = {"role": "assistant", "content": ANSWER["content"], "reasoning": "A grid will do."}
    traced = one(logged(chat(FIRST, answer, FOLLOW_UP, tools=TOOLS), render(chat(FOLLOW_UP, tools=TOOLS))))
    assert [each["patch"] for each in traced["differences"]] == [None]


def test_a_v4_1_log_is_judged_when_the_checkpoint_is_named():
    log = logged(chat(tools=TOOLS), render(chat(tools=TOOLS), "v4.1"))
    assert (one(log)["fixed_by"], "--checkpoint v4.1" in one(log)["notes"][0]) == ([], True)
    assert one(log, PHRASE, "--checkpoint", "v4.1")["verdict"] == "intact"


@pytest.mark.parametrize(
    ("field", "request_"),
    [
        ("reasoning", chat(FIRST, {**ANSWER, "reasoning_content": None}, FOLLOW_UP, tools=TOOLS)),
        ("thinking", {"messages": [FIRST, ANSWER, FOLLOW_UP]}),
        ("prefix", chat(FIRST, ANSWER)),
    ],
)
def test_what_the_router_drops_is_to_be_ruled_out_before_the_kernels(field, request_):
    first, then = one(logged(request_, room=7))["next"].splitlines()
    assert f'whether the client sends "{field}", which the router drops' in first
    assert then.startswith("if not, suspect kernels")
    assert "router" not in one(logged(request_, room=None))["next"]


def test_the_audits_own_requests_are_not_traced():
    to_tokenize = logged(chat(rid="dsv4ops-1"), room=None)[:1]
    assert len(found(to_tokenize + logged(chat()))) == 1
    assert [each["rid"] for each in found(logged(chat(user="dsv4ops-audit"), rid="a") + logged(chat(), room=8))] == [
        "r1"
    ]


@pytest.mark.parametrize(("room", "is_blamed"), [(7, True), (None, False)])
def test_reasoning_that_never_arrived_may_be_the_routers_doing(room, is_blamed):
    request = chat(FIRST, {**ANSWER, "reasoning_content": None}, FOLLOW_UP, tools=TOOLS)
    assert ("sglang-router drops" in str(one(logged(request, room=room))["notes"])) == is_blamed
    assert one(logged(chat(tools=TOOLS), room=room))["notes"] == []


@pytest.mark.parametrize(
    ("rid", "messages", "reason", "step"),
    [
        ("resp_1", [FIRST], "/v1/responses.*holds no assistant turn", "add-shipped responses-history"),
        ("resp_1", [FIRST, ANSWER, FOLLOW_UP], "/v1/responses.*holds 1 assistant turn", "dsv4ops verify"),
        ("r1", [FIRST], "/v1/messages.*holds no assistant turn", "look at the client"),
    ],
)
def test_a_prompt_without_its_messages_shows_whether_it_has_a_history(rid, messages, reason, step):
    traced = one(logged(chat(*messages), rid=rid, room=None)[1:], code=3)
    assert re.search(reason, traced["reason"])
    assert (step in traced["next"], "--capture" in traced["next"]) == (True, rid == "r1")


@pytest.mark.parametrize(
    ("lost", "reason", "step"), [("", "all 4 turns", "dsv4ops verify"), ("north", "3 of 4 turns", "lost turns")]
)
def test_a_request_that_no_reference_accepts_is_judged_by_its_turns(lost, reason, step):
    calls = [{"id": id, "function": {"name": "write", "arguments": "{}"}} for id in "ab"]
    asked, result = {"role": "assistant", "tool_calls": calls}, {"role": "tool", "content": "north"}
    whole = render(chat(FIRST, asked, *({**result, "tool_call_id": id} for id in "ab"), FOLLOW_UP, tools=TOOLS))
    interrupted = chat(FIRST, asked, {**result, "tool_call_id": "a"}, FOLLOW_UP, tools=TOOLS)
    traced = one(logged(interrupted, whole.replace(lost, "")), code=3)
    assert (traced["reason"], traced["notes"][0]) == (f"{reason} reached the prompt", "no result was sent for 1 call")
    assert step in traced["next"]
