import json
import re
import shlex
import signal
import sys
from urllib.parse import urlsplit

import pytest

from orchestrator.encoding import render
from orchestrator.encoding.vocabulary import load_vocabulary
from orchestrator.remote.waiting import wait_until
from orchestrator.remote.web import Endpoint
from tests.bisect.on_real import check_bisect, left_as_it_was
from tests.conftest import lab_name
from tests.fleetkit import KERNEL, WORKERS, standin_fleet
from tests.stack.kit import diff

pytestmark = pytest.mark.lab
OTHER_PAIR = {"prefill2", "decode2"}
CLIENT = """
import json, os, urllib.request
body = json.dumps({"model": os.environ["OPENAI_MODEL"], "messages": [{"role": "user", "content": "hello"}]})
try:
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode()
    )
except OSError as error:
    raise SystemExit(str(error))
"""
ASK = shlex.join([sys.executable, "-c", CLIENT])


def add_harmless(fleet, *names, header=""):
    for name in names:
        fleet.add_patch_text(name, f"Subject: {name}\n{header}\n\n" + diff("", "x = 1\n", f"python/sglang/{name}.py"))


def add_short_window(fleet):
    fleet.add_patch("short-window", KERNEL, "WINDOW = None", "WINDOW = 64")


def add_broken_chat(fleet):
    old = '        if kernel.FAILS_USERS and not rid.startswith("dsv4ops-"):'
    fleet.add_patch("broken-chat", "sglang/srt/worker.py", old, '        if "messages" in body:')


def waiting_at_the_bad_end(fleet):
    """A bisect whose second trial waits for a file `go`, and its arguments."""
    wait = "if [ -e once ] && [ ! -e go ]; then touch waiting; until [ -e go ]; do sleep 0.1; done; exit 0; fi"
    arguments = ("bisect", "--yes", "--run", f"{wait}; echo >> once; {ASK}")
    process = fleet.start(*arguments)
    assert wait_until(lambda: (fleet.workspace / "waiting").exists() or process.poll() is not None, 300, 0.1)
    assert process.poll() is None, process.communicate()[1]
    return process, arguments


def test_parity_finds_the_patch_and_the_fleet_is_left_as_it_was(standin):
    add_short_window(standin)
    with left_as_it_was(standin), standin.load() as load:
        answer = standin.json("bisect", "--gate", "parity", "--yes")
    assert (answer["culprits"], answer["trials"], load.failures) == ([["short-window"]], 2, [])
    assert "no rollout to roll back" in standin.run("rollback", "--yes", expect=1).stderr


@pytest.mark.full
def test_parity_finds_a_patch_among_nine_that_the_fleet_already_runs(standin):
    add_harmless(standin, *"abcd")
    add_short_window(standin)
    add_harmless(standin, *"efgh")
    release = standin.json("rollout", "--yes")["release"]
    check_bisect(standin)
    assert standin.sh("decode1", "ls /opt/dsv4ops/releases").split() == [release]
    started = standin.sh("decode1", "journalctl -u sglang-dsv4-decode | grep -c server_args=")
    # By hand, the rollout, every trial but the bad end, which was running, and the restore.
    assert int(started) == 2 + standin.json("bisect", "log")["trials"]
    assert standin.json("rollback", "--dry-run")["rollout"].startswith("000001")


@pytest.mark.full
def test_nothing_is_touched_when_a_bisect_cannot_begin(standin):
    add_harmless(standin, "a")
    before = standin.fingerprint()
    for arguments, words in [
        (["--run", "true"], "needs consent"),
        (["--run", "no-such-program", "--yes"], "not found"),
        (["--run", "true", "--parallel", "2", "--yes"], "use --parallel 1"),
        (["--run", "true", "--limit", "decode", "--yes"], "no prefill worker"),
        (["--run", "true", "--good", "0123456789ab"], "no release"),
        (["--gate", "pairty"], 'did you mean "parity"'),
        (["--gate", "soak"], "no user may reach"),
    ]:
        assert words in standin.run("bisect", *arguments, expect=2).stderr
    assert "would take prefill1 + decode1" in standin.run("bisect", "--gate", "parity", "--dry-run").stderr
    add_harmless(standin, "b", header="Gpu: sm120")
    assert "is for sm120" in standin.run("bisect", "--run", "true", "--yes", expect=1).stderr
    assert (standin.fingerprint(), standin.members()) == (before, set(WORKERS))


@pytest.mark.full
def test_equal_ends_a_missing_command_and_a_hang_each_restore_the_pair(standin):
    add_harmless(standin, "a")
    for arguments, code, words in [
        (["true"], 1, "both are good"),
        (["cd . && ./missing"], 2, "could not be run"),
        (["sleep 600", "--timeout", "1"], 3, "the test hangs"),
    ]:
        with left_as_it_was(standin):
            assert words in standin.run("bisect", "--yes", "--run", *arguments, expect=code).stderr


