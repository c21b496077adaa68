"""Telling sglang-router, smg and other balancers apart."""

import sys
import venv

import pytest

from orchestrator.audit.checks.fleet import check_router
from orchestrator.audit.finding import Unchecked
from orchestrator.errors import Refused
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.inventory.found import DiscoveredServer, fleets_of
from orchestrator.fleet.inventory.logins import Login
from orchestrator.fleet.model import Machine
from orchestrator.fleet.traffic.found import with_balancer
from orchestrator.fleet.traffic.over_ssh import SshRouters
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.observe.observation import RouterObservation
from orchestrator.remote.discover import Discovery, Listener
from orchestrator.remote.routers import balancers, sglang_router
from orchestrator.remote.web import Endpoint, HttpReply
from tests.routers.kit import LAUNCH, PLAIN, UNIT
from tests.unit import kit


@pytest.fixture
def answering(host, monkeypatch):
    def describe(status, body, program=None):
        monkeypatch.setattr(Endpoint, "get", lambda *_: HttpReply(status, body))
        monkeypatch.setattr(balancers, "listening_on", lambda port: program)
        return sglang_router.describe(sglang_router.RouterAccess(UNIT, "http://router1.example:8000"), "")

    host.stop()
    return describe


@pytest.mark.parametrize(
    "answer", [(501, ""), (404, {"detail": "Not Found"}), (200, "<html>"), (200, {"workers": [1]}), (401, "", "nginx")]
)
def test_a_router_that_cannot_be_driven_is_refused_with_the_commands_as_the_way_out(host, answering, answer):
    facts = host.facts = answering(*answer)
    router, workers = kit.router(), [kit.worker()]
    routing = Routing({router: facts})
    assert (facts.is_foreign, facts.is_stopped) == (True, False)
    (obstacle,) = SshRouters(kit.inventory(*workers), Clock(), {}).obstacles(routing, workers)
    assert "is neither sglang-router nor smg" in obstacle
    assert "set dsv4_withdraw_command and dsv4_admit_command" in obstacle
    (outcome,) = check_router(RouterObservation(router, facts, None, None), routing, workers, workers)
    assert isinstance(outcome, Unchecked)
    with pytest.raises(Refused, match="is neither"):
        host.plan()


@pytest.mark.parametrize("answer", [(200, {"workers": []}), (401, ""), (503, ""), (0, "Connection refused")])
def test_a_router_that_is_locked_or_down_is_not_taken_for_another_kind(answering, answer):
    assert not answering(*answer).is_foreign


def python_with(folder, *packages):
    venv.create(folder / "venv", symlinks=True)
    for package in packages:
        (folder / f"venv/lib/python3.{sys.version_info.minor}/site-packages/{package}.py").touch()
    return str(folder / "venv/bin/python")


@pytest.mark.parametrize(
    ("package", "module"),
    [("smg==1.13.0", "smg"), ("/wheels/smg-1.13.0-py3-none-any.whl", "smg"), ("sglang-router", "sglang_router")],
)
def test_provision_starts_the_package_that_it_installs(host, package, module):
    host.stop()
    assert f" -m {module}.launch_router " in host.plan(router_python=None, router_package=package).unit.text


@pytest.mark.parametrize(
    ("present", "runs", "module"),
    [
        (["smg"], "smg launch", "smg"),
        (["smg", "sglang_router"], "smg.launch_router", "smg"),
        (["smg", "sglang_router"], "sglang_router.launch_router", "sglang_router"),
    ],
)
def test_provision_keeps_the_router_that_the_operators_python_runs(host, present, runs, module):
    python = python_with(host.folder, *present)
    host.unit(PLAIN.replace(LAUNCH, f"{python} -m {runs}"))
    work = host.plan(router_python=python)
    assert f" -m {module}.launch_router " in work.unit.text
    assert work.comparison.doubts == []


def test_provision_refuses_a_package_that_the_operators_python_lacks(host):
    with pytest.raises(Refused, match="has only sglang_router"):
        host.plan(router_python=python_with(host.folder, "sglang_router"), router_package="smg==1.13.0")


def test_the_pools_of_nginx_are_read_through_its_includes(host):
    host.write("etc/nginx.conf", "http { include sites/*; }")
    host.write("etc/sites/a", "upstream llm {\n include /list; # server old:1;\n}\nserver { proxy_pass http://c:3/; }")
    host.write("list", "server a:30000 weight=2;\nserver [::1]:30001 down;")
    assert balancers.nginx_pools(str(host.folder), "/etc/nginx.conf") == [["a:30000", "[::1]:30001"], ["c:3"]]


def test_the_pools_of_haproxy_are_read_from_a_folder(host):
    host.write("conf/1.cfg", "backend llm\n  server a a:1 check\n#  server b b:1\nlisten web\n  server c c:80\n")
    assert balancers.haproxy_pools(str(host.folder), ["/conf"]) == [["a:1"], ["c:80"]]


def found_behind(*pool, port=80):
    login, there = Login("box", {}, Machine("box.example")), Discovery([], ["box"], [], [])
    seen = [DiscoveredServer(login, there, Listener("unified", "127.0.0.1", each, None)) for each in (30000, 30001)]
    balancer = balancers.Balancer("nginx", "nginx", "0.0.0.0", port, [[f"http://127.0.0.1:{each}" for each in pool]])
    (fleet,) = fleets_of(with_balancer(seen, login, there, balancer))
    return fleet


def test_a_balancer_in_front_of_the_workers_becomes_their_router():
    fleet = found_behind(30000, 30001, 30002)
    assert (fleet.groups["router"], fleet.variables["box"]["dsv4_router_port"]) == (["box"], 80)
    assert "dsv4_withdraw_command" in fleet.notes[0]
    assert "30002, which was not found" in fleet.notes[1]


def test_a_proxy_for_one_worker_or_in_a_network_of_its_own_is_only_noted():
    for fleet in (found_behind(30000), found_behind(30000, 30001, port=None)):
        assert "router" not in fleet.groups
        assert "no rollout will tell it" in fleet.notes[0]


def test_a_balancer_of_something_else_is_not_mentioned():
    fleet = found_behind(8080, 8081)
    assert ("router" in fleet.groups, fleet.notes) == (False, [])
