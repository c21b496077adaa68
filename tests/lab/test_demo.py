"""The demo's story on real SGLang, and then what else needs a real fleet, on the lab that the demo leaves."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from orchestrator.lab.hosts import Lab
from orchestrator.lab.runtime import ensure_runtime
from orchestrator.lab.serving import take_down
from orchestrator.remote.waiting import wait_until
from tests.fleetkit import CLI, WORKERS, Fleet
from tests.lab import scripted_router as router
from tests.lab.contract import check_contract
from tests.lab.real_drift import ADMIN_KEY, check_launch_drift, check_run_time_logging, plant_at_launch
from tests.trace.on_real import check_trace

pytestmark = [pytest.mark.lab, pytest.mark.real, pytest.mark.full]


@pytest.fixture(scope="module")
def story():
    lab = Lab("test-demo")
    take_down(lab)
    try:
        env = {**os.environ, "DSV4OPS_LAB": lab.name}
        demo = subprocess.run(
            [*CLI, "demo", "--keep"], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        print(demo.stdout)
        assert demo.returncode == 0
        workspace = Path(re.search(r"its workspace is (.*)", demo.stdout)[1])
        yield re.split(r"\n== \d\. ", demo.stdout), Fleet(lab, workspace, ensure_runtime().package.parent)
        shutil.rmtree(workspace)
    finally:
        take_down(lab)


@pytest.fixture
def fleet(story):
    return story[1]


def test_the_demo_tells_its_story(story):
    _, up, before, rollout, after, _ = story[0]
    assert "prefill1, prefill2, decode1, decode2, router1" in up
    faults = (
        "FAIL logging  prefill1  request logging is on at level 2",
        'FAIL env  decode2  SGLANG_DEFAULT_THINKING is "1", declared unset',
        "the prompt breaks ",
        "shipped patches fix those: dsv4ops rollout --canary",
    )
    for fault in faults:
        assert fault in before
        assert fault not in after
    assert "(exit code 1)" in before
    assert len([line for line in before.splitlines() if "still at it" not in line]) < 40
    assert int(re.search(r"clients sent (\d+) requests, and 0 failed", rollout)[1]) > 50
    for gate in ("identity", "env", "logging", "generation", "encoding", "parity", "latency", "mixed-pairs", "soak"):
        assert len(re.findall(rf"pass +{gate} ", rollout)) == 1
    assert "FAIL" not in after
    assert "\nclean: " in after


def test_a_second_rollout_changes_nothing(fleet):
    before = fleet.fingerprint()
    assert fleet.json("rollout", "--canary", "--yes")["outcome"] == "unchanged"
    assert fleet.fingerprint() == before
    assert fleet.members() == set(WORKERS)


def test_real_sglang_keeps_the_contract(fleet):
    check_contract(fleet)


def test_logging_that_was_switched_on_at_run_time_is_found(fleet):
    check_run_time_logging(fleet, "decode1")


def test_a_conversation_is_traced(fleet):
    check_trace(fleet)


def test_provision_keeps_a_script_started_router_in_reach_of_its_clients(fleet):
    router.start_by_script(fleet, fleet.variables)
    before = router.files(fleet)
    with fleet.load() as load:
        router.follow(fleet, fleet.run("provision", "--yes", expect=1).stderr)
        fleet.run("provision", "--yes")
    assert (load.sent > 0, load.failures) == (True, [])
    router.restart_and_serve(fleet)
    assert "--policy round_robin" in router.shown(fleet, "ExecStart")
    fleet.run("provision", "--undo", "--yes")
    assert router.files(fleet) == before
    router.restart_and_serve(fleet)


def test_drift_is_judged_by_the_deployed_source(fleet):
    variables = [
        *("SGLANG_DEFAULT_THINKNG=1", "SGLANG_LOG_GC=on", "SGLANG_ENABLE_THINKING=0", "CUDA_MODULE_LOADING=EAGER"),
        "SGLANG_HEALTH_CHECK_TIMEOUT=25",
    ]
    flags = f"""--preferred-sampling '{{"temperature": 0.2}}' --admin={ADMIN_KEY} --crash /tmp/crashes"""
    plant_at_launch(
        fleet, "decode2", variables, f"{flags} --export-metrics-to-file --export-metrics-to-file-dir /tmp/m"
    )
    assert wait_until(lambda: fleet.worker("decode2").get("/health", 30).ok, 300, 1)
    result = fleet.run("audit", "--only", "env,logging,fleet", "--json", expect=1)
    # The demo's rollout recorded the unit.
    check_launch_drift(result.stdout, "decode2", also=[("env.unit", "ExecStart=")])
