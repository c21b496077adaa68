"""Rollouts on real hosts behind the real router, with stand-in workers."""

import json

import pytest

from tests.conftest import lab_name
from tests.fleetkit import KERNEL, WORKERS, standin_fleet, unit
from tests.lab.contract import check_contract

pytestmark = pytest.mark.lab
UNITS = "/etc/systemd/system"
AWKWARD = """a "b" 'c' 100% $HOME ${X} {{ 1 + 1 }} `id` \\n \\ é\n#two lines"""


def verdicts(result):
    return {gate["name"]: gate["verdict"] for gate in result["gates"]}


def live_env(fleet, host):
    pid = fleet.sh(host, f"systemctl show --value -p MainPID {unit(host)}").strip()
    return dict(entry.split("=", 1) for entry in fleet.sh(host, f"cat /proc/{pid}/environ").split("\0") if entry)


@pytest.mark.full
def test_a_failed_gate_restores_the_hand_written_units(standin):
    standin.sh("decode1", f"mkdir {UNITS}/{unit('decode1')}.service.d")
    standin.lab.write("decode1", f"{UNITS}/{unit('decode1')}.service.d/debug.conf", "[Service]\nEnvironment=STRAY=1\n")
    standin.restart("decode1")
    standin.add_patch("short-window", KERNEL, "WINDOW = None", "WINDOW = 64")
    before = standin.fingerprint()
    with standin.load(pause=0.1) as load:
        result = standin.json("rollout", "--canary", "--yes", expect=1)
    assert (result["outcome"], verdicts(result)["parity"], load.failures) == ("rolled-back", "fail", [])
    after = standin.fingerprint()
    assert all(after[host].split()[1] == before[host].split()[1] for host in before)
    assert after["decode2"] == before["decode2"]
    assert standin.members() == set(WORKERS)
    assert "top logprobs are off" in standin.run("history", "--gates").stdout
    assert "no rollout to roll back" in standin.run("rollback", "--yes", expect=1).stderr


@pytest.fixture(scope="module")
def rolled_out(request, tmp_path_factory, standin_runtime):
    """A fleet after a canary rollout under load, that rollout's answer, and its clients."""
    workspace, quoted = tmp_path_factory.mktemp("rolled-out"), json.dumps(AWKWARD)
    with standin_fleet(f"{lab_name(request)}-shared", workspace, standin_runtime) as fleet:
        fleet.variables_file.with_name("decode.yml").write_text(
            f"dsv4_host_env:\n  AWKWARD: !unsafe {quoted}\n  SWITCH: on\n"
            '  ONE: 1\n  FRACTION: 0.90\n  WORD: "true"\n'
            f"dsv4_host_flags:\n  weight-version: !unsafe {quoted}\n"
        )
        # The limit on latency is the demo's, since other tests share the machine.
        fleet.declare(dsv4_soak_seconds=2, dsv4_latency_max_ratio=4)
        fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01", "Env: SGLANG_DSA_FUSE_TOPK=0")
        with fleet.load(pause=0.2) as load:
            result = fleet.json("rollout", "--canary", "--yes")
        yield fleet, result, load


def test_no_client_request_fails_during_a_canary_rollout_with_a_spare_pair(rolled_out):
    _, result, load = rolled_out
    assert result["outcome"] == "done"
    assert (verdicts(result)["mixed-pairs"], verdicts(result)["soak"]) == ("pass", "pass")
    assert load.sent > 50
    assert load.failures == []


def test_the_stand_in_keeps_the_contract(rolled_out):
    fleet, _, _ = rolled_out
    check_contract(fleet)


