"""Good and bad releases on real SGLang, under streaming clients. The tests share one fleet, and run in order."""

import os
from pathlib import Path

import pytest

from orchestrator.lab.hosts import Lab
from orchestrator.lab.runtime import ensure_runtime
from tests.bisect.on_real import check_bisect
from tests.fleetkit import WORKERS, Fleet, real_fleet

pytestmark = [pytest.mark.lab, pytest.mark.real, pytest.mark.full]

PLANTED = Path(__file__).parents[1] / "encoding/planted"
ATTENTION = "sglang/srt/layers/attention/torch_native_backend.py"
THRICE = """    def run_batch(self, *arguments, **options):
        started = time.perf_counter()
        result = self.run_batch_once(*arguments, **options)
        time.sleep(2 * (time.perf_counter() - started))
        return result

    def run_batch_once(
"""
IN_FP32 = """

def scaled_dot_product_attention(query, key, value, **options):
    exact = torch.nn.functional.scaled_dot_product_attention(query.float(), key.float(), value.float(), **options)
    return exact.to(query.dtype)


class TorchNativeAttnBackend("""


def add_patches(fleet):
    fleet.add_patch(
        "fp32-attention", ATTENTION, "\n\nclass TorchNativeAttnBackend(", IN_FP32, "Check: python -c 'import sglang'"
    )
    source = (fleet.source / ATTENTION).read_text()
    decode = source[source.rindex("per_req_query = query[:, start_q") : source.rindex("per_req_key = k_cache")]
    fleet.add_patch(
        "short-window", ATTENTION, decode, decode.replace("start_kv:end_kv]", "start_kv:end_kv][-64:]"), on=False
    )
    fleet.add_patch("slow-forward", "sglang/srt/managers/scheduler.py", "    def run_batch(\n", THRICE, on=False)
    start = "def _set_envs_and_config(server_args: ServerArgs):\n"
    crash = f'{start}    raise RuntimeError("planted crash")\n'
    fleet.add_patch("crash-at-start", "sglang/srt/entrypoints/engine.py", start, crash, on=False)
    for path in PLANTED.glob("*.patch"):
        fleet.add_patch_text(path.stem, path.read_text(), on=False)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    if workspace := os.environ.get("DSV4OPS_TEST_WORKSPACE"):
        fleet = Fleet(Lab("lab"), Path(workspace), ensure_runtime().package.parent)
        if not (fleet.stack / "short-window.patch").exists():
            add_patches(fleet)
        yield fleet
        return
    with real_fleet("test-real-rollouts", tmp_path_factory.mktemp("real"), "0.5.13.post1", "1.0.1") as fleet:
        add_patches(fleet)
        yield fleet


def roll(fleet, *arguments, expect=0):
    with fleet.load(pause=1) as load:
        result = fleet.json(*arguments, "--yes", expect=expect)
    print(f"clients: {load.sent} sent, {len(load.failures)} failed")
    assert load.sent > 20
    assert load.failures == []
    assert fleet.members() == set(WORKERS)
    return result


def test_a_harmless_change_of_precision_rolls_out(fleet):
    result = roll(fleet, "rollout", "--canary")
    assert result["outcome"] == "done"
    verdicts = {gate["name"]: gate["verdict"] for gate in result["gates"]}
    assert verdicts.pop("recall") == "not-applicable"
    assert set(verdicts.values()) == {"pass"}
    assert {"check", "parity", "mixed-pairs", "latency", "soak"} <= verdicts.keys()
    assert set(fleet.releases().values()) == {result["release"]}


@pytest.mark.parametrize(
    ("patch", "gate", "evidence"),
    [
        ("short-window", "parity", "first at 128 tokens"),
        ("strip-reasoning-with-tools", "encoding", "history-with-tools"),
        ("withhold-reasoning", "reply", "reasoning-then-text"),
        ("crash-at-start", "start", "RuntimeError: planted crash"),
        ("slow-forward", "latency", "x the time"),
    ],
    ids=lambda value: value if value in ("parity", "encoding", "reply", "start", "latency") else "",
)
def test_a_bad_release_is_rejected_at_the_canary(fleet, patch, gate, evidence):
    before, units = fleet.releases(), fleet.fingerprint()
    result = roll(fleet, "rollout", "--canary", "--with", patch, expect=1)
    assert result["outcome"] == "rolled-back"
    assert (result["gates"][-1]["name"], result["gates"][-1]["verdict"]) == (gate, "fail")
    assert evidence in result["gates"][-1]["evidence"]
    assert fleet.releases() == before
    after = fleet.fingerprint()
    assert all(after[host] == units[host] for host in ("prefill2", "decode2", "router1"))


def test_the_audit_catches_reasoning_that_is_stripped_or_kept_against_the_rule(fleet):
    planted = {"prefill2": "strip-reasoning-with-tools", "decode2": "keep-reasoning-without-tools"}
    for host, patch in planted.items():
        roll(fleet, "rollout", "--limit", host, "--with", patch)
    findings = fleet.json("audit", "--only", "encoding", expect=1)["findings"]
    failed = {(each["host"], each["subject"]) for each in findings if each["severity"] == "fail"}
    assert {("prefill2", "reasoning-with-tools"), ("decode2", "reasoning-without-tools")} <= failed
    assert {each["host"] for each in findings if each["id"] == "encoding.workers-disagree"} == set(planted)
    assert {host for host, _ in failed} == set(planted)


def test_a_fleet_on_the_bad_kernel_rolls_forward_to_the_fix(fleet):
    good = fleet.json("build")["release"]
    assert roll(fleet, "rollout", "--with", "short-window")["release"] != good
    result = roll(fleet, "rollout", "--canary", "--baseline", good)
    assert result["outcome"] == "done"
    assert set(fleet.releases().values()) == {good}


def test_a_bisect_finds_the_bad_kernel(fleet):
    series = (fleet.stack / "series").read_text()
    others = [line for line in series.splitlines(keepends=True) if "short-window" not in line]
    middle = others.index("call-arguments.patch\n")
    (fleet.stack / "series").write_text("".join([*others[:middle], "short-window.patch\n", *others[middle:]]))
    try:
        check_bisect(fleet)
    finally:
        (fleet.stack / "series").write_text(series)


def test_the_fleet_moves_to_another_base_and_back(fleet):
    before, onward = fleet.releases(), ("rollout", "--canary", "--stack", "sglang-1.0", "--yes")
    assert "cannot share the router" in fleet.run(*onward, expect=2).stderr
    with fleet.load() as load:
        result = fleet.json(*onward, "--allow-downtime")
    print(f"clients: {load.sent} sent, {len(load.failures)} failed")
    assert result["outcome"] == "done"
    assert {fleet.worker(host).get("/server_info").body["version"] for host in WORKERS} == {"1.0.1"}
    fleet.run("audit", "--stack", "sglang-1.0")

    with fleet.load() as load:
        fleet.run("rollback", "--yes")
    print(f"clients: {load.sent} sent, {len(load.failures)} failed")
    assert fleet.releases() == before
    assert fleet.members() == set(WORKERS)
    fleet.run("audit")
