"""Whatever goes wrong during a rollout, it ends all old, all new, or in exit 4 with instructions that work.

tests/simulation/test_faults.py has every fault at every moment. These rows hold the simulator to real hosts.
"""

import os
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest

from orchestrator.lab.system import run
from orchestrator.remote.waiting import wait_until
from tests.conftest import lab_name
from tests.fleetkit import KERNEL, WORKERS, Fleet, standin_fleet, unit

pytestmark = [pytest.mark.lab, pytest.mark.full]


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory, standin_runtime):
    with standin_fleet(lab_name(request), tmp_path_factory.mktemp("faults") / "workspace", standin_runtime) as fleet:
        fleet.declare(dsv4_soak_seconds=1, dsv4_latency_max_ratio=5)
        fleet.add_patch("one", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01", "Check: true", on=False)
        fleet.add_patch("other", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.02", "Check: true", on=False)
        yield fleet, {name: fleet.json("build", "--with", name)["release"] for name in ("one", "other")}


@pytest.fixture
def fleet(shared):
    """Whichever release the last test left, this one rolls out the other."""
    fleet, releases = shared
    fleet.old = set(fleet.releases().values())
    name = "other" if fleet.old == {releases["one"]} else "one"
    (fleet.stack / "series").write_text(f"{name}.patch\n")
    fleet.new = {releases[name]}
    return fleet


def rollout_until(fleet, line, *arguments):
    process = fleet.start("rollout", "--yes", *arguments)
    for said in process.stderr:
        print(said, end="")
        if line in said:
            return process
    pytest.fail(f"the rollout ended before: {line}")


def finish(process):
    said = process.stderr.read() + process.stdout.read()
    print(said)
    assert "orchestrator/" not in said, "a traceback of ours"
    return process.wait(), said


def settled(fleet):
    status = fleet.json("status")
    assert (status["lock"], status["rollout"]) == (None, None)
    assert all(each["healthy"] and each["in_router"] for each in status["workers"])
    assert "held" not in fleet.sh("router1", f"systemctl cat {unit('router1')}")
    return {each["release"] for each in status["workers"]}


def colleague(fleet, folder):
    """Another checkout, with the inventory and nothing else: no patches, no cache of ours."""
    shutil.copytree(fleet.workspace / "inventories", folder / "inventories")
    return Fleet(fleet.lab, folder, fleet.source)


@pytest.mark.parametrize(
    ("line", "resumes"), [("prefill1, decode1: starting", True), ("prefill2, decode2: restarting", False)]
)
def test_the_controller_is_killed(fleet, tmp_path, line, resumes):
    other = colleague(fleet, tmp_path)
    with fleet.load(pause=0.2) as load:
        process = rollout_until(fleet, line, "--canary")
        time.sleep(1.5)  # into the playbook, and not just before it
        process.kill()
        finish(process)
        status = other.json("status", expect=4)
        assert {each["host"] for each in status["workers"] if each["in_router"]} == fleet.members()
        assert status["rollout"]["state"] == "interrupted"
        assert "did not finish" in fleet.run("rollout", "--yes", expect=3).stderr
        other.run(*(("rollout", "--resume") if resumes else ("rollback",)), "--yes")
    assert settled(other) == (fleet.new if resumes else fleet.old)
    assert load.failures == []


def test_ctrl_c_rolls_back(fleet):
    with fleet.load(pause=0.2) as load:
        process = rollout_until(fleet, "prefill2, decode2: restarting")
        for _ in range(3):  # an impatient operator
            process.send_signal(signal.SIGINT)
            time.sleep(1.5)
        assert finish(process)[0] == 130
    assert (settled(fleet), load.failures) == (fleet.old, [])


def test_a_host_is_cut_off(fleet):
    process = rollout_until(fleet, "prefill2, decode2: restarting")
    run("ip", "link", "set", fleet.lab.link("decode2"), "down")
    code, said = finish(process)
    run("ip", "link", "set", fleet.lab.link("decode2"), "up")
    assert code == 4
    assert "decode2: " in said.partition("is stuck")[2]
    assert "run dsv4ops rollback" in said
    assert {"prefill1", "decode1"} <= fleet.members() <= set(WORKERS) - {"decode2"}
    fleet.run("rollback", "--yes")
    assert settled(fleet) == fleet.old


@pytest.mark.parametrize(("host", "line"), [("decode2", "wave: prefill2"), ("router1", "staging release")])
def test_a_disk_fills(fleet, host, line):
    process = rollout_until(fleet, line)
    fleet.sh(host, "mount -o remount,size=$(df --output=used -k / | tail -1 | tr -d ' ')k /")
    code, said = finish(process)
    fleet.sh(host, "mount -o remount,size=3g /")
    assert "No space left" in said or "is the disk full" in said
    assert code in (3, 4)
    if code == 4:
        fleet.run("rollback", "--yes")
    assert settled(fleet) == fleet.old


def test_the_router_is_stopped(fleet):
    process = rollout_until(fleet, "prefill1, decode1: loading")
    fleet.sh("router1", f"systemctl stop {unit('router1')}")
    code, said = finish(process)
    assert code == 3
    assert "is stopped" in said
    fleet.restart_router(expect=set(WORKERS))
    assert settled(fleet) == fleet.old


def test_the_router_restarts(fleet):
    process = rollout_until(fleet, "prefill1, decode1: restarting")
    process.send_signal(signal.SIGSTOP)
    fleet.restart_router(expect={"prefill2", "decode2"})
    fleet.sh("router1", f"systemctl restart {unit('router1')}")
    process.send_signal(signal.SIGCONT)
    assert finish(process)[0] == 0
    assert settled(fleet) == fleet.new


def test_the_lock_names_its_owner_and_can_be_broken(fleet):
    process = rollout_until(fleet, "prefill1, decode1: loading")
    process.send_signal(signal.SIGSTOP)
    assert f"(pid {process.pid}) has held the lock for" in fleet.run("rollback", "--yes", expect=3).stderr
    fleet.run("unlock", "--yes")
    process.send_signal(signal.SIGCONT)
    code, said = finish(process)
    assert code == 4
    assert "was broken" in said
    fleet.run("rollout", "--resume", "--yes")
    assert settled(fleet) == fleet.new


def family(pid):
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    return [pid, *(each for child in children for each in family(int(child)))]


def test_a_playbook_that_wakes_after_a_colleague_has_cleaned_up_changes_nothing(fleet, tmp_path):
    other = colleague(fleet, tmp_path)
    with fleet.load(pause=0.2) as load:
        process = rollout_until(fleet, "prefill2, decode2: restarting")
        assert wait_until(lambda: len(family(process.pid)) > 1, 30, 0.05)
        sleepers = family(process.pid)
        for pid in sleepers:
            os.kill(pid, signal.SIGSTOP)
        try:
            other.run("unlock", "--yes")
            other.run("rollback", "--yes")
            restored = fleet.fingerprint()
        finally:
            for pid in sleepers:
                os.kill(pid, signal.SIGCONT)
        code, said = finish(process)
    assert code == 4
    assert "the lock was broken or taken over" in said
    assert (fleet.fingerprint(), settled(fleet), load.failures) == (restored, fleet.old, [])


def test_a_drain_has_a_deadline_and_drops_nothing(fleet):
    fleet.declare(dsv4_drain_timeout=1)
    request = {"input_ids": [1], "sampling_params": {"max_new_tokens": 5000}, "bootstrap_room": 1}
    request["bootstrap_host"] = fleet.lab.addresses["prefill1"]
    replies = []

    def send(host):
        replies.append(fleet.worker(host).post("/generate", request, 120))

    process = rollout_until(fleet, "importing")
    clients = [threading.Thread(target=send, args=[host]) for host in ("prefill1", "decode1")]
    for client in clients:
        client.start()
    code, said = finish(process)
    for client in clients:
        client.join()
    fleet.declare(dsv4_drain_timeout=600)
    assert code == 3
    assert "1 request still in flight" in said
    assert [reply.status for reply in replies] == [200, 200]
    assert settled(fleet) == fleet.old
