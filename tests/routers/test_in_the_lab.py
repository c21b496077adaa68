"""From adopt to bisect behind real smg, nginx and HAProxy, with clients that count every failure."""

from contextlib import ExitStack

import pytest

from orchestrator.lab.load import Load
from orchestrator.lab.serving import Layout
from orchestrator.remote.waiting import wait_until
from tests.conftest import lab_name
from tests.fleetkit import KERNEL, unit
from tests.routers import labs

pytestmark = [pytest.mark.lab, pytest.mark.full]
SERVERS, PAIRS = Layout.of_servers(2), Layout.of_pairs(2)
AUDIT = ("audit", "--only", "env,logging,fleet")


@pytest.fixture
def boot(request, tmp_path, standin_runtime):
    with ExitStack() as stack:
        yield lambda *shape, **options: stack.enter_context(
            labs.hand_run(lab_name(request), tmp_path, standin_runtime, *shape, **options)
        )


def roll_out_and_back_and_bisect(fleet, routers=("router1",)):
    fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")
    fleet.run(*AUDIT)
    with ExitStack() as stack:
        urls = [f"http://{fleet.lab.addresses[router]}:8000" for router in routers]
        loads = [stack.enter_context(Load(url, pause=0.1)) for url in urls]
        said = fleet.run("rollout", "--canary", "--yes")
        assert "warning" not in said.stdout + said.stderr
        assert None not in fleet.releases().values()
        fleet.run("audit", "--only", "env,logging,code,fleet", "--strict")
        fleet.run("rollback", "--yes")
        fleet.add_patch("short-window", KERNEL, "WINDOW = None", "WINDOW = 64")
        assert fleet.json("bisect", "--gate", "parity", "--yes")["culprits"] == [["short-window"]]
    print(f"requests sent: {[load.sent for load in loads]}")
    assert all(load.sent > 100 and not load.failures for load in loads), [load.failures for load in loads]
    assert {(each["release"], each["in_router"]) for each in fleet.json("status")["workers"]} == {(None, True)}


def restart_router(fleet, router, expected):
    fleet.sh(router, f"systemctl restart {unit(router)}")
    assert wait_until(lambda: labs.listed(fleet, router) == expected, 60, 0.2), labs.listed(fleet, router)


def test_smg(boot):
    fleet = boot(SERVERS)
    labs.start_smg(fleet, "router1", SERVERS, "smg launch")
    assert "router1: router on" in labs.adopt(fleet)
    roll_out_and_back_and_bisect(fleet)
    fleet.run("provision", "--yes")
    fleet.run("drain", "server1", "--yes")
    restart_router(fleet, "router1", [fleet.worker("server2").url])


def test_two_smg_that_know_each_rank(boot):
    routers = ("router1", "router2")
    fleet = boot(PAIRS, routers, env={"STANDIN_DP_SIZE": "2"})
    for router in routers:
        labs.start_smg(fleet, router, PAIRS, "python -m smg.launch_router", "--dp-aware")
    ranks = sorted(f"{fleet.worker(host).url}@{rank}" for host in PAIRS.workers for rank in (0, 1))
    labs.adopt(fleet)
    roll_out_and_back_and_bisect(fleet, routers)
    assert [labs.listed(fleet, router) for router in routers] == [ranks, ranks]
    fleet.declare(dsv4_router_package="smg==1.13.0")
    fleet.run("provision", "--yes")
    fleet.run("drain", "decode1", "--yes")
    restart_router(fleet, "router2", [url for url in ranks if not url.startswith(fleet.worker("decode1").url)])


@pytest.mark.parametrize("program", ["nginx", "haproxy"])
def test_a_balancer_is_refused_until_it_has_commands(boot, program):
    fleet = boot(SERVERS)
    variables = labs.start_balancer(fleet, program)
    assert f"{program} is in front of the workers" in labs.adopt(fleet)
    assert "neither sglang-router nor smg" in fleet.run(*AUDIT, expect=3).stdout
    for command in ("rollout", "provision", "drain server1"):
        assert "dsv4_withdraw_command" in fleet.run(*command.split(), "--yes", expect=1).stderr
    fleet.declare(**variables)
    roll_out_and_back_and_bisect(fleet)


def test_commands_that_do_not_work_cost_clients_nothing(boot):
    fleet = boot(SERVERS)
    working = labs.start_balancer(fleet, "nginx")
    labs.adopt(fleet)
    before = fleet.fingerprint()

    def fails(*command, expect, **broken):
        fleet.declare(**working | broken, dsv4_drain_timeout=5)
        result = fleet.run(*command, "--yes", expect=expect)
        return result.stdout + result.stderr

    with fleet.load(pause=0.1) as load:
        assert "still gets new requests" in fails("rollout", expect=3, dsv4_withdraw_command="true")
        said = fails("rollout", expect=3, dsv4_withdraw_command="echo planted-91c; exit 7")
        assert "exited with 7" in said
        assert "planted-91c" not in said + fleet.run("history", "--json").stdout
        assert fleet.fingerprint() == before

        assert "check dsv4_admit_command" in fails("rollout", expect=(3, 4), dsv4_admit_command="true")
        assert fleet.fingerprint()["server2"] == before["server2"]
        fleet.declare(**working)
        fleet.run("admit", "server1", "--yes")
        fleet.run("rollout", "--yes")
        assert "--allow-downtime" in fails("rollback", expect=4, dsv4_withdraw_command="true")
        fleet.declare(**working)
        fleet.run("rollback", "--yes")
    assert (load.failures, set(fleet.releases().values())) == ([], {None})
    fleet.run(*AUDIT)
