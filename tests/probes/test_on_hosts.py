"""From a fleet that forgets to one that does not: audit, verify, bisect and a canary, on stand-ins that can copy."""

import json

import pytest

from tests.fleetkit import KERNEL

pytestmark = [pytest.mark.lab, pytest.mark.full]


@pytest.fixture
def fleet(standin):
    standin.add_patch("copies", KERNEL, "COPIES = False", "COPIES = True", "Pinned: yes")
    standin.declare(dsv4_latency_max_ratio=4)
    (standin.workspace / "cases").mkdir()
    content = "The quince is in the cellar. " + " ".join(map(str, range(500)))
    (standin.workspace / "cases/forgot.json").write_text(
        json.dumps({"messages": [{"role": "user", "content": content}]})
    )
    return standin


def add_window(fleet, tokens):
    fleet.add_patch("window", KERNEL, "WINDOW = None", f"WINDOW = {tokens}")


def verdicts(answer):
    return {(each["workers"], each["name"]): each["verdict"] for each in answer["probes"]}


def test_verify_and_the_audit_name_the_one_pair_that_forgets_and_hurt_nobody(fleet):
    fleet.run("rollout", "--yes")
    add_window(fleet, 256)
    fleet.run("rollout", "--yes", "--limit", "prefill2,decode2")
    before = fleet.fingerprint()
    with fleet.load() as load:
        answer = fleet.json("verify", "--burst", "20", expect=1)
        report = fleet.json("audit", "--only", "env", "--verify", expect=1)
    assert (load.failures, fleet.fingerprint()) == ([], before)
    assert "flush_cache" not in fleet.sh("prefill1", "journalctl -u sglang-dsv4-prefill")
    failed = {key for key, verdict in verdicts(answer).items() if verdict != "pass"}
    assert ("prefill2 + decode2", "context") in failed
    assert {where for where, _ in failed} == {"prefill2 + decode2"}
    assert answer["next"] == "dsv4ops bisect --gate parity"
    found = {(each["host"], each["id"]) for each in report["findings"] if each["severity"] == "fail"}
    assert ("decode2", "verify.context") in found
    assert ({host for host, _ in found}, report["unchecked"]) == ({"prefill2", "decode2"}, [])


def test_a_fault_beyond_the_probes_reach_is_found_by_replay(fleet):
    fleet.run("rollout", "--yes")
    add_window(fleet, 1000)
    gates = {each["name"]: each for each in fleet.json("rollout", "--canary", "--yes", expect=1)["gates"]}
    assert (gates["parity"]["verdict"], gates["replay"]["verdict"]) == ("pass", "fail")
    assert "went up to 600 of the 8186 tokens that it accepts" in gates["parity"]["evidence"]

    fleet.run("rollout", "--yes")
    answer = fleet.json("verify", "--request", "cases/forgot.json", expect=1)
    assert "quince" not in json.dumps(answer) + fleet.sh("router1", "cat /opt/dsv4ops/fleets/*/*/*")
    assert fleet.json(*answer["next"].split()[1:], "--yes")["culprits"] == [["window"]]
    fleet.run("rollout", "--canary", "--yes", "--without", "window")
    fleet.run("verify", "--request", "cases/forgot.json")
