"""The lab leaves nothing behind."""

import os
import subprocess
from pathlib import Path

import pytest

from orchestrator.errors import BadInput, CannotTell
from orchestrator.lab.hosts import Lab
from orchestrator.lab.system import run
from orchestrator.remote.waiting import wait_until
from tests.fleetkit import CLI

pytestmark = pytest.mark.lab


def traces(lab, bridge):
    groups = (path.read_text() for path in Path("/proc").glob("[0-9]*/cgroup") if path.exists())
    return {
        "processes": sum(lab.cgroup.name in text and "(deleted)" not in text for text in groups),
        "mounts": str(lab.folder) in Path("/proc/self/mounts").read_text(),
        "links": f": {bridge}" in run("ip", "-oneline", "link"),
        "cgroup": lab.cgroup.exists(),
        "state": lab.folder.exists(),
    }


def test_hosts_are_machines_of_their_own(hosts):
    lab = hosts("one", "two")
    facts = [
        lab.sh(host, "hostname; cat /proc/1/comm /etc/machine-id; ip route show default").split()
        for host in ("one", "two")
    ]
    assert [each[:2] for each in facts] == [["one", "systemd"], ["two", "systemd"]]
    assert facts[0][2:] != facts[1][2:]
    assert len(facts[0]) == 3, "a host must have no route out"
    with pytest.raises(BadInput, match="already up"):
        lab.up(["three"])
    bridge = lab.link("one").partition("h")[0]
    assert sum(map(bool, traces(lab, bridge).values())) == 4
    lab.down()
    assert not any(traces(lab, bridge).values())


def test_a_failed_up_cleans_up(tmp_path):
    lab = Lab("test-failed-up")
    with pytest.raises(CannotTell, match="did not boot"):
        lab.up(["one"], {tmp_path / "absent": "/srv/absent"})
    assert not lab.cgroup.exists()
    assert not lab.folder.exists()


def test_down_cleans_up_after_a_killed_up(tmp_path):
    lab = Lab("test-killed-up")
    options = {"cwd": tmp_path, "env": {**os.environ, "DSV4OPS_LAB": lab.name}}
    up = subprocess.Popen([*CLI, "lab", "up"], **options)
    try:
        assert wait_until(lambda: (lab.cgroup / "decode1").exists(), 900, 0.01)
        up.kill()
        up.wait()
        bridge = lab.link("prefill1").partition("h")[0]
        assert traces(lab, bridge)["processes"]
    finally:
        up.kill()
        subprocess.run([*CLI, "lab", "down"], check=True, **options)
    assert not any(traces(lab, bridge).values())
