"""`provision` on a router that a script starts: nothing of the operator's is lost, and it can be undone."""

import textwrap

import pytest
import yaml

from orchestrator.lab.hosts import wait_until
from orchestrator.lab.serving import ROUTER_VENV
from tests.compat.keys import assert_keeps_keys
from tests.conftest import lab_name
from tests.fleetkit import standin_fleet, unit

pytestmark = [pytest.mark.lab, pytest.mark.full]
WORKERS = {"prefill1", "decode1"}
ROUTER = unit("router1")
UNIT_FILE = f"/etc/systemd/system/{ROUTER}.service"
DROP_IN = f"{UNIT_FILE}.d/override.conf"
SCRIPT = "/root/serve_router.sh"
TOKEN = "planted-token-91c"


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory, standin_runtime):
    with standin_fleet(lab_name(request), tmp_path_factory.mktemp("provision"), standin_runtime, pairs=1) as fleet:
        yield fleet, fleet.variables


@pytest.fixture
def fleet(shared):
    """The router runs as root on every address, and the inventory knows it only by loopback."""
    fleet, variables = shared
    variables = {name: value for name, value in variables.items() if not name.startswith("dsv4_router_")}
    fleet.variables_file.write_text(yaml.safe_dump(variables))
    own = fleet.variables_file.with_name("router.yml")
    own.write_text("dsv4_address: 127.0.0.1\n")

    script = f"""\
        #!/bin/bash
        set -euo pipefail
        source /root/router.env
        ulimit -n 4096
        cd /root
        exec {ROUTER_VENV}/bin/python -m sglang_router.launch_router --host 0.0.0.0 --port 8000 \\
            --policy "$POLICY" --prometheus-host 127.0.0.1 --worker-startup-check-interval 1 --pd-disaggregation \\
            --prefill {fleet.worker("prefill1").url} 8998 --decode {fleet.worker("decode1").url}
        """
    fleet.sh("router1", f"mkdir -p {UNIT_FILE}.d")
    for path, text in {
        SCRIPT: textwrap.dedent(script),
        "/root/router.env": "POLICY=round_robin\nexport NOTE='{{ 6 * 7 }} 100%'\n",
        UNIT_FILE: f"[Service]\nEnvironment=HF_TOKEN={TOKEN}\nExecStart=/bin/false\nRestart=on-failure\n",
        DROP_IN: f"[Service]\nExecStart=\nExecStart=/bin/bash {SCRIPT}\n",
    }.items():
        fleet.lab.write("router1", path, text)
    fleet.sh("router1", f"chmod 640 {UNIT_FILE} && systemctl daemon-reload")
    restart_and_serve(fleet)
    return fleet


def restart_and_serve(fleet):
    fleet.restart_router(WORKERS)
    with fleet.load(pause=0.1) as load:
        assert wait_until(lambda: load.sent >= 4, 30, 0.1)
    assert load.failures == []


def files(fleet):
    script = f"for file in {UNIT_FILE} {UNIT_FILE}.d/*; do stat -c '%n %a %U' $file; sha256sum $file; done"
    return fleet.sh("router1", f"({script}) 2>&1; true")


def shown(fleet, name):
    return fleet.sh("router1", f"systemctl show --value -p {name} {ROUTER}").strip()


def follow(fleet, refusal):
    """Paste the inventory lines that a refusal names."""
    lines = [line[4:] for line in refusal.splitlines() if line.startswith("    ") and not line.startswith(" " * 7)]
    with fleet.variables_file.with_name("router.yml").open("a") as file:
        file.write("\n".join(lines).replace("<secret>", TOKEN) + "\n")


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
    assert fleet.variables["dsv4_router_python"] == f"{ROUTER_VENV}/bin/python"
    assert fleet.variables["dsv4_router_flags"].items() >= {"host": "0.0.0.0", "policy": "round_robin"}.items()
