"""Each encoding patch, on SGLang's real request handling: its fault shows without it and is gone with it."""

from collections import Counter

import pytest

from orchestrator.encoding import RULES, load_cases
from orchestrator.lab.runtime import STACKS
from orchestrator.stack import build_release, open_stack
from tests.patches.encoding_bench import NEW, OLD, ROOT, V3_2, enabled, open_bench
from tests.patches.encoding_checkpoints import july_checkpoint, with_encoder
from tests.patches.encoding_conversations import conversations

pytestmark = pytest.mark.runtime

BOTH = pytest.mark.parametrize("version", [OLD, NEW])
# A 1.0.1 worker takes seconds to load its tokenizer.
NEW_IF_FULL = pytest.mark.parametrize("version", [OLD, pytest.param(NEW, marks=pytest.mark.full)])
THINKS_BY_DEFAULT = {"SGLANG_DEFAULT_THINKING": "1"}
ASK = {"role": "user", "content": "Ready?"}
THINKING = {"chat_template_kwargs": {"thinking": True}}
APIS = {"chat": "Chat Completions", "messages": "Messages", "responses": "Responses"}
PLANTED = ROOT / "tests/encoding/planted"


def headers(version):
    patches = open_stack(ROOT, STACKS[version]).patches
    return {patch.name: patch.header for patch in patches if patch.header.kind != "kernel"}


def failing(results):
    assert not [result for result in results.values() if result.status == "unknown"]
    return {name: result for name, result in results.items() if result.status == "fail"}


def rules(results):
    return {result.rule for result in failing(results).values()}


@pytest.mark.parametrize(
    ("version", "name"),
    # The one fault that leaves no trace in a prompt or a reply has a test of its own below.
    [
        (version, name)
        for version in STACKS
        for name, header in headers(version).items()
        if header.kind == "encoding" and (version, name) != (NEW, "default-thinking")
    ],
)
def test_a_patch_alone_mends_its_cases_and_breaks_none(benches, version, name, tmp_path):
    bench = benches[version]
    setting = {}
    if name == "default-thinking":
        setting["env"] = THINKS_BY_DEFAULT
    if (version, name) == (OLD, "checkpoint-effort"):
        setting["model"] = july_checkpoint(bench.runtime.model, tmp_path)
    # The alias shows only where reasoning is kept, that is after a tool's schema.
    base = ["tool-schemas"] if name in ("reasoning-alias", "tool-choice", "messages-thinking") else []
    base += headers(version)[name].requires
    own = {case.name for case in load_cases() if name in RULES[case.rule].fixed_by}

    before = failing(bench.audit(base, **setting))
    after = failing(bench.audit([*base, name], **setting))

    assert own & before.keys()
    assert all(name in before[case].fixed_by for case in own & before.keys())
    assert not own & after.keys()
    assert after.keys() < before.keys()


@BOTH
def test_each_patch_applies_with_only_what_it_requires_and_can_be_left_out(version):
    stack = open_stack(ROOT, STACKS[version])
    everything = {patch.name for patch in stack.patches}
    selections = [everything]
    for name, header in headers(version).items():
        dependants = {other for other, its in headers(version).items() if name in its.requires}
        selections += [{name, *header.requires}, everything - {name} - dependants]

    releases = {build_release(stack, with_=on, without=everything - on).id for on in selections}

    assert len(releases) == len(selections)


@BOTH
def test_stock_fails_cases_the_stack_fails_none_and_the_docs_count_them(benches, version):
    page = (ROOT / "docs/shipped-patches.md").read_text()
    for label, patches in (("stock", []), ("patched", enabled(version))):
        results = benches[version].audit(patches)
        assert bool(failing(results)) == (label == "stock")
        counted = {
            title: [results[case.name] for case in load_cases() if case.api == api] for api, title in APIS.items()
        }
        for title, each in (counted | {"replies": benches[version].start(patches).replies().values()}).items():
            counts = Counter(result.status for result in each)
            assert f"| {version} | {label} | {title} | {counts['pass']} | {counts['info']} | {counts['fail']} |" in page


@BOTH
@pytest.mark.full
def test_the_built_release_fails_no_case(version):
    tree = build_release(open_stack(ROOT, STACKS[version])).tree()
    with open_bench(version, tree) as bench:
        worker = bench.start()
        assert worker.sglang.is_relative_to(tree)
        assert failing(worker.audit()) == {}


@BOTH
def test_the_stack_fails_no_case_with_other_defaults_and_no_grammar_backend(benches, version):
    env = {**THINKS_BY_DEFAULT, "SGLANG_DSV4_REASONING_EFFORT": "max"}
    assert failing(benches[version].audit(enabled(version), env=env, args={"grammar_backend": "none"})) == {}


