"""`bench`, the shared caches and the warm-up, on real hosts."""

import json

import pytest

from tests.conftest import lab_name
from tests.fleetkit import KERNEL, standin_fleet

pytestmark = [pytest.mark.lab, pytest.mark.full]
BENCH = ("bench", "--yes", "--context=128,2048", "--concurrency=1,2", "--new-tokens=16", "--rounds=6")


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory, standin_runtime):
    with standin_fleet(lab_name(request), tmp_path_factory.mktemp("bench"), standin_runtime, pairs=3) as fleet:
        fleet.add_patch("slow", KERNEL, "STEP_SECONDS = 0.004", "STEP_SECONDS = 0.012", on=False)
        fleet.add_patch("forgets", KERNEL, "WINDOW = None", "WINDOW = 64", on=False)
        fleet.add_patch("drafts", KERNEL, "ACCEPTS = None", "ACCEPTS = 2", on=False)
        fleet.add_patch("remark", "sglang/launch_server.py", "import json\n", "import json  # x\n", on=False)
        fleet.run("rollout", "--yes")
        yield fleet


def test_a_slower_patch_is_shown_under_load_and_the_fleet_is_restored(fleet):
    before = fleet.releases()
    with fleet.load(pause=0.2) as load:
        result = fleet.json(*BENCH, "--with=slow", "--with=drafts", "--html=bench.html")
    assert (result["verdict"], "interleaved" in result["method"], load.failures) == ("slower", True, [])
    assert {row["verdict"] for row in result["rows"] if row["metric"] == "tpot"} == {"slower"}
    assert {round(row["candidate"], 2) for row in result["rows"] if row["metric"] == "accept_length"} == {2}
    assert "Each round" in (fleet.workspace / "bench.html").read_text()
    assert fleet.releases() == before
    fleet.run("audit", "--strict", "--only=env,logging,code,fleet")


def test_with_one_group_a_wrong_candidate_is_no_result(fleet):
    result = fleet.json(*BENCH, "--with=forgets", "--limit=prefill1,decode1", expect=1)
    assert (result["verdict"], len(result["rows"][0]["rounds"])) == ("wrong", 3)
    assert json.loads(fleet.run("rollout", "--dry-run", "--json").stdout)["outcome"] == "unchanged"


def test_a_rollout_keeps_the_cache_unless_a_kernel_changes_and_warms_each_worker(fleet):
    def cache_after(*toggles):
        assert fleet.run("rollout", "--yes", *toggles).stderr.count("warming up") == 3
        return fleet.process("decode3")["env"]["TRITON_CACHE_DIR"]

    first = fleet.process("decode3")["env"]["TRITON_CACHE_DIR"]
    fleet.sh("decode3", f"mkdir -p {first}; echo compiled > {first}/kernel")
    assert cache_after("--with=slow") != first
    assert cache_after("--with=remark") == first
    assert fleet.sh("decode3", f"cat {first}/kernel").strip() == "compiled"
