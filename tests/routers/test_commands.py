"""The operator's commands, run for real in a folder."""

import socket
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from orchestrator.audit.checks.fleet import check_router
from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.connect import fleet_over
from orchestrator.fleet.store.store import LeaseLost
from orchestrator.fleet.traffic.over_ssh import SshRouters
from orchestrator.observe.observation import RouterObservation
from orchestrator.observe.service import service_of
from orchestrator.remote import store
from orchestrator.remote.problems import Problem
from orchestrator.remote.routers import commands
from tests.unit import kit

PREFILL, DECODE = kit.worker("prefill1"), kit.worker("decode1", port=30001)
LEASE = SimpleNamespace(token="ours")
HERE = SimpleNamespace(within=lambda _, function, *arguments: function(*arguments))


@pytest.fixture
def balancer(tmp_path, monkeypatch):
    """balancer(...) is the traffic of a fleet whose commands, unless they are given, only note that they ran."""
    monkeypatch.setattr(store.Fence, "holds", lambda fence: fence.token != "lost")
    monkeypatch.setenv("RAN", str(tmp_path / "ran"))

    def make(workers=(PREFILL, DECODE), **settings):
        noting = {f"{verb}_command": f'echo {verb} "$DSV4OPS_WORKER_HOST" >> "$RAN"' for verb in ("withdraw", "admit")}
        make.router = kit.router(root=str(tmp_path), **noting | settings)
        inventory = replace(kit.inventory(*workers), routers=(make.router,))
        return SshRouters(inventory, Clock(), defaultdict(lambda: HERE))

    (tmp_path / "ran").touch()
    make.ran = lambda: (tmp_path / "ran").read_text().splitlines()
    return make


def findings(traffic):
    routing, workers = traffic.routing(), traffic.inventory.workers
    observed = RouterObservation(*next(iter(routing.routers.items())), None, None)
    return {each.id: each.severity for each in check_router(observed, routing, workers, workers)}


def test_a_worker_is_out_from_its_withdrawal_to_its_admission(balancer):
    traffic = balancer()
    assert findings(traffic) == {"fleet.router-commands": "info"}
    assert list(traffic.obstacles(traffic.routing(), [DECODE])) == []
    assert traffic.withdraw(LEASE, [DECODE]) == traffic.let_go(LEASE, [DECODE]) == {DECODE: None}
    assert [traffic.routing().membership(each) for each in (PREFILL, DECODE)] == ["in", "out"]
    assert "fleet.not-in-router" in findings(traffic)
    assert traffic.admit(LEASE, [DECODE]) == {DECODE: None}
    assert traffic.routing().is_used_by_all(DECODE)
    assert balancer.ran() == ["withdraw decode1", "admit decode1"]


def test_a_run_admits_a_worker_once_and_the_next_run_does_so_again(balancer):
    traffic = balancer()
    for lease in (LEASE, LEASE, SimpleNamespace(token="later")):
        traffic.admit(lease, [DECODE])
    assert balancer.ran() == ["admit decode1"] * 2


def test_the_worker_is_named_in_environment_variables_and_never_in_shell_text(balancer):
    odd = replace(PREFILL, host='a b"; $(exit 9)')
    balancer([odd], withdraw_command='env | grep ^DSV4OPS_WORKER_ | cut -c16- | sort > "$RAN"').withdraw(LEASE, [odd])
    assert balancer.ran() == [
        "ADDRESS=prefill1.example",
        "BOOTSTRAP_PORT=8998",
        f"HOST={odd.host}",
        "PORT=30000",
        "ROLE=prefill",
        "URL=http://prefill1.example:30000",
    ]


def test_the_doubt_is_on_disk_before_the_command_runs(balancer, tmp_path):
    balancer(withdraw_command=f'cat {tmp_path}/fleets/*/{commands.RECORD} > "$RAN"').withdraw(LEASE, [DECODE])
    assert '"state": "unknown"' in "".join(balancer.ran())


