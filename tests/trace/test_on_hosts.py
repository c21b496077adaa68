"""Searching real journals, and captures that end."""

import json
import signal

import pytest

from orchestrator.encoding import render
from orchestrator.fleet.store.store import operator
from orchestrator.remote.waiting import wait_until
from tests.fleetkit import Fleet, standin_fleet
from tests.trace.kit import ANSWER, FIRST, FOLLOW_UP, PHRASE, as_bytes, chat, logged

pytestmark = pytest.mark.lab
KEY = "only-for-admins"
PAIR = ("prefill1", "decode1")


def one_host_fleet(lab, workspace, **variables):
    """Both workers and the router on the bare host "gpu"."""
    variables |= {"ansible_ssh_common_args": f"-F {lab.ssh_config}", "dsv4_decode_port": 30001}
    groups = {group: {"hosts": {"gpu": None}} for group in ("prefill", "decode", "router")}
    (workspace / "inventories").mkdir(exist_ok=True)
    (workspace / "inventories/lab.json").write_text(json.dumps({"all": {"children": groups, "vars": variables}}))
    return Fleet(lab, workspace, workspace)


def play(lab, role, lines, *properties):
    lab.write("gpu", "/tmp/log", as_bytes(lines).decode())
    # The pause lets journald see whose output this is.
    unit = f"--unit=sglang-dsv4-{role} {' '.join(properties)}"
    lab.sh("gpu", f"systemd-run -q --wait {unit} sh -c 'cat /tmp/log; sleep 0.6; echo done; sleep 0.2'")


def test_the_journal_and_log_folders_are_searched_and_a_megabyte_comes_back_whole(hosts, tmp_path):
    lab = hosts("gpu")
    fleet = one_host_fleet(lab, tmp_path, dsv4_decode_flags={"log-requests-target": "/srv/logs"})
    request = chat(FIRST, {**ANSWER, "content": "é  ✓ 'a' \"b\"\n" * 70_000}, FOLLOW_UP)
    play(lab, "prefill", logged(chat("private"), rid="x", room=1) + logged(request, rid="p", prefill=True))
    lab.write("gpu", "/srv/logs/gpu_0.log.2027", as_bytes(logged(request, rid="d", form="json")).decode())
    result = fleet.run("trace", "TIC-tac-toe", "--json", "--full").stdout
    assert "private" not in result
    traced = json.loads(result)["requests"]
    assert {rid for each in traced for rid in each["rids"]} == {"p", "d"}
    assert {(each["verdict"], each["prompt"]) for each in traced} == {("intact", render(request))}


@pytest.mark.full
def test_a_search_that_finds_nothing_says_why(hosts, tmp_path):
    lab = hosts("gpu")
    fleet = one_host_fleet(lab, tmp_path)
    play(lab, "prefill", logged(chat("private")))
    play(lab, "decode", ["noise"] * 500, "-p LogRateLimitBurst=5", "-p LogRateLimitIntervalSec=300ms")
    assert "the journal dropped" in fleet.run("trace", "absent", expect=1).stdout
    assert "--since leaves out older entries" in fleet.run("trace", "private", "--since", "+1h", expect=1).stdout

    one_host_fleet(lab, tmp_path, ansible_user="ops", ansible_become=False)
    assert "may not read the journal" in fleet.run("trace", PHRASE, expect=3).stdout


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, standin_runtime):
    with standin_fleet("test-trace-capture", tmp_path_factory.mktemp("fleet"), standin_runtime, pairs=1) as fleet:
        fleet.sh(
            "decode1", f"sed -i 's/--disaggregation-mode/--admin-api-key {KEY} &/' /etc/systemd/system/sglang-*.service"
        )
        fleet.restart("decode1")
        yield fleet


def send(fleet, words):
    assert fleet.router.post("/v1/chat/completions", chat(words, model="m", max_tokens=2)).ok


def is_logging(fleet, words):
    send(fleet, words)
    return any(words in fleet.sh(host, "journalctl --sync; journalctl -a -o cat") for host in PAIR)


def is_tidy(fleet):
    script = "ls /run/dsv4ops-capture; systemctl list-units -q 'dsv4ops-capture-*'"
    return not any(fleet.sh(host, script).strip() for host in PAIR)


def capturing(fleet, *arguments):
    process = fleet.start("trace", *arguments, "--yes", "--json")
    assert "request logging is on" in process.stderr.readline()
    return process


def test_a_capture_ends_with_its_match(fleet):
    process = capturing(fleet, PHRASE, "--capture", "5m")
    send(fleet, PHRASE)
    requests = json.loads(process.communicate(timeout=60)[0])["requests"]
    assert {turn["text"] for request in requests for turn in request["turns"]} == {PHRASE}
    assert not is_logging(fleet, "after the match")
    assert is_tidy(fleet)


def test_the_hosts_end_a_capture_whose_controller_died(fleet):
    process = capturing(fleet, "never said", "--capture", "8s")
    process.kill()
    process.communicate()
    assert is_logging(fleet, "while it is open")
    assert wait_until(lambda: is_tidy(fleet), 30, 0.5)
    assert not is_logging(fleet, "after the timer")


@pytest.mark.full
def test_an_open_capture_is_audited_keeps_others_out_and_ends_on_ctrl_c(fleet):
    assert "needs consent" in fleet.run("trace", PHRASE, "--capture", "1m", expect=2).stderr
    assert fleet.worker("decode1", KEY).post("/configure_logging", {"log_requests": True, "log_requests_level": 1}).ok
    process = capturing(fleet, "never said", "--capture", "5m")
    findings = fleet.json("audit", "--only", "logging", expect=None)["findings"]
    captures = [each for each in findings if each["id"] == "logging.capture"]
    assert {each["host"] for each in captures} == set(PAIR)
    assert operator() in captures[0]["message"]
    assert [each["host"] for each in findings if each["id"] == "logging.requests-at-run-time"] == ["decode1"]
    assert "has a capture open until" in fleet.run("trace", "x", "--capture", "1m", "--yes", expect=3).stderr
    assert is_logging(fleet, "the refusal left it open")
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == 130
    assert is_tidy(fleet)
    report = fleet.run("trace", "x", "--since", "+1h", expect=1).stdout
    assert "prefill1: request logging is off" in report
    assert "decode1: request logging is at level 1" in report
    assert "no request came in time" in fleet.run("trace", "x", "--capture", "2s", "--yes", expect=1).stdout