@pytest.mark.full
def test_no_user_reaches_a_trial_and_ctrl_c_restores_the_pair(standin):
    add_broken_chat(standin)
    with left_as_it_was(standin):
        process, _ = waiting_at_the_bad_end(standin)
        standin.restart_router(expect=OTHER_PAIR)
        assert "for a bisect" in standin.run("rollout", "--yes", expect=3).stderr
        process.send_signal(signal.SIGINT)
        process.communicate()
        assert process.returncode == 130


@pytest.mark.full
def test_a_killed_bisect_is_seen_by_all_and_resumes(standin):
    add_broken_chat(standin)
    with left_as_it_was(standin):
        process, arguments = waiting_at_the_bad_end(standin)
        process.kill()
        process.communicate()
        (standin.workspace / "go").touch()
        assert "bisect reset" in standin.run("status", expect=4).stdout
        assert "bisect reset" in standin.run("audit", "--only", "fleet", expect=1).stdout
        for command, code in (("rollout", 3), ("rollout --resume", 2), ("promote", 2), ("bisect --gate start", 3)):
            assert "bisect reset" in standin.run(*command.split(), "--yes", expect=code).stderr
        resumed = standin.run(*arguments)
    assert "culprit: broken-chat" in resumed.stdout
    assert "restarting" not in resumed.stderr
    assert (standin.workspace / "once").read_text() == "\n\n"


@pytest.mark.full
def test_a_broken_lock_stops_the_bisect_and_rollback_cleans_up(standin):
    add_broken_chat(standin)
    with left_as_it_was(standin):
        process, _ = waiting_at_the_bad_end(standin)
        standin.run("unlock", "--yes")
        (standin.workspace / "go").touch()
        assert "bisect reset" in process.communicate()[1]
        assert (process.returncode, standin.json("bisect", "log")["trials"]) == (4, 1)
        standin.run("rollback", "--yes")


@pytest.mark.full
def test_two_pairs_at_once_find_a_patch_that_does_not_boot(request, tmp_path, standin_runtime):
    with standin_fleet(lab_name(request), tmp_path, standin_runtime, pairs=3) as fleet:
        add_harmless(fleet, "a")
        fleet.add_patch("crash", KERNEL, "KV_LAYOUT = 1", "raise RuntimeError('planted')")
        add_harmless(fleet, "b")
        with left_as_it_was(fleet), fleet.load() as load:
            skipped = fleet.run("bisect", "--gate", "parity", "--parallel", "2", "--yes", expect=3)
            found = fleet.run("bisect", "--gate", "start", "--parallel", "2", "--yes")
    assert "the bad end: skip (it does not boot" in skipped.stderr
    assert "culprit: crash" in found.stdout
    assert "trying 1 of 3 candidates and 2 of 3 candidates" in found.stderr
    assert load.failures == []


@pytest.mark.full
def test_by_hand_the_pair_stays_out_between_commands(standin):
    add_harmless(standin, "a")
    add_broken_chat(standin)
    with left_as_it_was(standin):
        standin.run("bisect", "start", "--yes")
        assert (standin.members(), standin.json("status")["rollout"]["state"]) == (OTHER_PAIR, "held")
        forward = standin.start("bisect", "forward")
        try:
            url = urlsplit(forward.stdout.readline().strip().removeprefix("export OPENAI_BASE_URL="))
            endpoint = Endpoint(url.geturl())
            chat = {"messages": [{"role": "user", "content": "hello"}]}
            assert (url.hostname, endpoint.post("/chat/completions", chat).ok) == ("127.0.0.1", True)
            standin.run("bisect", "good")
            assert not endpoint.post("/chat/completions", chat).ok
        finally:
            forward.terminate()
            forward.communicate()
        standin.run("rollback", "--yes")
        assert "was restored" in standin.run("bisect", "forward", expect=2).stderr
        assert standin.json("bisect", "bad", "--yes")["trials"] == 1
        standin.run("bisect", "reset")


@pytest.mark.full
@pytest.mark.parametrize("gate", ["latency", "check", "generation", "logging", "own"])
def test_other_gates(standin, gate):
    standin.declare(dsv4_gate_commands={"own": ASK})
    if gate == "latency":
        standin.add_patch("guilty", KERNEL, "STEP_SECONDS = 0.004", "STEP_SECONDS = 0.04")
    elif gate == "check":
        add_harmless(standin, "guilty", header="Check: false")
    elif gate == "generation":
        standin.add_patch("guilty", KERNEL, "    time.sleep(STEP_SECONDS)", "    assert seen_by_prefill")
    elif gate == "logging":
        line = "        if kernel.FAILS_USERS"
        standin.add_patch("guilty", "sglang/srt/worker.py", line, f"        print(body, flush=True)\n{line}")
    else:
        add_broken_chat(standin)
    with left_as_it_was(standin):
        answer = standin.json("bisect", "--gate", gate, "--yes")
    assert answer["culprits"] == [answer["candidates"]]


