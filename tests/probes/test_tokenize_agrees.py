"""On SGLang's own handlers, a case that goes to /tokenize gets the answer that the chat route would have given."""

import pytest

from orchestrator.encoding import load_cases, probe_plan
from orchestrator.lab.runtime import STACKS
from orchestrator.remote.sglang import prompts
from orchestrator.remote.sglang.limits import SoloLimits
from tests.patches.encoding_bench import enabled, open_bench

pytestmark = [pytest.mark.runtime, pytest.mark.full]


def outcomes(worker, limits):
    answers = prompts.collect(worker.endpoint, "any", probe_plan(load_cases()), limits)["answers"]
    return {case: answer.get("ids") or answer["status"] for case, answer in answers.items()}


@pytest.mark.parametrize("version", STACKS)
def test_with_and_without_the_shipped_patches(version):
    with open_bench(version) as bench:
        for patches in ([], enabled(version)):
            worker = bench.start(patches)
            by_chat = outcomes(worker, None)
            assert outcomes(worker, SoloLimits(256, 256)) == by_chat
            by_tokenize = {case: found for case, found in outcomes(worker, SoloLimits(0, 0)).items() if found}
            assert len(by_tokenize) > 0.85 * len(by_chat)
            assert by_tokenize == {case: by_chat[case] for case in by_tokenize}
