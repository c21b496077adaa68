"""A hand-run fleet of real SGLang 1.0.1. The tests share it, and run in order."""

import pytest

from orchestrator.remote.waiting import wait_until
from tests.fleetkit import real_fleet
from tests.lab.contract import check_contract
from tests.lab.real_drift import ADMIN_KEY, check_run_time_logging, found, plant_at_launch
from tests.trace.on_real import check_trace

pytestmark = [pytest.mark.lab, pytest.mark.real, pytest.mark.full]
PAIR = ("prefill1", "decode1")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with real_fleet("test-real-1-0", tmp_path_factory.mktemp("real"), "1.0.1", pairs=1) as fleet:
        yield fleet


def test_it_keeps_the_contract(fleet):
    check_contract(fleet)


def test_the_audit_finds_its_encoding_faults_and_nothing_else(fleet):
    report = fleet.json("audit", expect=1)
    assert not report["unchecked"]
    assert {identifier for host in PAIR for identifier, _ in found(report, host)} == {
        "encoding.deviation",
        "code.behind",
    }
    fixes = " ".join(each["fix"] for each in report["findings"] if each["id"] == "encoding.deviation")
    assert any(path.stem in fixes for path in fleet.stack.glob("*.patch"))


def test_adopt_saves_a_hand_edit_against_the_detected_base(fleet):
    fleet.sh("decode1", "echo '# by hand' | tee -a /opt/sglang/1.0.1/lib/*/site-packages/sglang/srt/constants.py")
    before = fleet.variables_file.read_text()
    adopted = fleet.json("adopt", "--yes")
    assert adopted["base"] == "1.0.1"
    assert "+# by hand" in (fleet.workspace / "patches/adopted/hand-edits.patch").read_text()
    assert list(fleet.json("patch", "check")["files"]) == ["sglang/srt/constants.py"]
    fleet.run("audit", "--only", "env", "--strict")
    fleet.variables_file.write_text(before)


def test_variables_that_it_dropped_and_logging_at_run_time_are_found(fleet):
    for host in PAIR:
        plant_at_launch(
            fleet, host, [f"SGLANG_ADMIN_API_KEY={ADMIN_KEY}", "SGLANG_ENABLE_THINKING=1", "SGLANG_LOG_GC=off"], ""
        )
    assert wait_until(lambda: all(fleet.worker(host).get("/health", 30).ok for host in PAIR), 400, 1)
    findings = found(fleet.json("audit", "--only", "env", expect=1), "decode1")
    assert [key for key in findings if key[0] != "env.added"] == [("env.removed", "SGLANG_ENABLE_THINKING")]
    check_run_time_logging(fleet, "decode1", ADMIN_KEY)


def test_a_conversation_is_traced(fleet):
    fleet.restart_router(expect=set(PAIR))
    check_trace(fleet, ADMIN_KEY)
