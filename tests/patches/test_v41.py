"""SGLang 1.0.1's own handlers, serving a stand-in for a V4.1 checkpoint."""

import pytest

from tests.patches.encoding_bench import NEW, OLD, enabled
from tests.patches.encoding_checkpoints import v41_checkpoint

pytestmark = pytest.mark.runtime

PARSERS = {"tool_call_parser": "deepseekv41", "reasoning_parser": "deepseek-v41"}


def start(benches, model, patches, **setting):
    return benches[NEW].start(patches, model=model, own_tokenizer=True, args=PARSERS, **setting)


def having(status, results):
    return {name for name, result in results.items() if result.status == status}


@pytest.fixture(scope="module")
def model(benches, tmp_path_factory):
    return v41_checkpoint(benches[NEW].runtime.model, tmp_path_factory.mktemp("v41"))


def test_the_shipped_patches_fix_its_faults_and_change_no_other_prompt(benches, model):
    stock = start(benches, model, []).audit()
    worker = start(benches, model, enabled(NEW))
    patched = worker.audit()

    assert {stock[name].rule for name in having("fail", stock)} == {"continuation", "system-blocks", "routed-responses"}
    assert having("fail", patched) | having("unknown", patched) == set()
    assert {name for name in stock if stock[name].digest != patched[name].digest} == having("fail", stock)
    assert {result.status for result in worker.replies("v4.1").values()} == {"pass"}


def test_the_parsers_of_v4_lose_its_calls_and_no_patch_is_named(benches):
    result = benches[OLD].start().replies("v4.1")["a-call"]
    assert ("whole" in result.wrong, result.fixed_by) == (True, ())


@pytest.mark.full
def test_thinking_by_default_reaches_its_engine(benches, model):
    def is_told(patches):
        worker = start(benches, model, patches, env={"SGLANG_DEFAULT_THINKING": "1"})
        return worker.chat(messages=[{"role": "user", "content": "Ready?"}])["require_reasoning"]

    assert (is_told([]), is_told(["default-thinking"])) == (False, True)


def test_its_own_encoder_comes_first_and_its_config_tells_the_revision_without_one(benches, model, tmp_path_factory):
    worker, lab = start(benches, model, enabled(NEW)), benches[NEW].runtime.model
    later = worker.audit(checkpoint_folder=v41_checkpoint(lab, tmp_path_factory.mktemp("later"), " tools>"))
    bare = worker.audit(checkpoint_folder=v41_checkpoint(lab, tmp_path_factory.mktemp("bare"), None))

    assert {"loop", "tools-without-system", "choice-named"} <= having("fail", later)
    assert "one-turn" in having("pass", later)
    assert "does not know this checkpoint's markup" in later["system-last"].message
    assert having("fail", bare) | having("unknown", bare) == set()