@pytest.mark.full
def test_a_good_release_that_only_the_hosts_know_narrows_the_search(standin, tmp_path_factory):
    add_harmless(standin, *"ab")
    good = standin.json("rollout", "--yes")["release"]
    add_short_window(standin)
    elsewhere = {**standin.env, "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("another-laptop"))}
    result = standin.run("bisect", "--gate", "parity", "--good", good, "--yes", "--json", env=elsewhere)
    answer = json.loads(result.stdout)
    assert (answer["candidates"], answer["culprits"]) == (["short-window"], [["short-window"]])


@pytest.mark.full
@pytest.mark.parametrize("gate", ["identity", "env"])
def test_a_gate_blames_no_harmless_patch(standin, gate):
    add_harmless(standin, "a", header="Env: SGLANG_DSA_FUSE_TOPK=0")
    assert "both are good" in standin.run("bisect", "--gate", gate, "--yes", expect=1).stderr


@pytest.mark.full
def test_recall_finds_the_patch_only_with_a_model_that_can_recall(standin):
    add_harmless(standin, "a")
    assert "cannot recall a fact" in standin.run("bisect", "--gate", "recall", "--yes", expect=3).stderr
    reply, echo = '" ".join(map(str, tokens))', 'body["messages"][0]["content"]'
    standin.add_patch("reads", "sglang/launch_server.py", reply, echo, "Pinned: yes")
    line = "        if kernel.FAILS_USERS"
    forget = '        body["messages"] = body.get("messages", [])[-1:]'
    standin.add_patch("guilty", "sglang/srt/worker.py", line, f"{forget}\n{line}")
    assert standin.json("bisect", "--gate", "recall", "--yes")["culprits"] == [["guilty"]]


@pytest.mark.full
@pytest.mark.parametrize("choice", ["--request=cases/saved.json", "--case=saved"])
def test_a_saved_request_is_the_test(standin, standin_runtime, choice):
    request = {"messages": [{"role": "user", "content": "hello"}], "chat_template_kwargs": {"thinking": False}}
    (standin.workspace / "cases").mkdir()
    (standin.workspace / "cases/saved.json").write_text(json.dumps(request))
    ids = load_vocabulary(standin_runtime.model / "tokenizer.json").encode(render(request, "preview"))
    standin.add_patch(
        "encoder", "sglang/srt/worker.py", "list((body.get(", f"{list(ids)} or list((body.get(", "Pinned: yes"
    )
    standin.add_patch("guilty", "sglang/launch_server.py", '"prompt_token_ids": ids', '"prompt_token_ids": ids[1:]')
    result = standin.run("bisect", choice, "--yes", "--json")
    assert json.loads(result.stdout)["culprits"] == [["guilty"]]
    assert re.search(r"bad \(cases have a fault that they did not have before: saved\)\n.*\] {5}\S", result.stderr)


def read_by_the_kernel(fleet):
    """Pinned, so that every trial has it."""
    window = 'import os\n\nWINDOW = int(os.environ.get("KERNEL_WINDOW", 0))'
    fleet.add_patch("reads-the-window", KERNEL, "WINDOW = None", window, "Pinned: yes")


@pytest.mark.full
def test_a_setting_that_changed_since_the_good_release_is_a_candidate(standin):
    read_by_the_kernel(standin)
    standin.declare(dsv4_env={"ODD": "100% $HOME 'é'", "GONE": "1", "HF_TOKEN": "hf_0123456789abcdefghijklmn"})
    standin.declare(dsv4_flags={"weight-version": "v 1 100% $x"})
    good = standin.json("rollout", "--yes")["release"]
    assert "nothing to bisect" in standin.run("bisect", "--gate", "parity", "--good", good, expect=2).stderr

    standin.declare(dsv4_env={"GONE": None, "HF_TOKEN": "hf_abcdefghijklmn0123456789"})
    standin.declare(dsv4_decode_env={"KERNEL_WINDOW": 64}, dsv4_flags={"weight-version": "v2"})
    standin.run("rollout", "--yes")
    add_harmless(standin, "a")
    with left_as_it_was(standin):
        said = standin.run("bisect", "--gate", "parity", "--good", good, "--yes")
    assert "culprit: env:KERNEL_WINDOW\n  env:KERNEL_WINDOW was unset, and is now 64" in said.stdout
    assert "the same in all trials: env:HF_TOKEN (a secret)" in said.stderr
    assert "hf_" not in said.stdout + said.stderr
    answer = standin.json("bisect", "log")
    assert answer["candidates"] == ["a", "env:GONE", "env:KERNEL_WINDOW", "flag:--weight-version"]
    assert answer["settings"][-1] == {"name": "flag:--weight-version", "good": "v 1 100% $x", "bad": "v2"}
    assert standin.json("bisect", "--gate", "parity", "--good", "000002", "--dry-run")["candidates"] == ["a"]

    standin.declare(dsv4_decode_env={"KERNEL_WINDOW": None}, dsv4_latency_max_ratio=4)
    assert "compares with the good end" in standin.run("rollout", "--canary", "--yes").stderr
