"""Reading what a script does around a worker's command, and writing that into a unit."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from orchestrator.fleet.supervisors.systemd.rendering import deployment_for
from orchestrator.remote.process.start import SERVER
from orchestrator.remote.process.unitstart import read_start
from orchestrator.remote.systemd import units, unitsyntax
from tests.routers.kit import UNIT
from tests.unit import kit

LAUNCH = "/venv/bin/python -m sglang.launch_server --tp 4"
NICE, TASKSET = (shutil.which(name, path="/usr/bin:/bin") for name in ("nice", "taskset"))


def read(host, script):
    host.script(script.replace("RUN", LAUNCH))
    return read_start(SERVER, UNIT, units.read_unit(UNIT))


@pytest.mark.parametrize(
    ("script", "prefix"),
    [
        ("RUN", []),
        ("CPUS=0-7\nexec taskset -c $CPUS RUN", [TASKSET, "-c", "0-7"]),
        ("nice -n -5 env A=1 taskset 3 nohup RUN", [NICE, "-n", "-5", TASKSET, "3"]),
        ("exec nice bash -c 'exec RUN'", [NICE]),
    ],
)
def test_a_launch_prefix_is_carried(host, script, prefix):
    start = read(host, script)
    assert (start.prefix, start.arguments, start.doubts) == (prefix, ["--tp", "4"], [])


@pytest.mark.parametrize("between", ["uv run", "sudo -u sglang", "conda run -n x"])
def test_another_program_is_no_part_of_a_prefix(host, between):
    start = read(host, f"nice -n 5 {between} RUN")
    assert (start.prefix, start.arguments, len(start.doubts)) == ([], ["--tp", "4"], 1)


def test_preparations_and_limits_are_carried_and_fail_as_they_did(host):
    script = "mkdir -p /a\nset -e\ncd /srv\nmkdir 'my logs'\nsleep 1 || true\nulimit -n 99 -l unlimited\nRUN"
    start = read(host, script)
    assert start.preparations == ["mkdir -p /a || true", "cd /srv && mkdir 'my logs'", "sleep 1 || true"]
    assert start.directives == {"WorkingDirectory": ["/srv"], "LimitNOFILE": ["99"], "LimitMEMLOCK": ["infinity"]}
    assert start.doubts == []


@pytest.mark.parametrize(
    "line",
    [
        "git pull",
        "nvidia-smi dmon -f /gpu.log &",
        "nvidia-smi -l 5 >>/gpu.csv",
        "UNUSED=$(/root/prepare.sh)",
        "pkill -f sglang",
        "mkdir /logs/$(date +%F)",
        "curl -H 'Authorization: hunter2' localhost",
        "for n in 1 2; do sleep $n; done",
        "exec >>/var/log/sglang.log",
    ],
)
def test_any_other_line_is_listed_by_its_number_and_not_quoted(host, line):
    start = read(host, f"cd /srv\n{line}\nRUN")
    assert start.preparations == []
    assert start.doubts
    assert all("serve.sh, line 2: " in doubt and "hunter2" not in doubt for doubt in start.doubts)


def test_text_stays_text_in_the_unit(host, tmp_path):
    text = "100% \"$HOME\" ${X} \\ 'a'\n;"
    worker = kit.worker(
        model_path="/model",
        launch_prefix=["env", f"NOTE={text}"],
        before_start=[f"cat <<'END' >{tmp_path}/written\n{text}\nEND"],
        working_folder="/srv/50% off",
    )
    release = SimpleNamespace(id="abc", env={}, patches=[], image=None)
    host.write(host.unit_file, deployment_for(worker, release, "/venv/bin/python").files["unit"])
    unit = units.read_unit(UNIT)
    assert units.command(UNIT, unit)[:3] == ["env", f"NOTE={text}", "/venv/bin/python"]
    assert unit.service["WorkingDirectory"].value == "/srv/50%% off"
    words = unitsyntax.words(unit.service["ExecStartPre"].value)
    subprocess.run([word.replace("%%", "%").replace("$$", "$") for word in words], check=True)
    assert (tmp_path / "written").read_text() == f"{text}\n"