@pytest.mark.parametrize("verb", ["withdraw", "admit"])
def test_after_a_failure_the_worker_is_busy_and_no_capacity_and_no_secret_is_told(balancer, verb):
    traffic = balancer(**{f"{verb}_command": 'echo planted-91c\n(exit 7)\necho went on > "$RAN"'})
    error = getattr(traffic, verb)(LEASE, [DECODE])[DECODE]
    output = Path(balancer.router.folder, commands.OUTPUT)
    assert f"dsv4_{verb}_command exited with 7 for decode1; its output is in {output}" in error.message
    assert "planted" not in error.in_one_line
    assert (output.read_text(), output.stat().st_mode & 0o777, balancer.ran()) == ("planted-91c\n", 0o600, [])
    service = service_of([DECODE], traffic.routing(), {DECODE: "healthy"})
    assert (traffic.routing().membership(DECODE), service.busy, service.capacity) == ("unknown", {DECODE}, set())
    assert findings(traffic)["fleet.router-entry"] == "fail"


def test_a_command_that_hangs_is_killed_with_its_children(balancer, monkeypatch):
    monkeypatch.setattr(commands, "COMMAND_SECONDS", 0.1)
    traffic = balancer(withdraw_command='(sleep 0.5; echo late > "$RAN") & wait')
    assert "was killed after" in traffic.withdraw(LEASE, [DECODE])[DECODE].message
    time.sleep(0.6)
    assert balancer.ran() == []


def test_no_command_runs_without_the_lease(balancer):
    traffic = balancer()
    with pytest.raises(LeaseLost):
        traffic.withdraw(SimpleNamespace(token="lost"), [DECODE])
    assert (balancer.ran(), traffic.routing().membership(DECODE)) == ([], "in")


def test_a_worker_that_left_the_inventory_is_dismissed_by_its_name_if_that_is_remembered(balancer):
    with pytest.raises(CannotTell, match="is not in the inventory"):
        balancer([PREFILL]).dismiss(LEASE, [DECODE.url])
    balancer().admit(LEASE, [PREFILL])
    balancer([PREFILL]).dismiss(LEASE, [DECODE.url])
    assert balancer.ran() == ["admit prefill1", "withdraw decode1"]


def test_a_damaged_record_is_not_taken_for_an_empty_one(balancer):
    traffic = balancer()
    traffic.withdraw(LEASE, [DECODE])
    Path(balancer.router.folder, commands.RECORD).write_text("{")
    with pytest.raises(Problem, match="is damaged"):
        traffic.describe(balancer.router)


def test_a_balancer_whose_declared_port_is_closed_is_stopped(balancer):
    with socket.create_server(("127.0.0.1", 0)) as server:
        traffic = balancer(address="127.0.0.1", router_port=server.getsockname()[1])
        assert "fleet.down" not in findings(traffic)
    assert findings(traffic) == {"fleet.down": "fail"}
    assert "start the balancer" in next(traffic.obstacles(traffic.routing(), []))


@pytest.mark.parametrize(("given", "missing"), [("withdraw", "admit"), ("admit", "withdraw")])
def test_one_command_without_the_other_is_refused(given, missing):
    inventory = replace(kit.inventory(DECODE), routers=(kit.router(**{f"{given}_command": "true"}),))
    with pytest.raises(BadInput, match=f"and no dsv4_{missing}_command"):
        fleet_over({}, inventory)


def test_commands_that_no_router_has_are_refused():
    both = {"withdraw_command": "true", "admit_command": "true"}
    inventory = kit.inventory(kit.worker(**both))
    for routers in ((), (kit.router(),)):
        with pytest.raises(BadInput, match='hosts of the group "router"'):
            fleet_over({}, replace(inventory, routers=routers))
    assert fleet_over({}, replace(inventory, routers=(kit.router(**both),))).inventory.routers[0].takes_commands