@pytest.mark.full
def test_a_rollout_repairs_drift_changes_only_what_it_must_and_rolls_back(rolled_out):
    fleet, result, _ = rolled_out
    release = result["release"]
    assert set(fleet.releases().values()) == {release}
    env = live_env(fleet, "decode1")
    assert (env["AWKWARD"], env["SWITCH"], env["SGLANG_DSA_FUSE_TOPK"]) == (AWKWARD, "1", "0")
    assert (env["ONE"], env["FRACTION"], env["WORD"]) == ("1", "0.90", "true")
    assert fleet.worker("decode1").get("/server_info").body["weight_version"] == AWKWARD
    fleet.run("audit", "--strict", "--only", "env,logging,code,fleet")

    before = fleet.fingerprint()
    assert fleet.json("rollout", "--yes")["outcome"] == "unchanged"
    assert fleet.fingerprint() == before
    assert fleet.members() == set(WORKERS)

    fleet.sh("prefill1", f"echo '# hot' >> /opt/dsv4ops/releases/{release}/{KERNEL}")
    fleet.sh("decode2", f"systemctl set-environment STRAY=1 && systemctl restart {unit('decode2')}")
    assert "systemctl unset-environment STRAY" in fleet.run("rollout", "--yes", expect=1).stderr
    fleet.sh("decode2", "systemctl unset-environment STRAY")
    found = fleet.json("audit", "--only", "env,code", expect=1)["findings"]
    assert {(each["host"], each["id"]) for each in found} == {("prefill1", "code.modified"), ("decode2", "env.added")}
    assert "the patch rounding" in next(each["message"] for each in found if each["check"] == "code")
    fleet.run("rollout", "--yes")
    after = fleet.fingerprint()
    assert [host for host in before if after[host] != before[host]] == ["prefill1", "decode2"]
    fleet.run("audit", "--strict", "--only", "env,code")

    (fleet.stack / "series").write_text("does-not-exist.patch\n")
    fleet.sh("decode1", f"systemctl stop {unit('decode1')}")
    assert fleet.json("rollback", "--yes")["outcome"] == "rolled-back"
    assert set(fleet.releases().values()) == {None}
    assert "set up by hand" in fleet.sh("decode1", f"systemctl cat {unit('decode1')}")
    assert fleet.members() == set(WORKERS)


@pytest.mark.full
def test_a_held_canary_stays_out_of_a_restarted_router_until_it_is_promoted(standin):
    ask = """python3 -c 'import json, os, urllib.request as web
body = json.dumps({"messages": [{"role": "user", "content": "hi"}], "max_tokens": 2}).encode()
print(len(json.load(web.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))["choices"]), "choice")'"""
    standin.declare(dsv4_soak_seconds=3, dsv4_gate_commands={"smoke": ask})
    standin.add_patch(
        "rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01", "Check: python -c 'import sglang.srt.kernel'"
    )
    with standin.load(pause=0.1) as load:
        held = standin.json("rollout", "--canary", "--hold", "--yes")
    assert (held["outcome"], load.failures) == ("held", [])
    assert {verdicts(held)[name] for name in ("check", "parity", "mixed-pairs", "latency", "smoke", "soak")} == {"pass"}
    standin.restart_router(expect={"prefill2", "decode2"})
    marked = standin.json("audit", "--only", "fleet")["findings"]
    assert {each["host"] for each in marked if each["id"] == "fleet.in-rollout"} == set(WORKERS)
    assert "is held" in standin.run("rollout", "--yes", expect=3).stderr
    assert standin.json("promote", "--yes")["outcome"] == "done"
    standin.restart_router(expect=set(WORKERS))
    assert standin.sh("router1", f"ls {UNITS}").count("router") == 1


@pytest.mark.full
@pytest.mark.parametrize(
    ("gate", "old", "new", "header", "variables"),
    [
        ("check", "ROUNDING = 0.0", "ROUNDING = 0.01", "Check: python -c 'raise SystemExit(3)'", {}),
        ("start", "import time", "import time, sys\nassert 'launch_server' not in sys.argv[0], 'planted'", "", {}),
        ("latency", "STEP_SECONDS = 0.004", "STEP_SECONDS = 0.016", "", {}),
        ("mixed-pairs", "KV_LAYOUT = 1", "KV_LAYOUT = 2", "", {}),
        ("soak", "FAILS_USERS = False", "FAILS_USERS = True", "", {"dsv4_soak_seconds": 5}),
        ("smoke", "ROUNDING = 0.0", "ROUNDING = 0.01", "", {"dsv4_gate_commands": {"smoke": "exit 1"}}),
        ("generation", "    time.sleep(STEP_SECONDS)", "    assert seen_by_prefill", "", {}),
    ],
    ids=lambda value: value if isinstance(value, str) and value.replace("-", "").isalpha() else "",
)
def test_each_gate_rejects_its_fault(standin, gate, old, new, header, variables):
    standin.declare(**variables)
    standin.add_patch("fault", KERNEL, old, new, header)
    with standin.load(pause=0.1):
        result = standin.json("rollout", "--canary", "--yes", expect=1)
    assert (result["gates"][-1]["name"], result["gates"][-1]["verdict"]) == (gate, "fail")
    assert set(standin.releases().values()) == {None}
    assert standin.members() == set(WORKERS)


