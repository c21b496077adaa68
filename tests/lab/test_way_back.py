"""A rollback on damaged hosts, under client load: it repairs what it can, and never takes the last worker."""

import json
import signal

import pytest

from orchestrator.remote.waiting import wait_until
from tests.conftest import lab_name
from tests.fleetkit import KERNEL, WORKERS, standin_fleet, unit
from tests.lab.test_faults import finish, rollout_until

pytestmark = [pytest.mark.lab, pytest.mark.full]
ROOT = "/opt/dsv4ops"


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory, standin_runtime):
    """It runs the release `fleet.old`, and the workspace has the next."""
    with standin_fleet(lab_name(request), tmp_path_factory.mktemp("way-back"), standin_runtime) as fleet:
        fleet.old = fleet.json("rollout", "--yes")["release"]
        fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")
        yield fleet


@pytest.fixture
def fleet(shared):
    with shared.load(pause=0.3) as load:
        yield shared
    assert load.failures == []
    assert set(shared.releases().values()) == {shared.old}
    assert shared.members() == set(WORKERS)


def runs_its_release(fleet):
    findings = fleet.json("audit", "--only", "code")["findings"]
    return {each["id"] for each in findings} <= {"code.behind"}


def test_a_deleted_cache_release_and_record_do_not_stop_a_rollback(fleet):
    cache = fleet.process("decode1")["cwd"]
    fleet.run("rollout", "--yes")
    for host in WORKERS:
        fleet.sh(host, f"rm -r {cache} {ROOT}/releases/{fleet.old}")
    fleet.sh("router1", f"rm -r {ROOT}/fleets/*/runs")
    fleet.run("rollback", "--yes")
    assert runs_its_release(fleet)

    fleet.sh("decode1", f"rm -r {cache}")
    fleet.restart("decode1")
    assert fleet.sh("decode1", f"stat -c %U {cache}").strip() == "sglang"


def test_workers_that_cannot_go_back_are_left_serving(fleet):
    run = fleet.json("rollout", "--yes")["rollout"]
    snapshot = f"{ROOT}/workers/{unit('decode1')}/before/{run}.json"
    fleet.sh("decode1", f"cp {snapshot} /root/snapshot && truncate -s 20 {snapshot}")
    fleet.sh("prefill2", f"mv {ROOT}/releases/{fleet.old} {ROOT}/overlays/{fleet.old}.zip /root")
    before = fleet.fingerprint()
    said = fleet.run("rollback", "--yes", expect=4).stderr
    assert f"decode1: {snapshot} is damaged" in said
    assert f"{fleet.old}/manifest.json is missing" in said
    assert [host for host, now in fleet.fingerprint().items() if now != before[host]] == ["prefill1", "decode2"]
    assert fleet.members() == set(WORKERS)

    fleet.sh("decode1", f"cp /root/snapshot {snapshot}")
    fleet.sh("prefill2", f"mv /root/{fleet.old}.zip {ROOT}/overlays")
    fleet.run("rollback", "--yes")
    assert runs_its_release(fleet)


def test_the_last_good_worker_is_not_stopped_when_the_first_wave_starts_to_crash(shared):
    fleet = shared
    release = fleet.json("build")["release"]
    process = rollout_until(fleet, "prefill2, decode2: draining")
    process.send_signal(signal.SIGSTOP)
    before = fleet.fingerprint()["decode2"]
    fleet.sh("decode1", f"echo 'raise RuntimeError(1234)' >> {ROOT}/releases/{release}/{KERNEL}")
    fleet.sh("decode1", f"systemctl kill --signal KILL {unit('decode1')}")
    process.send_signal(signal.SIGCONT)
    code, said = finish(process)
    assert "loses" not in said
    assert code == 1
    assert f"decode1: {unit('decode1')} crashed" in said
    assert "RuntimeError: 1234" in said
    assert "Main process exited, code=" in said
    assert fleet.fingerprint()["decode2"] == before
    assert set(fleet.releases().values()) == {fleet.old}
    fleet.run("status", "--check")


def test_the_preflight_refuses_to_leave_a_release_that_could_not_be_returned_to(fleet):
    deployments = f"{ROOT}/workers/{unit('decode2')}/deployments"
    fleet.sh("decode2", f"cp -a {deployments} /root/ && rm {deployments}/*/env")
    said = fleet.run("rollout", "--yes", expect=1).stderr
    fleet.sh("decode2", f"cp -a /root/deployments/. {deployments}")
    assert "decode2: it could not be rolled back: the environment file" in said


def test_what_people_wrote_outlives_a_repair(fleet):
    drop_in = f"/etc/systemd/system/{unit('decode2')}.service.d/debug.conf"
    fleet.lab.write("decode2", drop_in, "[Service]\nEnvironment=MY_ONLY_COPY=1\n")
    fleet.sh("decode2", f"echo '# my hot fix' >> {ROOT}/releases/{fleet.old}/{KERNEL}")
    fleet.run("rollout", "--yes", "--without", "rounding")
    kept = fleet.sh("decode2", f"find {ROOT}/set-aside -type f -exec cat {{}} +")
    assert "MY_ONLY_COPY" in kept
    assert "# my hot fix" in kept


def test_a_lock_is_seen_from_another_root(fleet):
    process = rollout_until(fleet, "staging release")
    elsewhere = fleet.workspace / "inventories/lab/group_vars/router.yml"
    elsewhere.write_text(json.dumps({"dsv4_root": "/srv/other"}))
    try:
        assert "has held the lock" in fleet.run("rollback", "--yes", expect=3).stderr
    finally:
        elsewhere.unlink()
    process.terminate()
    assert finish(process)[0] == 130
    assert wait_until(lambda: fleet.members() == set(WORKERS), 10)


def test_a_restart_warns_of_an_edited_release_and_of_no_other(fleet):
    kernel = f"{ROOT}/releases/{fleet.old}/{KERNEL}"
    fleet.sh("decode1", f"cp -p {kernel} /root/kernel.py && sed -i '$a # by hand' {kernel}")
    said = fleet.run("restart", "prefill1", "decode1", "--yes").stderr
    fleet.sh("decode1", f"mv /root/kernel.py {kernel}")
    assert f"decode1 will start on an edited release: {kernel} is " in said
    assert "prefill1 will start" not in said
