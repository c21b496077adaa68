"""Unified stand-in workers on real hosts: replicas behind the real router."""

import pytest

from orchestrator.lab.serving import Layout
from orchestrator.remote.waiting import wait_until
from tests.conftest import lab_name
from tests.fleetkit import KERNEL, standin_fleet, unit

pytestmark = [pytest.mark.lab, pytest.mark.full]
SERVERS = {"server1", "server2"}


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory, standin_runtime):
    folder = tmp_path_factory.mktemp("replicas")
    with standin_fleet(lab_name(request), folder, standin_runtime, layout=Layout.of_servers(2)) as fleet:
        fleet.declare(dsv4_soak_seconds=2, dsv4_latency_max_ratio=5)
        fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")
        yield fleet


def test_replicas_roll_out_and_back_with_no_failed_request(fleet):
    fleet.run("audit", "--only", "env,logging,fleet")
    with fleet.load(pause=0.2) as load:
        fleet.run("rollout", "--canary", "--hold", "--yes")
        assert fleet.members() == {"server2"}
        fleet.run("promote", "--yes")
        fleet.run("audit", "--only", "env,logging,code,fleet", "--strict")
        assert "no difference" in fleet.run("diff").stdout
        fleet.run("rollback", "--yes")
    assert (load.failures, set(fleet.releases().values())) == ([], {None})


@pytest.mark.parametrize("is_provisioned", [False, True])
def test_a_drained_replica_stays_out_of_a_restarted_router(fleet, is_provisioned):
    if is_provisioned:
        fleet.run("provision", "--yes")
    fleet.run("drain", "server1", "--yes")
    fleet.restart_router(expect={"server2"})
    fleet.run("admit", "server1", "--yes")
    fleet.restart_router(expect=SERVERS)


def test_a_restart_and_a_retirement_cost_clients_nothing(fleet):
    before = fleet.fingerprint()
    with fleet.load(pause=0.2) as load:
        fleet.run("restart", "server1", "--yes")
        fleet.run("drain", "--retire", "server2", "--yes")
    assert load.failures == []
    assert fleet.fingerprint()["server1"] != before["server1"]
    states = fleet.sh("server2", f"systemctl show --value -p ActiveState,UnitFileState {unit('server2')}")
    assert states.split() == ["inactive", "disabled"]


def test_logs_follow_and_withhold_a_prompt(fleet, tmp_path):
    worker, shown = fleet.worker("server1"), tmp_path / "shown"
    with shown.open("w") as file:
        process = fleet.start("logs", "server1", "-f", "-n", "1", stdout=file)
    try:
        assert wait_until(shown.read_text, 60)
        worker.post("/configure_logging", {"log_requests": True, "log_requests_level": 2})
        worker.post("/generate", {"text": "my diary"})
        worker.get("/the-end")
        assert wait_until(lambda: "/the-end" in shown.read_text(), 30)
    finally:
        process.terminate()
        process.communicate()
    assert "my diary" in fleet.sh("server1", f"journalctl -u {unit('server1')}")
    assert "my diary" not in shown.read_text()
