"""Servers that have no unit of their own, found with no inventory."""

import shlex
import shutil

import pytest
import yaml

from orchestrator.lab.hosts import Lab
from orchestrator.lab.serving import MODEL
from orchestrator.remote.waiting import wait_until
from tests.conftest import lab_name
from tests.fleetkit import KERNEL, Fleet, replacing
from tests.standin.build import SOURCE

pytestmark = [pytest.mark.lab, pytest.mark.full]
PYTHON = "/opt/venv/bin/python"
KEY = "hunter2-hunter2-hunter2"


@pytest.fixture
def fleet(request, tmp_path, standin_runtime):
    lab = Lab(lab_name(request))
    lab.down()
    lab.up(["one", "two"], {standin_runtime.venv: "/opt/venv", standin_runtime.model: MODEL})
    yield Fleet(lab, tmp_path, SOURCE)
    lab.down()


def server(port=30000, *flags):
    words = ["-m", "sglang.launch_server", "--model-path", MODEL, "--host", "0.0.0.0", "--port", str(port), *flags]
    return shlex.join([PYTHON, *words])


def await_server(fleet, host, port=30000):
    assert wait_until(lambda: fleet.sh(host, f"curl -sf localhost:{port}/health && echo up || true"), 30, 0.2)


def add_patch(fleet, name, *change):
    (fleet.workspace / f"{name}.patch").write_text(replacing(SOURCE, *change))
    fleet.run("patch", "add", f"{name}.patch")


def test_a_take_over_and_its_rollback_keep_the_command_line_the_environment_and_the_folder(fleet):
    odd = shlex.quote('NOTE=two\nlines, $HOME and 100% "quoted"')
    start = f"cd '/home/ops/my work'; umask 027; ulimit -n 777; env {odd} HF_TOKEN={KEY} nice -n 3 taskset -c 0 "
    start += f"setsid {server()} >>out.log 2>&1 </dev/null &"
    fleet.sh("one", f"sudo -u ops mkdir '/home/ops/my work'; sudo -u ops bash -c {shlex.quote(start)}")
    await_server(fleet, "one")
    before = fleet.process("one")

    said = fleet.run("adopt", *fleet.login("one")).stdout
    assert "unified on 0.0.0.0:30000, started by hand" in said
    variables = fleet.workspace / "inventories/adopted/group_vars/all.yml"
    assert not any(word in variables.read_text() for word in (KEY, "SSH_", "SUDO_"))
    variables.write_text(variables.read_text().replace("<secret>", KEY))
    fleet.run("audit", "--only", "env,logging,code,fleet")
    assert "GET /health" in fleet.run("logs", "one").stdout

    fleet.run("restart", "one", "--allow-downtime", "--yes")
    assert fleet.process("one") == before

    add_patch(fleet, "crash", "sglang/launch_server.py", "import json", "import json, sys; len(sys.argv) > 2 and 1 / 0")
    fleet.run("rollout", "--allow-downtime", "--yes", expect=1)
    assert fleet.process("one") == before
    fleet.run("patch", "disable", "crash")

    assert "WITHOUT" not in fleet.run("rollout", "--allow-downtime", "--yes").stdout
    managed = fleet.process("one")
    assert "DSV4OPS_RELEASE" in managed["env"]
    assert [managed[key] for key in ("cwd", "placed")] == [before[key] for key in ("cwd", "placed")]
    assert managed["env"]["NOTE"] == before["env"]["NOTE"]
    fleet.run("audit", "--only", "env,logging,code,fleet", "--strict")

    fleet.sh("one", "mv '/home/ops/my work' /home/ops/moved")
    assert "the working folder /home/ops/my work is gone" in fleet.run("rollback", "--yes", expect=(1, 4)).stderr
    fleet.sh("one", "mv /home/ops/moved '/home/ops/my work'; curl -sf localhost:30000/health")
    fleet.run("rollback", "--yes")
    assert fleet.process("one") == before
    assert "sglang-dsv4" not in fleet.sh("one", "systemctl list-unit-files")

    fleet.run("drain", "--retire", "one", "--allow-downtime", "--yes")
    fleet.sh("one", "! curl -sf localhost:30000/health")
    fleet.sh("one", "cat /opt/dsv4ops/set-aside/started-by-hand/* | head -n 3 | grep -q 'my work'")


def test_servers_that_share_a_unit_are_audited_and_not_taken_over(fleet):
    fleet.lab.write("one", "/root/all.sh", f"{server()} >/root/a.log 2>&1 &\n{server(30001)} >/root/b.log 2>&1\n")
    fleet.lab.write("one", "/etc/systemd/system/all.service", "[Service]\nExecStart=/bin/bash /root/all.sh\n")
    fleet.sh("one", "systemctl daemon-reload; systemctl start all")
    for port in (30000, 30001):
        await_server(fleet, "one", port)
    assert fleet.run("adopt", *fleet.login("one")).stdout.count("run by all, with no unit of its own") == 2
    fleet.run("audit", "--only", "env,logging,code,fleet")
    assert "belongs to all" in fleet.run("restart", "one", "--allow-downtime", "--yes", expect=1).stderr
    assert (
        "belongs to all, which may start it again" in fleet.run("rollout", "--allow-downtime", "--yes", expect=1).stderr
    )


