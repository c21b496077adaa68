"""Real SGLang from an image, as `lab up --shape container` and `--shape multinode` start it."""

import shutil

import pytest

from orchestrator.lab import containers
from orchestrator.lab.containers import FOLLOWER, LEADER, NAME
from orchestrator.lab.hosts import Lab
from orchestrator.lab.runtime import DATA, ensure_runtime
from orchestrator.lab.serving import take_down
from tests.containers.labs import ALONE, MANAGED, Engines
from tests.fleetkit import UNTIMED

pytestmark = [pytest.mark.lab, pytest.mark.real, pytest.mark.full, pytest.mark.timeout(3000)]


@pytest.fixture(params=["container", "multinode"])
def fleet(request, tmp_path):
    lab, runtime = Lab("test-real-containers"), ensure_runtime()
    take_down(lab)
    containers.bring_up(lab, runtime, tmp_path / "inventories/lab", print, spans=request.param == "multinode")
    try:
        yield Engines(lab, tmp_path, runtime.package.parent, runtime=runtime)
    finally:
        take_down(lab)


def test_adopt_audit_canary_rollback_and_bisect(fleet):
    hosts = list(fleet.lab.addresses)
    before = [fleet.described(host=host)["Id"] for host in hosts]

    def is_as_it_was():
        assert [fleet.running(host=host) for host in hosts] == [[NAME]] * len(hosts)
        return [fleet.described(host=host)["Id"] for host in hosts] == before

    fleet.run("audit", "--only", "env,fleet")
    shutil.rmtree(fleet.workspace / "inventories")
    first = fleet.json("audit", *fleet.login(*hosts), expect=1)
    failing = {each["id"] for each in first["findings"] if each["severity"] == "fail"}
    assert (failing, first["unchecked"]) == ({"encoding.deviation", "reply.misread"}, [])

    assert "equals the files that run" in fleet.run("adopt", *fleet.login(*hosts), "-i", "lab").stdout
    fleet.declare(dsv4_soak_seconds=0, dsv4_parity_max_tokens=2048)
    assert fleet.findings().keys() == {"code.behind"}

    fleet.run("patch", "add-shipped", "--all")
    fleet.run("rollout", "--canary", *ALONE, *UNTIMED)
    assert [fleet.running(host=host) for host in hosts] == [[MANAGED]] * len(hosts)
    fleet.run("audit")
    if FOLLOWER in hosts:
        fleet.sh(FOLLOWER, "systemctl kill --signal KILL sglang-dsv4; systemctl stop sglang-dsv4")
        assert f"its node {FOLLOWER} runs no server" in fleet.run("status", "--check", expect=1).stdout
    fleet.run("rollback", *ALONE)
    assert is_as_it_was()

    # Each candidate would cost a start.
    (fleet.stack / "series").write_text("")
    fleet.run("patch", "add", str(DATA / "box/1-commit.patch"), "--name", "short-window")
    assert fleet.json("bisect", "--gate", "parity", *ALONE)["culprits"] == [["short-window"]]
    assert is_as_it_was()
    assert fleet.worker(LEADER).get("/health", 30).ok
