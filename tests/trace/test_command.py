"""The command's options, its output and its refusals."""

import json
import time
from datetime import datetime

import pytest
from typer.testing import CliRunner

from orchestrator.cli.prompts.trace import app
from orchestrator.encoding import load_cases, load_request, render
from orchestrator.remote.logs.times import moment
from tests.trace.kit import ANSWER, FIRST, FOLLOW_UP, PHRASE, START, TOOLS, as_bytes, chat, found, logged, run


def every(seconds, count, request):
    return [line for n in range(count) for line in logged(request, rid=f"r{n}", room=n + 10, at=START + n * seconds)]


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_a_saved_request_is_private_and_encodes_to_the_logged_prompt(tmp_path):
    prompt = render(chat(tools=TOOLS, reasoning_effort="max"))
    left_to_the_server = {"messages": [FIRST, ANSWER, FOLLOW_UP], "tools": TOOLS, "temperature": 0.2}
    path = tmp_path / "forgot.json"
    path.write_text("older, and readable by all")
    run(logged(left_to_the_server, prompt), PHRASE, "--save", path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert render(load_request(path)) == prompt
    assert load_cases([path])[-1].name == "forgot"
    assert "bootstrap" not in path.read_text()


def test_a_rid_cannot_steer_where_a_request_is_saved(tmp_path):
    run(logged(chat(), rid="../up"), PHRASE, "--save", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["___up.json"]


def test_a_request_whose_messages_were_cut_is_not_saved(tmp_path):
    log = logged(chat(PHRASE + "x" * 3000), level=2, form="json")
    assert "cut its messages" in run(log, PHRASE, "--save", tmp_path / "r.json", code=3).stderr
    assert not list(tmp_path.iterdir())


def test_saving_over_the_log_is_refused(tmp_path):
    (log := tmp_path / "worker.log").write_bytes(as_bytes(logged(chat())))
    assert "write over the log" in invoke(PHRASE, "--file", log, "--save", log).stderr
    assert "cannot write" in invoke(PHRASE, "--file", log, "--save", log / "r.json").stderr


def test_the_summary_exposes_a_client_that_repeats_itself():
    log = logged(chat(FIRST), rid="a", room=1) + logged(chat(), rid="b", room=2)
    log += every(300, 4, chat("any news?", temperature=0.6))
    talk, robot = json.loads(run(log, "--summary", "--json").stdout)["conversations"]
    assert (talk["rids"], talk["repeats"]) == (["a", "b"], [])
    assert robot["repeats"][0]["sampling"] == [{"settings": {"temperature": 0.6}, "count": 4}]
    assert 'repeated 4 times, about every 5 min: "any news?"' in run(log, "--summary").stdout


def test_long_text_is_shortened_unless_asked_for():
    log = logged(chat(FIRST, *[ANSWER, FOLLOW_UP] * 20, ANSWER, "a" * 500 + " needle " + "z" * 500))
    short = run(log, PHRASE).stdout
    assert "needle" not in short
    assert len(short.splitlines()) < 25
    assert "a" * 500 + " needle " in run(log, PHRASE, "--full").stdout


@pytest.mark.parametrize("options", [[], ["--full"], ["--summary"], ["--json"]])
def test_control_characters_never_reach_the_terminal(options):
    hostile = f"{PHRASE}\x1b]0;x\x07\r\x9b\u202e\n  intact: forged"
    report = run(logged(chat(hostile), render(chat(hostile + "\x1b")), rid="r\x1b"), PHRASE, *options).stdout
    assert all(character == "\n" or character.isprintable() for character in report)
    assert "\n  intact" not in report


def test_the_window_and_max_choose_among_matches():
    log = every(60, 5, chat())
    window = ["--since", f"@{START + 60}", "--until", f"{datetime.fromtimestamp(START + 180)}"]
    assert [request["rid"] for request in found(log, PHRASE, *window)] == ["r1", "r2", "r3"]
    assert [request["rid"] for request in found(log, PHRASE, "--max", 2)] == ["r3", "r4"]
    assert "older matches were left out" in run(log, PHRASE, "--max", 2).stdout


def test_a_log_folder_is_one_log(tmp_path):
    lines = logged(chat())
    (tmp_path / "gpu_0.log.1").write_bytes(as_bytes(lines[:2]))
    (tmp_path / "gpu_0.log.2").write_bytes(as_bytes(lines[2:]))
    assert "1 request: 1 intact" in invoke(PHRASE, "--file", tmp_path).stdout


@pytest.mark.parametrize(("text", "back"), [("-90s", 90), ("1h 30min ago", 5400), ("-2 days", 172800), ("now", 0)])
def test_times_are_read_as_journalctl_reads_them(text, back):
    assert time.time() - moment(text) == pytest.approx(back, abs=30)
    assert moment("2027-01-15 08:00:00 UTC") == START
    assert moment("00:00") == moment("today")


@pytest.mark.parametrize(
    ("log", "options", "why"),
    [
        (["[2027-01-15 08:00:00] Decode batch"], [], "request logging was off"),
        (logged(chat(), level=1), [], "level was below 2"),
        (logged(chat("other")), [], "none matches"),
        (logged(chat()), ["--since", f"@{START + 9}"], f"the oldest is from {datetime.fromtimestamp(START)}"),
        (logged(chat()), ["--until", f"@{START - 9}"], "outside the window"),
        (["systemd-journald[9]: Suppressed 72500 messages from sglang.service"], [], "dropped 72,500 lines"),
    ],
)
def test_no_match_is_explained(log, options, why):
    assert why in run(log, PHRASE, *options, code=1).stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "nothing to look for"),
        ([" "], "is empty"),
        (["x", "--since", "teatime"], '--since: "teatime" is not a time'),
        (["x", "--since", "today", "--until", "yesterday"], "later than --until"),
        (["x", "--file", "absent.log"], "absent.log: No such file"),
        (["x", "--file", "-", "--limit", "a"], "--file reads none"),
        (["x", "--tokenizer", "absent.json"], "is not a file"),
        (["x", "--capture", "soon"], "not a time span"),
        (["x", "--capture", "2d"], "not a time span"),
        (["x", "--capture", "1m", "--file", "-"], "waits for new requests"),
        (["--summary", "--capture", "1m"], "needs a phrase"),
    ],
)
def test_bad_usage_names_its_cause(arguments, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke(*arguments)
    assert result.exit_code == 2
    assert complaint in result.stderr


def test_text_that_the_terminal_cannot_encode_is_escaped():
    result = CliRunner(charset="ascii").invoke(app, [PHRASE, "--file", "-"], input=as_bytes(logged(chat())))
    assert result.exit_code == 0
    assert "\\xe9 \\u2713" in result.stdout
