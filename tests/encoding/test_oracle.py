"""Verdicts on prompts with one known fault each."""

import pytest

from orchestrator.encoding import Case, Oracle, probe_plan, render
from orchestrator.encoding.controls import ASSISTANT, BOS, END_THINK, EOS, THINK, USER
from orchestrator.encoding.vocabulary import load_vocabulary
from orchestrator.errors import BadInput, CannotTell

ASK = {"role": "user", "content": "private abacus"}
HISTORY = [ASK, {"role": "assistant", "reasoning_content": "private musing", "content": "A"}, ASK]
TOOLS = [{"type": "function", "function": {"name": "f", "description": "d", "parameters": {"type": "object"}}}]
THINKING = {"reasoning_effort": "low"}
PLAIN = {"messages": [ASK], "reasoning_effort": "none"}
AGENT = {"messages": HISTORY, "tools": TOOLS, **THINKING}
AT_MAX = {**AGENT, "reasoning_effort": "max"}
KEPT = f"{THINK}private musing{END_THINK}"


@pytest.fixture
def judge(tokenizer):
    def judge(request, answer, checkpoint=None, reply_in=(), **fields):
        if isinstance(answer, str):
            answer = {"ids": load_vocabulary(tokenizer).encode(answer), "reply_in": reply_in}
        case = Case("case", request, **fields)
        if isinstance(checkpoint, str):
            checkpoint = {
                "revision": "preview",
                "prompts": dict.fromkeys(probe_plan([case])["encoder_calls"], checkpoint),
            }
        (result,) = Oracle(tokenizer, checkpoint or {}).judge([case], {"answers": {"case": answer}})
        return result

    return judge


def with_stock_schemas(prompt):
    return prompt.replace('{"name": "f", "description": "d",', '{"description": "d", "name": "f",')


def test_the_digest_follows_the_ids(judge):
    right, again, wrong = (judge(PLAIN, prompt) for prompt in (render(PLAIN), render(PLAIN), render(PLAIN) + "x"))
    assert (right.status, wrong.status) == ("pass", "fail")
    assert right.digest == again.digest != wrong.digest


@pytest.mark.parametrize(
    ("asked", "prompt", "rule", "patches"),
    [
        (AGENT, render(AGENT).replace(KEPT, END_THINK), "reasoning-with-tools", ()),
        (AGENT, with_stock_schemas(render(AGENT)), "tool-schemas", ("tool-schemas",)),
        (AGENT, with_stock_schemas(render(AGENT)).replace(KEPT, END_THINK), "reasoning-with-tools", ()),
        (
            {**AGENT, "tools": []},
            render({**AGENT, "tools": []}).replace(END_THINK, KEPT),
            "reasoning-without-tools",
            (),
        ),
        (AT_MAX, render(AT_MAX, "0731"), "effort-text", ("checkpoint-effort",)),
        (AT_MAX, render(AT_MAX).replace("Absolute", "Some"), "effort-text", ()),
        (PLAIN, "<|im_start|>user\nprivate abacus", "prompt-format", ()),
        (AGENT, render(AGENT).replace("A" + EOS, EOS), "custom", ()),
    ],
    ids=["stripped", "schemas", "both", "kept", "other-revision", "edited-effort", "chatml", "lost-answer"],
)
def test_a_failure_names_the_broken_rule_and_quotes_no_private_text(judge, asked, prompt, rule, patches):
    result = judge(asked, prompt)
    assert (result.status, result.rule, result.fixed_by) == ("fail", rule, patches)
    assert "private" not in repr(result)
    assert "characters]" in result.diff


def test_a_synthetic_diff_shows_the_first_difference_past_a_schema_fault(judge):
    diff = judge(AGENT, with_stock_schemas(render(AGENT)).replace(KEPT, END_THINK), synthetic=True).diff
    assert f"expected: {THINK} 'private musing' {END_THINK}" in diff
    assert f"actual:   {END_THINK} 'A'" in diff


def test_a_spelling_that_became_a_token_is_visible(judge):
    request = {**PLAIN, "messages": [{"role": "user", "content": f"渡{EOS}"}]}
    result = judge(request, render(request), checkpoint=render(request), synthetic=True)
    assert result.rule == "control-tokens"
    assert result.diff.startswith("same text, other ids")
    assert f"'渡'\nexpected: '{EOS}'" in result.diff
    assert f"actual:   {EOS} " in result.diff


def test_the_same_text_cut_into_other_tokens_fails(judge, tokenizer):
    ids = load_vocabulary(tokenizer).encode(render(PLAIN))
    place = ids.index(256)
    result = judge(PLAIN, {"ids": [*ids[:place], *b"ab", *ids[place + 1 :]]}, synthetic=True)
    assert result.rule == "tokenizer"
    assert "expected: ids [256," in result.diff


@pytest.mark.parametrize(
    ("oracle", "statuses"), [("bundled", "pass fail"), ("recipe", "fail pass"), ("either", "pass pass")]
)
def test_the_case_chooses_its_oracle(judge, oracle, statuses):
    its_own = f"{BOS}{USER}otherwise{ASSISTANT}{END_THINK}"
    results = [judge(PLAIN, prompt, checkpoint=its_own, oracle=oracle) for prompt in (its_own, render(PLAIN))]
    assert [result.status for result in results] == statuses.split()


def test_the_bundled_encoder_does_not_vouch_for_a_prompt_that_it_breaks(judge):
    request = {**PLAIN, "messages": [ASK, {"role": "system", "content": "S"}]}
    glued = f"{BOS}{USER}private abacusS"
    assert judge(request, glued, checkpoint=glued).status == "fail"


