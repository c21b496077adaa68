"""Today's code takes over a fleet from 0.1.0, whose code comes from git's history."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compat.keys import assert_keeps_keys
from tests.compat.values import assert_whole
from tests.fleetkit import KERNEL, WORKERS, unit

pytestmark = [pytest.mark.lab, pytest.mark.full]
RELEASED = "32935df"
AUDIT = ("audit", "--strict", "--only", "env,logging,code,fleet")
"""The stand-in has no encoder."""
ONLY_FROM_PYTHONPATH = """
import os, runpy, orchestrator
assert orchestrator.__file__.startswith(os.environ["PYTHONPATH"]), f"unexpected code: {orchestrator.__file__}"
runpy.run_module("orchestrator", run_name="__main__")
"""


@pytest.fixture(scope="module")
def released_code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", RELEASED], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


@pytest.fixture
def today(standin):
    # Latency is not what these tests are about, and the machine may be busy.
    standin.declare(dsv4_latency_max_ratio=100)
    standin.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01", "Env: SGLANG_DSA_FUSE_TOPK=0")
    return standin


@pytest.fixture
def released(today, released_code):
    """The same fleet and workspace, driven by 0.1.0."""
    command = ("env", f"PYTHONPATH={released_code}", sys.executable, "-P", "-c", ONLY_FROM_PYTHONPATH)
    return dataclasses.replace(today, command=command)


def checked(name, answer):
    assert_keeps_keys(name, answer)
    return answer


def verdicts(answer):
    return {gate["name"]: gate["verdict"] for gate in answer["gates"]}


def without_the_lack_of_a_record(report):
    """Release 0.1.0 took none, which is now said as info."""
    lacking = [each for each in report["findings"] if each["id"].endswith(".no-record")]
    assert {each["severity"] for each in lacking} == {"info"}
    return {**report, "findings": [each for each in report["findings"] if each not in lacking]}


def units(fleet):
    return {host: fleet.sh(host, f"systemctl cat {unit(host)}") for host in WORKERS}


def test_a_fleet_that_the_release_rolled_out_is_read_left_alone_rolled_on_and_rolled_back(released, today):
    drop_in = f"/etc/systemd/system/{unit('decode1')}.service.d/debug.conf"
    today.lab.write("decode1", drop_in, "[Service]\nEnvironment=STRAY=1\n")
    today.restart("decode1")
    hand_run = units(today)
    drift = released.json(*AUDIT, expect=1)["findings"]
    now = checked("audit", today.json(*AUDIT, expect=1))
    assert_whole({"findings": [{**each, "new": False} for each in drift]}, without_the_lack_of_a_record(now), "audit")

    today.add_patch("short-window", KERNEL, "WINDOW = None", "WINDOW = 64")
    first = released.json("rollout", "--canary", "--accept", "parity", "--reason", "it is intended", "--yes")
    assert (first["outcome"], verdicts(first)["parity"]) == ("done", "fail")
    after_first = units(today)

    assert_reads_what_the_release_reads(released, today)
    assert_continues_the_audits_history(released, today, first["release"])
    assert_restarts_nothing(today)

    # The running release fails parity with this one, so only what 0.1.0 measured on the hand-run fleet can pass it.
    second = today.json("rollout", "--canary", "--without", "short-window", "--baseline", "unmanaged", "--yes")
    assert checked("rollout", second)["outcome"] == "done"
    assert (verdicts(second)["parity"], verdicts(second)["latency"]) == ("pass", "pass")
    assert set(today.releases().values()) == {second["release"]}

    for undone, restored in ((second, after_first), (first, hand_run)):
        assert checked("rollback dry-run", today.json("rollback", "--dry-run"))["rollout"] == undone["rollout"]
        assert checked("rollback", today.json("rollback", "--yes"))["outcome"] == "rolled-back"
        assert units(today) == restored
    assert set(today.releases().values()) == {None}
    assert today.members() == set(WORKERS)


def assert_reads_what_the_release_reads(released, today):
    for command in ("status", "history"):
        assert_whole(released.json(command), checked(command, today.json(command)), command)


def assert_continues_the_audits_history(released, today, release):
    stray_file = f"/opt/dsv4ops/releases/{release}/sglang/stray.py"
    today.sh("decode2", f"touch {stray_file}")
    found = released.json(*AUDIT, expect=1)["findings"]
    today.sh("decode2", f"rm {stray_file}")
    (history,) = (today.workspace / ".state/dsv4ops/audit").glob("*.json")
    earlier_runs = json.loads(history.read_text())["runs"]

    answer = checked("audit resolved", today.json(*AUDIT))

    assert answer["verdict"] == "clean"
    assert_whole({"resolved": [each for each in found if each["severity"] != "info"]}, answer, "audit")
    assert_whole({"runs": earlier_runs}, {"runs": json.loads(history.read_text())["runs"][:-1]}, history.name)


def assert_restarts_nothing(today):
    before = today.fingerprint()
    answer = checked("rollout unchanged", today.json("rollout", "--yes"))
    assert (answer["outcome"], answer["changes"]) == ("unchanged", [])
    assert today.fingerprint() == before


def test_a_rollout_that_the_release_holds_is_promoted(released, today):
    held = released.json("rollout", "--canary", "--hold", "--yes")
    status = checked("status held", today.json("status"))
    assert (status["rollout"]["id"], status["rollout"]["state"]) == (held["rollout"], "held")
    assert today.members() == {"prefill2", "decode2"}

    promoted = checked("promote", today.json("promote", "--yes"))

    assert (promoted["rollout"], promoted["outcome"]) == (held["rollout"], "done")
    assert set(today.releases().values()) == {held["release"]}
    assert today.members() == set(WORKERS)
    assert today.json(*AUDIT)["verdict"] == "clean"
    assert_restarts_nothing(today)
