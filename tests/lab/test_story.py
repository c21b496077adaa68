"""One pair of real SGLang: run by hand with drift, audited, rolled out, soaked, and audited again.

Starting SGLang is what takes the time, so each worker starts twice in all: by hand, and in the rollout.
"""

import re
import subprocess
from dataclasses import dataclass

import pytest

from orchestrator.errors import CannotTell
from orchestrator.lab.hosts import Lab
from orchestrator.lab.runtime import ensure_runtime
from orchestrator.lab.serving import take_down
from orchestrator.remote.waiting import wait_until
from tests.fleetkit import Fleet, unit
from tests.lab.contract import check_contract
from tests.lab.real_drift import check_launch_drift, check_run_time_logging, plant_launch_drift
from tests.trace.on_real import check_trace

pytestmark = [pytest.mark.lab, pytest.mark.real]

FAULTS = (
    "FAIL logging  prefill1  request logging is on at level 2",
    'FAIL env  decode1  SGLANG_DEFAULT_THINKING is "1", declared unset',
    *(f"  {rule}: " for rule in ("tool-schemas", "tool-choice", "message-placement")),
    *(f"  {rule}: " for rule in ("messages-thinking", "system-blocks", "responses-history")),
    *(
        f"FAIL reply  decode1  {script}: "
        for script in ("text-before-a-call", "several-calls", "arguments-of-every-type")
    ),
)
OF_THE_ROUTER = (
    *(f"the router drops {field}\n" for field in ("messages[].reasoning", "thinking", "messages[].prefix")),
    "the router refuses arguments as an object",
    "the router does not serve /v1/messages or /v1/responses",
)
GATES = ("identity", "env", "logging", "generation", "encoding", "reply", "parity", "latency", "soak")


@dataclass
class Story:
    fleet: Fleet
    audit_before: str
    json_before: str
    rollout: str
    audit_after: str


def has_started(fleet, host):
    try:
        return fleet.sh(host, f"systemctl is-active {unit(host)}").strip() == "active"
    except CannotTell:
        return False


def start_by_hand(fleet):
    """More drift goes in as soon as the decode worker's unit exists, when a restart still costs nothing."""
    up = fleet.start("lab", "up", "--pairs", "1", "--with-drift")
    try:
        assert wait_until(lambda: up.poll() is not None or has_started(fleet, "decode1"), 900, 0.2)
        assert up.poll() is None, up.communicate()
        plant_launch_drift(fleet, "decode1")
        said, complaints = up.communicate()
    finally:
        up.kill()
    assert up.returncode == 0, complaints
    assert "up: prefill1, decode1, router1" in said
    # With one pair the gate has no control, so on a shared machine it may be inconclusive.
    fleet.variables_file.with_name("decode.yml").write_text("dsv4_latency_max_ratio: 4\n")


def roll_out(fleet):
    """Clients start with the soak. Before it they would only slow the staging, or find no pair to serve them."""
    rollout = fleet.start("rollout", "--canary", "--allow-downtime", "--yes", stderr=subprocess.STDOUT)
    said = ""
    try:
        while "] soaking " not in said and (line := rollout.stdout.readline()):
            said += line
        with fleet.load():
            said += rollout.stdout.read()
        print(said)
        assert rollout.wait() == 0
    finally:
        rollout.kill()
    return said


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    fleet = Fleet(Lab("test-story"), tmp_path_factory.mktemp("story"), ensure_runtime().package.parent)
    take_down(fleet.lab)
    try:
        fleet.run("init", ".")
        start_by_hand(fleet)
        audit_before = fleet.run("audit", "--verbose", expect=1).stdout
        json_before = fleet.run("audit", "--only", "env,logging,fleet", "--json", expect=1).stdout
        rollout = roll_out(fleet)
        # The planted flags left prompts in these, which the audit would go on reporting.
        fleet.sh("decode1", "rm -rf /tmp/crashes /tmp/m")
        audit_after = fleet.run("audit").stdout
        yield Story(fleet, audit_before, json_before, rollout, audit_after)
    finally:
        take_down(fleet.lab)


@pytest.fixture
def fleet(story):
    return story.fleet


def test_the_audit_finds_the_planted_drift_and_the_encoding_faults(story):
    assert [fault for fault in FAULTS if fault not in story.audit_before] == []


def test_what_the_router_loses_is_a_warning_on_stock_and_on_patched_workers(story):
    for audit in (story.audit_before, story.audit_after):
        of_the_router = "\n".join(re.findall("WARN encoding  router1  .*", audit)).replace("; ", "\n") + "\n"
        assert [warning for warning in OF_THE_ROUTER if warning not in of_the_router] == []
        assert "the router changes" not in audit
    assert "have clients send messages[].reasoning_content, which gets through" in story.audit_before


def test_drift_is_judged_by_the_deployed_source(story):
    check_launch_drift(story.json_before, "decode1")


def test_the_shipped_stack_passes_every_gate_that_one_pair_can_take(story):
    assert [gate for gate in GATES if not re.search(rf"pass +{gate} ", story.rollout)] == []


def test_the_audit_is_clean_after_the_rollout(story):
    assert [fault for fault in FAULTS if fault in story.audit_after] == []
    assert "FAIL" not in story.audit_after
    assert story.audit_after.startswith("clean: ")


def test_a_second_rollout_changes_nothing(fleet):
    before = fleet.fingerprint()
    assert fleet.json("rollout", "--canary", "--yes")["outcome"] == "unchanged"
    assert fleet.fingerprint() == before
    workers = fleet.json("status")["workers"]
    assert [each["host"] for each in workers if each["healthy"] and each["in_router"]] == ["prefill1", "decode1"]


def test_real_sglang_keeps_the_contract(fleet):
    check_contract(fleet)


def test_logging_that_was_switched_on_at_run_time_is_found(fleet):
    check_run_time_logging(fleet, "decode1")


def test_a_conversation_is_traced(fleet):
    check_trace(fleet)
