"""`provision` on a router that a script starts: nothing of the operator's is lost, and it can be undone."""

import pytest

from orchestrator.lab.serving import ROUTER_VENV
from tests.compat.keys import assert_keeps_keys
from tests.conftest import lab_name
from tests.fleetkit import standin_fleet
from tests.lab.scripted_router import (
    DROP_IN,
    SCRIPT,
    TOKEN,
    UNIT_FILE,
    files,
    follow,
    restart_and_serve,
    shown,
    start_by_script,
)

pytestmark = [pytest.mark.lab, pytest.mark.full]


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory, standin_runtime):
    with standin_fleet(lab_name(request), tmp_path_factory.mktemp("provision"), standin_runtime, pairs=1) as fleet:
        yield fleet, fleet.variables


@pytest.fixture
def fleet(shared):
    fleet, variables = shared
    start_by_script(fleet, variables)
    return fleet


def test_a_script_started_router_keeps_all_that_it_has_and_gets_its_files_back(fleet):
    before, invocation = files(fleet), shown(fleet, "InvocationID")
    with fleet.load() as load:
        refusal = fleet.run("provision", "--yes", expect=1)
        follow(fleet, refusal.stderr)
        planned = fleet.json("provision", "--dry-run")
        assert files(fleet) == before
        done = fleet.run("provision", "--yes")
    assert load.failures == []
    assert shown(fleet, "InvocationID") == invocation
    assert_keeps_keys("provision", planned)
    assert [each["path"] for each in planned["diffs"]] == [UNIT_FILE, DROP_IN]
    assert "-Environment=HF_TOKEN=<secret>" in done.stdout
    assert TOKEN not in refusal.stderr + str(planned) + done.stdout + done.stderr

    restart_and_serve(fleet)
    assert "--policy round_robin" in shown(fleet, "ExecStart")
    properties = [shown(fleet, name) for name in ("User", "WorkingDirectory", "LimitNOFILE", "Restart")]
    assert properties == ["root", "/root", "4096", "on-failure"]
    assert 'NOTE="{{ 6 * 7 }} 100%"' in fleet.sh("router1", "cat /opt/dsv4ops/fleets/*/router.env")
    assert "unchanged" in fleet.run("provision").stdout

    provisioned, invocation = files(fleet), shown(fleet, "InvocationID")
    with fleet.load() as load:
        asked = fleet.run("provision", "--undo", expect=2)
        assert files(fleet) == provisioned
        fleet.run("provision", "--undo", "--yes")
    assert load.failures == []
    assert f"+ExecStart=/bin/bash {SCRIPT}" in asked.stdout
    assert TOKEN not in asked.stdout
    assert (files(fleet), shown(fleet, "InvocationID")) == (before, invocation)
    restart_and_serve(fleet)
    assert SCRIPT in shown(fleet, "ExecStart")
    assert "no provision to undo" in fleet.run("provision", "--undo", "--dry-run").stdout


def test_a_script_that_cannot_be_read_is_replaced_only_when_asked_and_still_keeps_its_address(fleet):
    fleet.sh("router1", f"sed -i 's/--host 0.0.0.0/--host $(echo 0.0.0.0)/' {SCRIPT}")
    refusal = fleet.run("provision", "--yes", expect=3).stderr
    assert "provision --replace-unread" in refusal
    assert "host: 0.0.0.0" in fleet.run("provision", "--yes", "--replace-unread", expect=1).stderr
    follow(fleet, refusal)
    fleet.run("provision", "--yes", "--replace-unread")
    restart_and_serve(fleet)
    fleet.run("provision", "--undo", "--yes")


def test_adopt_gets_the_flags_from_the_script(fleet):
    fleet.run("adopt", "--yes")
    assert fleet.variables["dsv4_router_env"]["NOTE"] == "{{ 6 * 7 }} 100%"
    assert fleet.variables["dsv4_router_python"] == f"{ROUTER_VENV}/bin/python"
    assert fleet.variables["dsv4_router_flags"].items() >= {"host": "0.0.0.0", "policy": "round_robin"}.items()