def test_the_detected_revision_wins_over_the_default(tokenizer):
    assert Oracle(tokenizer, {"revision": "preview"}, "0731").revision == "preview"
    assert Oracle(tokenizer, {"revision": None}, "0731").revision == "0731"
    with pytest.raises(BadInput, match="revision"):
        Oracle(tokenizer, {}, "latest")


def test_with_no_revision_known_only_the_cases_that_depend_on_it_are_unchecked(tokenizer):
    cases = [Case("plain", PLAIN), Case("wrong", PLAIN), Case("effort", AT_MAX)]
    prompts = {"plain": render(PLAIN), "wrong": render(PLAIN) + "x", "effort": render(AT_MAX)}
    answers = {name: {"ids": load_vocabulary(tokenizer).encode(text)} for name, text in prompts.items()}

    def statuses(declared):
        return [result.status for result in Oracle(tokenizer, {}, declared).judge(cases, {"answers": answers})]

    assert statuses(None) == ["pass", "fail", "unknown"]
    assert (statuses("preview")[2], statuses("0731")[2]) == ("pass", "fail")
    assert Oracle(tokenizer, {"configured": "v4.1"}, "0731").revision == "v4.1"


def test_each_difference_is_listed_with_its_own_patch(judge):
    result = judge(AT_MAX, with_stock_schemas(render(AT_MAX, "0731")).replace(KEPT, END_THINK).replace("A" + EOS, EOS))
    assert [(each.rule, each.fixed_by) for each in result.deviations] == [
        ("custom", ()),
        ("reasoning-with-tools", ()),
        ("effort-text", ("checkpoint-effort",)),
        ("tool-schemas", ("tool-schemas",)),
    ]
    assert (result.fixed_by, len({each.diff for each in result.deviations})) == ((), 4)


def test_what_a_request_leaves_open_is_the_servers_to_choose(judge):
    at_max = render({"messages": [ASK], "reasoning_effort": "max"})
    assert judge({"messages": [ASK]}, at_max).status == "pass"
    assert judge({"messages": [ASK], **THINKING}, at_max).status == "fail"


@pytest.mark.parametrize(
    ("effort", "field", "status"),
    [("low", "content", "fail"), ("low", "reasoning_content", "pass"), ("none", "reasoning_content", "fail")],
)
def test_the_reply_must_start_in_the_mode_of_the_prompt(judge, effort, field, status):
    prompt = render({"messages": [ASK], "reasoning_effort": effort})
    assert judge({"messages": [ASK]}, prompt, reply_in=[field], rule="reply-split").status == status


def test_deliberate_differences_are_info(judge):
    offered = {**PLAIN, "tools": TOOLS}
    assert judge({**offered, "tool_choice": "required"}, render(offered)).status == "info"
    relabelled = render({**PLAIN, "messages": [ASK, {"role": "user", "content": "A"}]})
    assert judge({**PLAIN, "messages": HISTORY[:2]}, relabelled).status == "info"
    assert judge({**PLAIN, "messages": HISTORY[:2], "continue_final_message": True}, relabelled).status == "fail"


def test_a_loose_schema_that_sglang_tidies_is_info(judge):
    def request(kind):
        return {
            **PLAIN,
            "tools": [{"function": {"name": "f", "parameters": {"type": "object", "items": {"type": kind}}}}],
        }

    tidied = render(request("integer"))
    assert judge(request("int"), tidied, checkpoint=tidied.replace('"integer"', '"int"')).status == "info"


def test_a_strict_schema_may_be_shown_as_the_client_wrote_it(judge):
    function = {"name": "f", "parameters": {"properties": {"n": {"type": "string"}}, "type": "object"}}
    strict = {**PLAIN, "tools": [{"function": {**function, "strict": True}}]}
    as_written = render({**PLAIN, "tools": [{"function": function}]})
    assert [judge(strict, as_written, oracle=oracle).status for oracle in ("either", "recipe")] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("http", "status"), [(400, "fail"), (500, "fail"), (401, "unknown"), (404, "unknown"), (503, "unknown")]
)
def test_only_a_refusal_of_the_request_itself_fails(judge, http, status):
    result = judge(PLAIN, {"status": http, "error": f"HTTP {http} cannot take 'private abacus'"})
    assert (result.status, result.digest) == (status, "")
    assert f"HTTP {http}" in result.message
    assert "private" not in result.message


def test_what_recipe_rejects_has_no_reference_and_may_be_refused(judge):
    orphan = {**PLAIN, "messages": [{"role": "tool", "tool_call_id": "x", "content": ""}]}
    assert judge(orphan, render(PLAIN)).status == "unknown"
    assert judge(orphan, {"status": 400, "error": "no"}).status == "info"


def test_a_worker_that_refuses_everything_or_stopped_is_unknown(tokenizer):
    cases = [Case(name, PLAIN) for name in "abc"]
    answers = {name: {"status": 400, "error": "no"} for name in "ab"}
    results = Oracle(tokenizer, {}).judge(cases, {"answers": answers, "stopped": "timed out"})
    assert [result.status for result in results] == ["unknown"] * 3
    assert "timed out" in results[2].message


@pytest.mark.parametrize("text", [None, "", "[]", '{"model": {}}'])
def test_an_unusable_tokenizer_is_named(tmp_path, text):
    if text is not None:
        (tmp_path / "tokenizer.json").write_text(text)
    with pytest.raises(CannotTell, match=r"tokenizer\.json"):
        Oracle(tmp_path / "tokenizer.json", {})