@BOTH
def test_the_stack_fails_no_case_on_a_0731_checkpoint(benches, version, tmp_path):
    model = july_checkpoint(benches[version].runtime.model, tmp_path)
    assert failing(benches[version].audit(enabled(version), model=model)) == {}


@NEW_IF_FULL
def test_recipe_gives_the_same_verdicts_when_the_checkpoint_has_no_encoder(benches, version, tmp_path):
    for patches in ([], enabled(version)):
        by_recipe = benches[version].start(patches).audit(checkpoint_folder=tmp_path)
        assert failing(by_recipe).keys() == failing(benches[version].audit(patches)).keys()


@BOTH
def test_the_stack_agrees_with_the_references_on_random_conversations(benches, version):
    assert failing(benches[version].start(enabled(version)).audit(conversations(300))) == {}


@pytest.mark.parametrize("under", [[], enabled(OLD)], ids=["stock", "patched"])
@pytest.mark.parametrize(
    ("planted", "rule"),
    [
        ("strip-reasoning-with-tools", "reasoning-with-tools"),
        ("keep-reasoning-without-tools", "reasoning-without-tools"),
    ],
)
def test_a_planted_reasoning_fault_is_caught_and_named(benches, under, planted, rule):
    clean = rules(benches[OLD].audit(under))
    assert rules(benches[OLD].audit([*under, PLANTED / f"{planted}.patch"])) - clean == {rule}


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_thinking_by_default_splits_the_reply(benches, stream):
    request = {"messages": [ASK], "script": "why</think>answer"}
    assert benches[OLD].start(env=THINKS_BY_DEFAULT).split(stream, **request) == ("", "why</think>answer")
    assert benches[OLD].start(["default-thinking"], env=THINKS_BY_DEFAULT).split(stream, **request) == ("why", "answer")


@BOTH
def test_thinking_by_default_reaches_the_engine(benches, version):
    assert not benches[version].start(env=THINKS_BY_DEFAULT).chat(messages=[ASK])["require_reasoning"]
    worker = benches[version].start(["default-thinking"], env=THINKS_BY_DEFAULT)
    assert worker.chat(messages=[ASK])["require_reasoning"]
    assert not worker.chat(messages=[ASK], chat_template_kwargs={"thinking": False})["require_reasoning"]


@BOTH
def test_a_continuation_comes_back_where_the_prefix_ended(benches, version):
    worker = benches[version].start(enabled(version))
    begun = [ASK, {"role": "assistant", "reasoning_content": "Yes.", "content": "We", "prefix": True}]
    musing = [ASK, {"role": "assistant", "reasoning_content": "Are", "content": None, "prefix": True}]

    assert not worker.chat(messages=begun, **THINKING)["require_reasoning"]
    for stream in (False, True):
        assert worker.split(stream, messages=begun, script=" are", **THINKING) == ("", " are")
        assert worker.split(stream, messages=musing, script=" we</think>Yes", **THINKING) == (" we", "Yes")


def test_a_preview_checkpoint_gets_no_effort_text_unasked(benches):
    def added(worker):
        return len(worker.ids(messages=[ASK], **THINKING)) - len(worker.ids(messages=[ASK]))

    assert added(benches[NEW].start()) > 0
    assert added(benches[NEW].start(["checkpoint-effort"])) == 0


@NEW_IF_FULL
@pytest.mark.parametrize("source", [None, "def broken(", "open({marker!r}, 'w')"], ids=["absent", "broken", "unknown"])
def test_an_encoder_that_says_nothing_of_effort_changes_nothing_and_is_never_run(benches, version, source, tmp_path):
    marker = tmp_path / "ran"
    model = with_encoder(benches[version].runtime.model, tmp_path, source and source.format(marker=str(marker)))
    request = {"messages": [ASK], "reasoning_effort": "max", **THINKING}

    stock = benches[version].start(model=model).ids(**request)

    assert benches[version].start(["checkpoint-effort"], model=model).ids(**request) == stock
    assert not marker.exists()


@BOTH
@pytest.mark.parametrize(
    "other",
    [
        {"args": V3_2},
        {
            "args": {"tool_call_parser": None, "reasoning_parser": None},
            "chat_template": "{{ messages }} {{ tools }} {{ thinking }} {{ reasoning_effort }}",
        },
    ],
    ids=["deepseek-v3.2", "jinja"],
)
def test_other_models_get_the_prompts_they_got_before(benches, version, other):
    def outcomes(patches):
        results = benches[version].audit(patches, env=THINKS_BY_DEFAULT, **other)
        # Stock SGLang refuses these, or writes an object's address into their prompts.
        unstable = ("responses-parts", "responses-routed")
        return {name: result.digest for name, result in results.items() if name not in unstable}

    stock = outcomes([])

    assert len(set(stock.values())) > 40
    assert outcomes(enabled(version)) == stock
