"""One box with real SGLang, from nothing to fixed in six commands. No file is edited by hand."""

import pytest

from orchestrator.lab.box import CHECKOUT, HOST, PORTS
from orchestrator.lab.runtime import ensure_runtime
from tests.fleetkit import UNTIMED, the_box

pytestmark = [pytest.mark.lab, pytest.mark.real, pytest.mark.full, pytest.mark.timeout(3000)]
FORGETFUL = "speed-up-decode-attention"


def test_six_commands_fix_the_box(tmp_path):
    with the_box("test-real-box", tmp_path, ensure_runtime()) as box:
        before = box.process(HOST, PORTS["decode"])

        adopted = box.json("adopt", *box.login(HOST))
        assert (adopted["base"], adopted["matches"], len(adopted["patches"])) == ("0.5.13.post1", True, 3)

        findings = box.json("audit", expect=1)["findings"]
        assert not [each for each in findings if each["id"].startswith("env.") and each["severity"] != "info"]
        assert {"sglang/srt/entrypoints/openai/encoding_dsv4.py", "reasoning-with-tools"} <= {
            each["subject"] for each in findings if each["severity"] == "fail"
        }
        assert any("torch_native_backend.py" in each["message"] for each in findings if each["id"] == "code.commit")

        for gate, culprit in (("parity", FORGETFUL), ("encoding", "uncommitted")):
            assert box.json("bisect", "--gate", gate, "--allow-downtime", "--yes")["culprits"] == [[culprit]]
            assert box.process(HOST, PORTS["decode"])["argv"] == before["argv"]

        box.run("patch", "disable", FORGETFUL, "uncommitted")

        said = box.run("rollout", "--canary", "--allow-downtime", "--yes", *UNTIMED)
        assert said.stdout.startswith("after this rollout, the workers would run WITHOUT:")
        assert "the base changes" not in said.stdout
        assert (said.stdout + said.stderr).count("after a gap of") == 1

        after = box.process(HOST, PORTS["decode"])
        assert (after["cwd"], after["placed"], after["env"]["PATH"]) == (
            CHECKOUT,
            before["placed"],
            before["env"]["PATH"],
        )
        # The requests of the gates have pushed that line far back.
        assert "starting on the box" in box.run("logs", f"{HOST}/decode", "-n", "100000").stdout
        findings = box.json("audit", expect=1)["findings"]
        failing = {(each["id"], each["subject"]) for each in findings if each["severity"] == "fail"}
        assert {kind for kind, _ in failing} == {"encoding.deviation", "reply.misread"}
        assert ("encoding.deviation", "reasoning-with-tools") not in failing

        # What is left is wrong in SGLang itself.
        box.run("patch", "add-shipped", "--all")
        box.run("rollout", "--allow-downtime", "--yes")
        box.run("audit")
