"""What hosts do to keep a way back, on a folder that stands for a host."""

import getpass
import json

import pytest

from orchestrator.remote.problems import Problem
from orchestrator.remote.releases import pruning, snapshots, wayback
from orchestrator.remote.releases.deploy import WorkerFolder
from orchestrator.remote.sglang.crash import excerpt
from orchestrator.remote.systemd import units


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "units").mkdir()
    monkeypatch.setattr(units, "UNIT_FOLDER", tmp_path / "units")
    monkeypatch.setattr(units, "_SEARCH_PATH", [str(tmp_path / each) for each in ("transient", "units", "lib")])
    monkeypatch.setattr(units, "TRANSIENT_FOLDER", str(tmp_path / "transient"))
    monkeypatch.setattr(units, "systemctl", lambda *_: "ActiveState=inactive\nSubState=dead")
    return WorkerFolder(str(tmp_path / "root"), "worker")


def set_up(folder, *directives, run=None):
    folder.unit_file.write_text("\n".join(["[Service]", *directives]))
    if run:
        snapshots.remember(folder, run, [])


@pytest.mark.parametrize(
    ("directive", "gone"),
    [
        ("ExecStart=/gone/bin/python -m sglang.launch_server", "the program /gone/bin/python"),
        ("ExecStart=/bin/bash /gone/serve.sh", "the script /gone/serve.sh"),
        ("ExecStart=/bin/bash -c '/gone/python -m sglang.launch_server 2>&1'", "the runtime /gone/python"),
        ("ExecStart=/usr/bin/env /gone/python -m sglang.launch_server", "the runtime /gone/python"),
        ("ExecStart=/usr/bin/env python -m sglang.launch_server --model-path /gone", "the --model-path /gone"),
        ("WorkingDirectory=/gone", "the working folder /gone"),
        ("EnvironmentFile=/gone.env", "the environment file /gone.env"),
        ("ExecStart=/bin/bash -c 'exec $PYTHON -m sglang.launch_server --model-path org/model > /new.log'", None),
        ("WorkingDirectory=-/optional", None),
        ("EnvironmentFile=/etc/%m.env", None),
    ],
)
def test_what_a_start_needs_must_be_there(folder, directive, gone):
    set_up(folder, directive, run="1")
    expected = [f"{gone} is gone"] if gone else []
    assert wayback.obstacles(folder, None, []) == wayback.obstacles(folder, "1", []) == expected


@pytest.mark.parametrize(
    ("script", "gone"),
    [
        ("V=/gone\nexec numactl -N0 $V/bin/python -m sglang.launch_server", "the runtime /gone/bin/python"),
        (". /gone/bin/activate\nexec python -m sglang.launch_server", "the script /gone/bin/activate"),
        ('M=/gone\npython3 -m sglang.launch_server \\\n  --model-path "$M"', "the --model-path /gone"),
        ("exec /gone/bin/sglang serve --model-path org/model", "the script /gone/bin/sglang"),
        ("[ -f /gone/bin/activate ] && . /gone/bin/activate\nexec python3 -m sglang.launch_server", None),
        ("exec $(cat /etc/python)/python -m sglang.launch_server --model-path /models/$(hostname)", None),
    ],
)
def test_a_wrapper_script_is_followed(folder, tmp_path, script, gone):
    (tmp_path / "serve.sh").write_text(f"#!/bin/bash\n{script}\n")
    set_up(folder, f"ExecStart={tmp_path}/serve.sh", run="1")
    expected = [f"{gone} is gone"] if gone else []
    assert wayback.obstacles(folder, None, []) == wayback.obstacles(folder, "1", []) == expected


@pytest.mark.parametrize(("place", "obstacle"), [("lib", "the program /gone/serve"), ("transient", "a transient one")])
def test_a_unit_in_another_folder_is_checked_too(folder, tmp_path, place, obstacle):
    (tmp_path / place).mkdir()
    (tmp_path / place / "worker.service").write_text("[Service]\nExecStart=/gone/serve")
    assert obstacle in wayback.obstacles(folder, None, [])[0]
    snapshots.remember(folder, "1", [])
    set_up(folder, "ExecStart=/bin/true")
    assert obstacle in wayback.obstacles(folder, "1", [])[0]


def test_a_deleted_cache_is_no_obstacle_and_is_made_again(folder, tmp_path):
    cache = tmp_path / "root/cache/abc"
    set_up(folder, f"User={getpass.getuser()}", f"WorkingDirectory={cache}", run="1")
    assert wayback.obstacles(folder, "1", []) == []
    wayback.go_back(folder, "1", [])
    assert cache.is_dir()


def test_a_release_that_cannot_be_put_together_again_is_an_obstacle(folder, tmp_path):
    (tmp_path / "env").write_text("DSV4OPS_RELEASE=abc\n")
    set_up(folder, f"EnvironmentFile={tmp_path}/env", run="1")
    (obstacle,) = wayback.obstacles(folder, "1", [])
    assert obstacle.endswith("releases/abc/manifest.json is missing or damaged")


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', json.dumps({"format": 1, "enabled": True, "files": 3})])
def test_a_damaged_snapshot_is_named(folder, text):
    set_up(folder, run="1")
    folder.snapshot("1").write_text(text)
    with pytest.raises(Problem, match=r"before/1\.json is damaged"):
        wayback.obstacles(folder, "1", [])


def test_pruning_keeps_what_only_a_snapshot_held_and_leaves_unknown_runs(folder, tmp_path):
    set_up(folder, "Environment=MY_ONLY_COPY=1", run="known")
    set_up(folder, "Environment=LATER=1", run="unknown")
    pruning.prune([folder], ["known"], cache_budget=0)
    assert [path.stem for path in folder.snapshot("").parent.iterdir()] == ["unknown"]
    (kept,) = (path for path in (tmp_path / "root/set-aside").rglob("*") if path.is_file())
    assert ("MY_ONLY_COPY" in kept.read_text(), kept.stat().st_mode & 0o777) == (True, 0o600)


def test_a_crash_report_has_no_piece_of_a_logged_request():
    request = ["Receive: obj=GenerateReqInput(text='" + "x" * 48_000, "my-private-diagnosis')"]
    assert excerpt([*request, "Traceback", "RuntimeError: planted"], []) == "Traceback\nRuntimeError: planted"


@pytest.mark.parametrize(("edited", "is_damage"), [([], True), (["sglang/a.py"], False), (None, False)])
def test_an_edit_is_damage_only_if_the_worker_is_known_not_to_have_run_with_it(folder, tmp_path, edited, is_damage):
    release = tmp_path / "root/releases/abc"
    (release / "sglang").mkdir(parents=True)
    (release / "sglang/a.py").write_text("a hot fix")
    (release / "manifest.json").write_text(
        json.dumps({"format": 1, "files": {"sglang/a.py": {"sha256": "0" * 64, "patches": []}}})
    )
    (tmp_path / "env").write_text("DSV4OPS_RELEASE=abc\n")
    set_up(folder, f"EnvironmentFile={tmp_path}/env")
    assert bool(wayback.damage(folder, edited)) == is_damage
    (release / "sglang/a.py").unlink()
    assert wayback.damage(folder, edited).endswith("a.py is missing")
