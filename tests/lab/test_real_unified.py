"""One server of real SGLang and no router, as a unit and as a process that was started by hand."""

import shutil
from dataclasses import replace

import pytest

from orchestrator.lab.runtime import DATA
from orchestrator.lab.serving import MODEL_NAME, Layout
from tests.fleetkit import UNTIMED, real_fleet

pytestmark = [pytest.mark.lab, pytest.mark.real, pytest.mark.full, pytest.mark.timeout(2400)]
HOST = "server1"


@pytest.mark.parametrize("by_hand", [False, True], ids=["a unit", "by hand"])
def test_adopt_audit_trace_canary_rollback_and_bisect(tmp_path, by_hand):
    layout = replace(Layout.of_servers(1), by_hand=by_hand)
    with real_fleet("test-real-unified", tmp_path, "0.5.13.post1", layout=layout) as fleet:
        for folder in ("inventories", "patches"):
            shutil.rmtree(tmp_path / folder)
        before = fleet.process(HOST)

        def is_as_it_was():
            now = fleet.process(HOST)
            same = before.keys() if by_hand else ("argv", "cwd", "who")
            return {key: now[key] for key in same} == {key: before[key] for key in same}

        first = fleet.json("audit", *fleet.login(HOST), expect=1)
        assert {each["id"] for each in first["findings"] if each["severity"] == "fail"} == {
            "encoding.deviation",
            "reply.misread",
        }
        assert first["unchecked"] == []

        said = fleet.run("adopt", *fleet.login(HOST)).stdout
        assert ("started by hand" if by_hand else "unit sglang-dsv4") in said
        assert "equals the files that run" in said
        fleet.run("audit", "--only", "env,logging,code,fleet")

        fleet.worker(HOST).post("/configure_logging", {"log_requests": True, "log_requests_level": 3})
        turns = [("user", "Hello."), ("assistant", "Good day."), ("user", "Where did I leave the quince?")]
        messages = [{"role": role, "content": content} for role, content in turns]
        fleet.worker(HOST).post("/v1/chat/completions", {"model": MODEL_NAME, "messages": messages, "max_tokens": 2})
        fleet.worker(HOST).post("/configure_logging", {"log_requests": False})
        assert "intact" in fleet.run("trace", "leave the quince").stdout
        assert "quince" not in fleet.run("logs", HOST).stdout

        fleet.run("patch", "add-shipped", "--all")
        (variables,) = tmp_path.glob("inventories/*/group_vars/all.yml")
        variables.write_text(f"{variables.read_text()}dsv4_soak_seconds: 5\n")
        said = fleet.run("rollout", "--canary", "--allow-downtime", "--yes", *UNTIMED)
        assert "WITHOUT" not in said.stdout
        assert (said.stdout + said.stderr).count("after a gap of") == 1
        fleet.run("audit", "--only", "env,encoding,reply,code,fleet")
        fleet.run("rollback", "--yes")
        assert is_as_it_was()

        # Each candidate would cost a start. The box's test has several.
        (tmp_path / "patches/adopted/series").write_text("")
        fleet.run("patch", "add", str(DATA / "box/1-commit.patch"), "--name", "short-window")
        assert fleet.json("bisect", "--gate", "parity", "--allow-downtime", "--yes")["culprits"] == [["short-window"]]
        assert is_as_it_was()
        fleet.run("status", "--check")
