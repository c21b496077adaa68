"""The record's life on real hosts: a rollout repairs what it can, hides nothing, and `record` accepts the rest."""

import pytest

from orchestrator.lab.serving import MODEL
from tests.conftest import lab_name
from tests.drift.audits import faults
from tests.drift.live import AUDIT
from tests.drift.table import ORDINARY_DAY, PRELUDE
from tests.fleetkit import KERNEL, WORKERS, standin_fleet, unit

pytestmark = [pytest.mark.lab, pytest.mark.full]
ROUTER_UNIT = "/etc/systemd/system/sglang-dsv4-router.service"


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory, standin_runtime):
    with standin_fleet(lab_name(request), tmp_path_factory.mktemp("repair"), standin_runtime) as fleet:
        fleet.run("rollout", "--yes")
        yield fleet


def plant(fleet, host, script):
    fleet.lab.sh(host, "bash", stdin=f"U={unit(host)} A={fleet.lab.addresses[host]}\n{PRELUDE}{script}\n")


def found(fleet):
    return {(each["host"], each["id"]) for each in faults(fleet.json(*AUDIT, expect=None))}


def test_restarts_log_rotation_and_ordinary_files_are_no_finding(fleet):
    plant(fleet, "decode1", ORDINARY_DAY.replace("echo '# a remark' >> $F", "restart"))
    fleet.run("restart", "prefill1", "--yes")
    fleet.restart_router(set(WORKERS))
    report = fleet.json(*AUDIT, "--strict")
    assert {each["host"]: each["release"] for each in report["workers"]} == fleet.releases()
    assert fleet.json("rollout", "--dry-run")["outcome"] == "unchanged"


def test_a_rollout_repairs_what_it_can_and_hides_nothing(fleet):
    plant(fleet, "prefill1", f"miscompile $REL/{KERNEL}; systemctl set-property $U CPUWeight=5")
    plant(fleet, "prefill2", "renice -n 7 -p $(server); echo 'import os' > $SITE/debug.pth")
    plant(fleet, "decode1", "ln -sf /dev/null $F; systemctl daemon-reload")
    plant(fleet, "decode2", "dropin ExecStartPre=/bin/false; systemctl disable -q $U")
    plan = fleet.json("rollout", "--dry-run")
    assert {each["host"] for each in plan["changes"]} == set(WORKERS)
    assert [(each["workers"], "debug.pth" in each["what"]) for each in plan["unrepaired"]] == [(["prefill2"], True)]
    fleet.run("rollout", "--yes")
    assert found(fleet) == {("prefill2", "code.hook")}

    fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")
    fleet.run("rollout", "--yes")
    assert found(fleet) == {("prefill2", "code.hook")}

    before = fleet.fingerprint()
    assert "debug.pth" in fleet.run("record", expect=2).stdout
    fleet.run("record", "--yes")
    assert found(fleet) == set()
    assert fleet.fingerprint() == before
    fleet.run("rollback", "--yes")
    assert found(fleet) == set()


def test_an_edit_that_all_workers_share_is_found_and_cut_weights_stop_a_restart(fleet):
    for host in WORKERS:
        plant(fleet, host, f"cp -p {MODEL}/model.safetensors /tmp/kept; truncate -s -1 {MODEL}/model.safetensors")
    assert found(fleet) == {(host, "code.model") for host in WORKERS}
    before = fleet.fingerprint()
    assert "cut short" in fleet.run("rollout", "--yes", expect=1).stderr
    assert fleet.fingerprint() == before
    for host in WORKERS:
        plant(fleet, host, f"cp -p /tmp/kept {MODEL}/model.safetensors")
    assert found(fleet) == set()


def test_a_router_is_held_to_the_inventory_and_to_its_record(fleet):
    edit = "s/round_robin/random/; s/^User=.*/&\\nEnvironment=RUST_LOG=debug\\nRestartSec=1h/"
    fleet.sh(
        "router1", f"cp {ROUTER_UNIT} /tmp/kept; sed -i '{edit}' {ROUTER_UNIT}; systemctl disable {unit('router1')}"
    )
    findings = faults(fleet.json(*AUDIT, expect=1), "router1")
    assert {each["subject"] for each in findings} == {"--policy", "RUST_LOG", "RestartSec=", unit("router1")}
    assert {each["severity"] for each in findings} == {"fail"}
    fleet.sh("router1", f"cp /tmp/kept {ROUTER_UNIT}; systemctl enable {unit('router1')}")
    assert found(fleet) == set()
    fleet.declare(dsv4_router_env={"RUST_LOG": "warn"}, dsv4_router_python="/opt/sglang/router/bin/python")
    assert found(fleet) == {("router1", "fleet.router-launch")}
    fleet.run("provision", "--yes")
    assert found(fleet) == set()


def test_a_pair_that_cannot_reach_each_other_is_found(fleet):
    route = f"blackhole {fleet.lab.addresses['decode2']}/32"
    fleet.sh("prefill1", f"ip route add {route}")
    assert found(fleet) == {("decode2", "fleet.partner-unreachable")}
    fleet.sh("prefill1", f"ip route del {route}")
    assert found(fleet) == set()
