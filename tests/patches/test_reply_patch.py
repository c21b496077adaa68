"""SGLang's real chat handler must read a reply as deepseek-recipe does, wherever the stream is cut."""

from random import Random

import pytest

from orchestrator.encoding.replies import SCRIPTS, call_block, invoke
from tests.patches.encoding_bench import NEW, OLD, V3_2, enabled
from tests.patches.replies import Reply, asking, by_recipe, random_request

pytestmark = pytest.mark.runtime

CALL = invoke("write", {"path": "beds.md"})
FAULTS = {
    "text before a call": asking("I will look in the plan now." + call_block(CALL), steps=[5]),
    "a negative number": asking(call_block(invoke("ls", {"n": -7}))),
    "several calls in one piece": asking(
        call_block(invoke("ls", {}), *(invoke("ls", {"n": n}) for n in (42, -7))), steps=[69]
    ),
    "a call before the reasoning ends": asking("The plan is in a note." + call_block(CALL), thinks=True),
    "whitespace around a string": asking(call_block(invoke("write", {"text": "    pass\n"}))),
    "a reply that ends like a tag": asking("so a <"),
}


def misread(worker, requests):
    return [
        name
        for name, request in requests.items()
        if not worker.reply(True, **request) == worker.reply(False, **request) == by_recipe(request)
    ]


def test_stock_has_each_fault_and_the_patch_alone_removes_it(benches):
    assert misread(benches[OLD].start(), FAULTS) == list(FAULTS)
    assert misread(benches[OLD].start(["reply-parsing"]), FAULTS) == []


def test_the_reply_check_fires_on_stock_for_just_the_scripts_that_name_the_patch(benches):
    failing = {name: result for name, result in benches[OLD].start().replies().items() if result.status != "pass"}
    assert list(failing) == [script.name for script in SCRIPTS if script.stock_misreads != "nothing"]
    assert {result.fixed_by for result in failing.values()} == {("reply-parsing",)}
    assert "calls\n" in failing["several-calls"].diff
    assert "DSML" in failing["arguments-of-every-type"].diff


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize("version", [OLD, NEW])
def test_the_reply_check_is_quiet_on_the_shipped_stacks(benches, version, incremental):
    worker = benches[version].start(enabled(version), args={"incremental_streaming_output": incremental})
    assert [result.status for result in worker.replies().values()] == ["pass"] * len(SCRIPTS)


@pytest.mark.parametrize("version", [OLD, NEW])
def test_random_replies_are_read_as_recipe_reads_them_wherever_they_are_cut(benches, version):
    requests = FAULTS | {seed: random_request(seed) for seed in range(150)}
    assert misread(benches[version].start(enabled(version)), requests) == []


def test_a_reply_that_is_cut_off_is_the_same_streamed_and_whole_and_leaks_no_markup(benches):
    worker = benches[OLD].start(enabled(OLD))
    for seed in range(100):
        request = random_request(seed)
        request["script"]["cut_off"] = Random(seed).randint(1, 60)
        whole = worker.reply(False, **request)
        assert worker.reply(True, **request) == whole
        assert (whole.finish, "DSML" in whole.reasoning + whole.content) == ("length", False)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_the_other_forms_of_a_call_that_stock_reads_still_work(benches, stream):
    worker = benches[OLD].start(["reply-parsing"])
    as_json = '<｜DSML｜invoke name="write">\n{"n": [1]}\n</｜DSML｜invoke>'
    no_json = invoke("ls", {"n": 0}).replace(">0<", ">many<")
    block = call_block('<｜DSML｜invoke name="ls"/>', as_json, no_json)
    calls = [["ls", {}], ["write", {"n": [1]}], ["ls", {"n": "many"}]]

    assert worker.reply(stream, **asking(f"<think>why</think>{block}")) == Reply("why", "", calls, "tool_calls")
    assert worker.reply(stream, **asking(call_block())) == Reply("", "", [], "stop")
    assert worker.reply(stream, **asking("a b</think>c", True), stream_reasoning=False) == Reply("a b", "c", [], "stop")


def test_a_continuation_keeps_its_first_newline(benches):
    begun = [{"role": "user", "content": "List."}, {"role": "assistant", "content": "1. leeks", "prefix": True}]
    assert benches[OLD].start(enabled(OLD)).split(True, "\n2. kale", messages=begun) == ("", "\n2. kale")


def test_deepseek_v3_2_is_read_as_before(benches):
    def replies(patches):
        worker = benches[OLD].start(patches, args=V3_2)
        return [worker.reply(stream, **request) for request in FAULTS.values() for stream in (False, True)]

    assert replies(["reply-parsing"]) == replies([])
