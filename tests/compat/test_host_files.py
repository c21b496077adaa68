"""The files that 0.1.0 left on workers and routers open whole."""

import base64
import fcntl
import json
import os
import shutil

import pytest

from tests.compat import readers
from tests.compat.kit import SAMPLES, put_on_path
from tests.compat.values import assert_whole

UNIT = "sglang-dsv4-decode"
WORKER = SAMPLES / "workers" / UNIT
FLEET = SAMPLES / "fleets/sglang-dsv4-router"


def stored(path):
    return json.loads(path.read_text())


def test_a_releases_manifest_opens_whole():
    folder = SAMPLES / "release"
    assert_whole(stored(folder / "manifest.json"), readers.manifest(folder), "manifest.json")


def test_a_deployment_tells_its_patches_and_their_variables():
    (folder,) = (WORKER / "deployments").iterdir()
    assert readers.deployment_patches(SAMPLES, UNIT, folder.name) == stored(folder / "deployment.json")["patches"]


def test_a_deployments_environment_opens_whole():
    (folder,) = (WORKER / "deployments").iterdir()
    text = (folder / "env").read_text()
    env = readers.deployment_env(text)
    assert env.pop("GREETING") == "a \"b\" 'c' 100% $HOME \\ é"
    plain_lines = [line for line in text.splitlines() if not line.startswith("GREETING=")]
    assert [f'{name}="{value}"' for name, value in env.items()] == plain_lines


def test_a_snapshot_restores_the_unit_and_the_drop_ins_that_were_set_aside(tmp_path, monkeypatch):
    (sample,) = (WORKER / "before").iterdir()
    snapshot = stored(sample)
    # A restore writes to the paths in the snapshot, which must not be this machine's own.
    files = {tmp_path / name.lstrip("/"): kept for name, kept in snapshot["files"].items()}
    copy = tmp_path / sample.relative_to(SAMPLES)
    for path in (copy, *files):
        path.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text(json.dumps({**snapshot, "files": {str(path): kept for path, kept in files.items()}}))
    calls = tmp_path / "calls"
    script = f'echo "$1" >> "{calls}"; printf "ActiveState=active\\nSubState=running\\nUnitFileState=enabled\\n"'
    put_on_path(tmp_path / "bin", "systemctl", script, monkeypatch)

    readers.restore_snapshot(tmp_path, UNIT, sample.stem)

    assert {path: as_kept(path) for path in files} == files
    assert snapshot["enabled"]
    assert "disable" not in calls.read_text().split()


def as_kept(path):
    if path.is_symlink():
        return {"link": os.readlink(path)}
    return {"data": base64.b64encode(path.read_bytes()).decode(), "mode": path.stat().st_mode & 0o777}


def test_a_held_lock_tells_all_about_its_owner(tmp_path):
    with open(shutil.copy(FLEET / "lock", tmp_path)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert_whole(stored(FLEET / "lock"), readers.lock_holder(tmp_path), "lock")


@pytest.mark.parametrize("name", ["done", "held", "rolled-back", "bisect"])
def test_a_runs_record_opens_whole(tmp_path, name):
    sample = FLEET / f"runs/{name}.json"
    record = stored(sample)
    (tmp_path / "runs").mkdir()
    shutil.copy(sample, tmp_path / f"runs/{record['id']}.json")
    (run,) = readers.runs(tmp_path)
    assert_whole(record, run, sample.name)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_baseline_opens_whole(when):
    (sample,) = FLEET.glob(f"baselines/*.{when}.*.json")
    assert_whole(stored(sample), readers.baseline(sample.read_text()), sample.name)


def test_a_baseline_keeps_its_noise_and_its_problems():
    """The stand-in has neither, so a reader that dropped them would pass on the samples as they are."""
    (sample,) = FLEET.glob("baselines/*.after.*.json")
    noisy = {**stored(sample), "noise": 0.125, "recalled": {}, "problems": {"recall": "HTTP 500"}}
    assert_whole(noisy, readers.baseline(json.dumps(noisy)), sample.name)