@pytest.mark.full
def test_incompatible_generations_never_share_the_router(standin):
    standin.declare(dsv4_soak_seconds=2)
    standin.add_patch("layout", KERNEL, "KV_LAYOUT = 1", "KV_LAYOUT = 2")
    for command in (("rollout", "--canary", "--allow-downtime"), ("rollback",)):
        process, seen = standin.start(*command, "--yes"), 0
        while process.poll() is None:
            members = standin.members()
            layouts = {host: standin.worker(host).get("/layout").body for host in members}
            if members == standin.members():
                assert len({layout for layout in layouts.values() if isinstance(layout, int)}) <= 1, layouts
                seen += 1
        assert process.returncode == 0, process.communicate()
        assert seen > 20
        assert standin.members() == set(WORKERS)


def test_a_prefill_worker_stays_down_until_the_decode_workers_have_noticed(standin):
    def seconds_down():
        lines = standin.sh("prefill2", f"journalctl -u {unit('prefill2')} -o short-unix _PID=1").splitlines()
        stopped, started = ([line for line in lines if f": {word} " in line][-1] for word in ("Stopped", "Started"))
        return float(started.split()[0]) - float(stopped.split()[0])

    standin.declare(dsv4_prefill_pause=4)
    for command in (("rollout", "--limit", "prefill2"), ("restart", "prefill2"), ("rollback",)):
        standin.run(*command, "--yes")
        assert seconds_down() >= 4, command


@pytest.mark.full
def test_the_advice_on_a_decode_worker_that_would_never_notice_works(standin):
    to_decodes = ("rollout", "--limit", "decode1,decode2", "--yes")
    name = "SGLANG_DISAGGREGATION_HEARTBEAT_MAX_FAILURE"
    standin.add_patch("reads-it", KERNEL, "WINDOW = None", f'import os\nos.getenv("{name}")\nWINDOW = None')
    standin.declare(dsv4_decode_env={name: 100000})
    standin.run(*to_decodes)
    standin.declare(dsv4_decode_env={name: None})
    before = standin.fingerprint()
    assert "decode2 would not notice the restart of prefill1" in standin.run("rollout", "--yes", expect=1).stderr
    assert standin.fingerprint() == before
    standin.run(*to_decodes)
    assert standin.json("rollout", "--yes")["outcome"] == "done"


@pytest.mark.full
def test_an_override_is_on_the_record_and_old_releases_are_pruned(standin):
    standin.declare(dsv4_keep_rollouts=1)
    standin.add_patch("short-window", KERNEL, "WINDOW = None", "WINDOW = 64", on=False)
    standin.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01", on=False)
    first = standin.json("rollout", "--yes")["release"]
    accept = ("--accept", "parity", "--reason", "a shorter window is intended")
    second = standin.json("rollout", "--canary", "--with", "short-window", *accept, "--yes")["release"]
    assert "accepted: a shorter window is intended" in standin.run("history", "--gates").stdout
    fix = ("rollout", "--canary", "--with", "rounding", "--yes")
    assert "no measurements" in standin.run(*fix, "--baseline", "0123456789ab", expect=2).stderr
    third = standin.json(*fix, "--baseline", first)["release"]
    assert set(standin.sh("decode2", "ls /opt/dsv4ops/releases").split()) == {second, third}
    standin.run("rollback", "--yes")
    assert set(standin.releases().values()) == {second}
    standin.run("rollback", "--yes", expect=1)