def test_a_server_that_began_in_some_services_terminal_does_not_get_that_unit(fleet):
    fleet.lab.write(
        "one", "/root/notebook.py", f"import os, time\nos.system('{server()} >/root/log 2>&1 &')\ntime.sleep(999)"
    )
    fleet.lab.write("one", "/etc/systemd/system/notebook.service", "[Service]\nExecStart=python3 /root/notebook.py\n")
    fleet.sh("one", "systemctl daemon-reload; systemctl start notebook")
    await_server(fleet, "one")
    assert "run by notebook, with no unit of its own" in fleet.run("adopt", *fleet.login("one")).stdout
    fleet.run("rollout", "--allow-downtime", "--yes", expect=1)


def test_servers_with_no_router_each_keep_their_own_settings(fleet):
    for port, flags in ((30000, ("--served-model-name", "a")), (30001, ("--max-total-tokens", "4096"))):
        fleet.sh("one", f"PORT={port} setsid {server(port, *flags)} >log{port} 2>&1 </dev/null &")
        await_server(fleet, "one", port)
    fleet.run("adopt", *fleet.login("one"))
    fleet.run("audit", "--only", "env")
    assert fleet.json("rollout", "--dry-run")["losses"] == []


def test_each_host_keeps_its_own_network_identity(fleet):
    for number, host in enumerate(("one", "two"), 1):
        own = f"SGLANG_HOST_IP=192.0.2.{number} VLLM_HOST_IP=203.0.113.{number}"
        own += f" NODE={host}.rack.example COLLECTOR=192.0.2.1:4317"
        fleet.sh(host, f"ip address add 192.0.2.{number}/32 dev lo; {own} setsid {server()} >log 2>&1 </dev/null &")
        await_server(fleet, host)
    for hosts in (["one"], ["one", "two"]):
        shutil.rmtree(fleet.workspace / "inventories", ignore_errors=True)
        fleet.run("adopt", *fleet.login(*hosts))
        folder = fleet.workspace / "inventories/adopted"
        shared = yaml.safe_load((folder / "group_vars/all.yml").read_text())["dsv4_env"]
        assert shared.keys() & {"SGLANG_HOST_IP", "VLLM_HOST_IP", "NODE", "COLLECTOR"} == (
            {"COLLECTOR"} if "two" in hosts else set()
        )
        fleet.run("audit", "--only", "env")


def test_a_copy_on_pythonpath_is_taken_as_it_is(fleet):
    fleet.sh("one", f"cp -r /opt/venv/lib/*/site-packages/sglang /srv; echo '# mine' >> /srv/{KERNEL}")
    fleet.sh("one", f"PYTHONPATH=/srv setsid {server()} >log 2>&1 </dev/null &")
    await_server(fleet, "one")
    assert fleet.json("adopt", *fleet.login("one"))["matches"]
    assert fleet.json("rollout", "--dry-run")["losses"] == []
    fleet.sh("one", f"echo '# more' >> /srv/{KERNEL}")
    assert "any changes in /srv/sglang" in fleet.run("rollout", "--dry-run").stdout


def test_output_is_read_through_tee_and_unchecked_if_it_is_lost(fleet):
    fleet.sh("one", f"setsid sh -c '{server(30000, '--log-requests')} 2>&1 | tee seen' >/dev/null 2>&1 </dev/null &")
    fleet.sh("two", f"setsid {server()} >/dev/null 2>&1 </dev/null &")
    for host in ("one", "two"):
        await_server(fleet, host)
    report = fleet.json("audit", *fleet.login("one", "two"), "--only", "logging", expect=1)
    assert "/root/seen" in str([each for each in report["findings"] if each["id"] == "logging.requests"])
    assert [gap["host"] for gap in report["unchecked"]] == ["two"]


def test_a_host_with_no_server_is_not_called_clean(fleet):
    assert "no SGLang server was found" in fleet.run("audit", *fleet.login("one"), expect=3).stderr
    fleet.sh("one", f"setsid {server()} >log 2>&1 </dev/null &")
    await_server(fleet, "one")
    fleet.run("audit", *fleet.login("one"), "--only", "env,fleet")
    gaps = fleet.json("audit", *fleet.login("one", "two"), "--only", "env,fleet", expect=3)["unchecked"]
    assert [gap["host"] for gap in gaps] == ["two"]
