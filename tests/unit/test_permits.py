"""The shell that a lease's playbooks run in."""

import os
import subprocess

import pytest

from orchestrator.remote import permits
from orchestrator.remote.problems import Problem
from orchestrator.remote.releases import deploy
from orchestrator.remote.systemd import units


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(permits, "_FOLDER", tmp_path / "dsv4ops/permits")
    return tmp_path / "dsv4ops"


def may_run(token):
    return subprocess.run(["sh", "-c", '"$0" -c true', permits.shell(token)], capture_output=True).returncode == 0


def test_a_successor_revokes_its_own_fleets_permits_and_no_others():
    permits.revoke(["ours"])
    for _ in range(2):
        permits.grant("earlier", ["ours", "ours-too"])
    permits.grant("neighbour", ["theirs"])
    assert may_run("earlier")
    permits.revoke(["ours"])
    assert (may_run("earlier"), may_run("neighbour")) == (False, True)


def test_a_strict_umask_does_not_hide_the_shell_from_the_user_who_logs_in(folder):
    before = os.umask(0o077)
    try:
        permits.grant("token", ["ours"])
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in (folder, folder / "permits", folder / "permits/token")} == {0o755}


def test_no_patch_is_checked_beside_a_worker_that_someone_has_started_again(monkeypatch):
    place = deploy.WorkerFolder("/opt/dsv4ops", "ours")
    monkeypatch.setattr(units, "systemctl", lambda *_: "ActiveState=inactive\nSubState=")
    assert deploy.run_checks(place, "id", "sglang", "python", {}, 1) == []
    monkeypatch.setattr(units, "systemctl", lambda *_: "ActiveState=active\nSubState=")
    with pytest.raises(Problem, match="GPUs are not free"):
        deploy.run_checks(place, "id", "sglang", "python", {}, 1)
