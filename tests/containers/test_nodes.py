"""Stand-in workers that span two hosts, in containers and from units."""

import pytest

from orchestrator.lab import serving
from orchestrator.lab.containers import NAME
from orchestrator.remote.waiting import wait_until
from tests.conftest import lab_name
from tests.containers.labs import MANAGED, PACKAGE, engine_hosts

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.timeout(1200)]
LEADERS = {"server1": "node1", "server2": "node2"}
HOSTS = (*LEADERS, *LEADERS.values())


@pytest.fixture
def fleet(request, tmp_path, standin_runtime):
    """Two workers behind the real router. Its runtime finds SGLang only in a container."""
    with engine_hosts(lab_name(request), tmp_path, standin_runtime, HOSTS, has_router=True) as fleet:
        for leader, follower in LEADERS.items():
            for rank, host in enumerate((leader, follower)):
                span = {"nnodes": 2, "node-rank": rank, "dist-init-addr": f"{fleet.lab.addresses[leader]}:6000"}
                command = fleet.server(host, **span)
                fleet.sh(host, fleet.run_line("--detach", "--network=host", "--restart=always", command=command))
            fleet.await_health(leader)
        serving.start_router(fleet.lab, dict.fromkeys(LEADERS, "unified"))
        yield fleet


def test_nodes_are_adopted_rolled_bisected_and_restored_together(fleet):
    assert "name every host" in fleet.run("adopt", *fleet.login("server1", "router1"), expect=2).stderr
    assert fleet.findings(*fleet.login(*fleet.lab.addresses)) == {}
    fleet.adopt()
    assert fleet.findings().keys() == {"code.behind"}
    before = {host: fleet.process(host)["argv"] for host in HOSTS}
    fleet.add_harmless_patch()
    with fleet.load(pause=0.2) as load:
        fleet.run("rollout", "--canary", "--yes")
        assert ([fleet.running(host=host) for host in HOSTS], fleet.members()) == ([[MANAGED]] * 4, set(LEADERS))
        assert f"--dist-init-addr {fleet.lab.addresses['server2']}:6000" in " ".join(fleet.process("node2")["argv"])
        assert fleet.findings() == {}
        fleet.add_forgetful_patch()
        assert fleet.json("bisect", "--gate", "parity", "--yes")["culprits"] == [["forgetful"]]
        fleet.run("rollback", "--yes")
    assert load.failures == []
    assert {host: fleet.process(host)["argv"] for host in HOSTS} == before
    assert [fleet.running(host=host) for host in HOSTS] == [[NAME]] * 4


def test_a_node_that_differs_or_is_dead_is_named_and_a_restart_brings_it_back(fleet):
    fleet.adopt()
    assert "on 2 workers" in fleet.run("audit", "--only", "env").stdout
    fleet.sh("node1", f"docker exec {NAME} sh -c 'echo >>{PACKAGE}/srt/kernel.py'")
    assert [each["host"] for each in fleet.findings()["fleet.nodes-differ"]] == ["node1"]

    fleet.add_harmless_patch()
    fleet.run("rollout", "--yes")
    fleet.sh("node2", "systemctl stop sglang-dsv4")
    assert "its node node2 runs no server" in fleet.run("status", "--check", expect=1).stdout
    report = fleet.json("audit", "--only", "fleet", expect=1)
    assert ("fleet.down", "node2") in {(each["id"], each["host"]) for each in report["findings"]}

    fleet.run("restart", "server2", "--yes")
    assert wait_until(lambda: fleet.members() == set(LEADERS), 30)
    assert fleet.findings() == {}
