"""The demo's longer story, on real SGLang. It ends by itself if a command exits otherwise than it should."""

import os
import re
import subprocess

import pytest

from orchestrator.lab.hosts import Lab
from orchestrator.lab.serving import take_down
from tests.fleetkit import CLI

pytestmark = [pytest.mark.lab, pytest.mark.real, pytest.mark.full]


def test_a_forgotten_conversation_is_traced_to_its_patch_and_fixed():
    lab = Lab("test-forgetting")
    take_down(lab)
    env = {**os.environ, "DSV4OPS_LAB": lab.name}
    try:
        demo = subprocess.run(
            [*CLI, "demo", "--forgetting"], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
    finally:
        take_down(lab)
    assert demo.returncode == 0, demo.stdout
    _, _, symptom, trace, verify, bisect, rollout, audit, _ = re.split(r"\n== \d\. ", demo.stdout)
    assert "does not read the first turn" in symptom
    assert "intact: " in trace
    assert re.search(r"fail +replay ", verify)
    assert "culprit: fast-decode\n" in bisect
    assert "and 0 failed" in rollout
    assert "the model reads the first turn" in rollout
    assert "\nclean: " in audit
