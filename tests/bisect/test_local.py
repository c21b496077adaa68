import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.remote.waiting import wait_until
from tests.stack.kit import CLI, FIRST, MISFIT, ON_FIRST, diff


def adds(name, header=""):
    return f"Subject: Add {name}\n{header}\n\n" + diff("", "x = 1\n", f"python/sglang/{name}.py")


def has(name):
    return f'test -e "$DSV4OPS_RELEASE_DIR/sglang/{name}.py"'


def local(line, *more):
    return ("bisect", "--local", "--run", line, *more)


@pytest.fixture
def six(ws):
    ws.put(**{name: adds(name) for name in "abcdef"})
    return ws


def test_the_report_has_the_grid_the_culprit_and_a_command_that_works(ws):
    ws.put(a=adds("a"), first=f"Subject: Lose line ten\n\n{FIRST}", on_first=ON_FIRST, b=adds("b"))
    result = ws.run(*local('grep -q "a_10 = 10" "$DSV4OPS_RELEASE_DIR/sglang/srt/a.py"'))
    lines = result.stdout.splitlines()
    assert lines[2].split()[:3] == ["first", ".", "x"]
    assert lines[5].split()[:3] == ["verdict", "good", "bad"]
    assert "culprit: first\n  first: Lose line ten\n    sglang/srt/a.py\n" in result.stdout
    assert "2 trials done, about 4 left, about " in result.stderr
    command = shlex.split(lines[-1])
    assert command[:3] == ["dsv4ops", "rollout", "--canary"]
    assert ws.json("build", *command[3:])["patches"] == ["a", "b"]


def test_a_pair_and_an_independent_culprit(six):
    answer = six.json(*local(f"! {{ {has('b')} && {has('e')} || {has('c')}; }}"))
    assert sorted(answer["culprits"]) == [["b", "e"], ["c"]]
    assert answer["trials"] == len(answer["log"]) == six.json("bisect", "log")["trials"]


def test_the_command_gets_the_release_its_variables_and_its_own_cache(ws, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "mine")
    ws.put(a=adds("a", "Env: SGLANG_X=1"), b=adds("b"))
    code = "import os, sglang; assert sglang.__file__.startswith(os.environ['DSV4OPS_RELEASE_DIR'])"
    line = f'{shlex.join([sys.executable, "-c", code])} && echo "$TRITON_CACHE_DIR $PYTHONPATH" && test -z "$SGLANG_X"'
    answer = ws.json(*local(line))
    assert answer["culprits"] == [["a"]]
    assert all(trial["evidence"].endswith(":mine") for trial in answer["log"])
    assert len({trial["evidence"].split()[2] for trial in answer["log"]}) == answer["trials"]


def test_pinned_patches_and_their_needs_stay_on_and_disabled_ones_off(ws):
    ws.put(a=adds("a"), b=adds("b", "Pinned: yes\nRequires: a"), c=adds("c"), d=adds("d"), e=adds("e"))
    ws.run("patch", "disable", "e")
    answer = ws.json(*local(f"! {has('d')}"))
    assert answer["candidates"] == ["c", "d"]
    assert all(trial["patches"][:2] == ["a", "b"] and "e" not in trial["patches"] for trial in answer["log"])


def test_good_release_narrows_to_what_was_added_edited_or_turned_off(six):
    release = six.json("build", "--without", "f")["release"]
    (six.stack / "b.patch").write_text(adds("b").replace("x = 1", "x = 2"))
    six.run("patch", "disable", "d")
    answer = six.json(*local(has("d"), "--good", release))
    assert (answer["candidates"], answer["culprits"]) == (["d", "b", "f"], [["d"]])
    assert answer["command"].endswith("--with d")


def test_good_release_must_be_known_and_differ(six):
    assert "no release" in six.refuses(*local("true", "--good", "*"))
    assert "same as release" in six.refuses(*local("true", "--good", six.json("build")["release"]))


def test_good_release_must_be_on_the_same_base(six):
    built = six.json("build")
    manifest = Path(built["manifest"])
    manifest.write_text(manifest.read_text().replace('"version": "1.0"', '"version": "0.9"'))
    assert "is on SGLang 0.9" in six.refuses(*local("true", "--good", built["release"]))


def test_a_set_that_does_not_build_is_a_skip_unless_that_is_sought(ws):
    ws.put(a=adds("a"), misfit=MISFIT, b=adds("b"))
    assert "--on-broken bad" in ws.run(*local("true"), code=3).stderr
    assert ws.json(*local("true", "--on-broken", "bad"))["culprits"] == [["misfit"]]


def test_125_skips(six):
    answer = six.json(*local(f"if {has('c')} && ! {has('d')}; then exit 125; fi; ! {has('e')}"))
    assert answer["culprits"] == [["e"]]
    assert "skip" in [trial["verdict"] for trial in answer["log"]]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (local("true"), 1, "both are good"),
        (local("false"), 1, "both are bad"),
        (local("exit 128"), 3, "aborted"),
        (local("kill -9 $$"), 3, "exit 137"),
        (local("no-such-program --flag"), 2, '"no-such-program" was not found'),
        (local("cd . && ./no-such-program"), 2, "could not be run"),
        (local(" "), 2, "empty"),
        (local("sleep 60", "--timeout", "0.05"), 3, "the test hangs"),
        (local("true", "--gate", "parity"), 2, "give one test"),
        (local("true", "--parallel", "2"), 2, "needs workers"),
        (local("true", "--limit", "a"), 2, "uses none"),
        (("bisect", "--local", "--gate", "parity"), 2, "needs workers"),
        (("bisect", "--run", "true"), 2, "pass --local"),
        (("bisect", "--gate", "parity", "--timeout", "1"), 2, "are for --run"),
        (("bisect", "--gate", "parity", "--case", "x"), 2, "no other gate"),
        (("bisect", "--case", "x"), 2, "no case"),
        (("bisect", "--local", "start"), 2, "options go after"),
        (("bisect", "good"), 2, "no bisect by hand"),
        (("bisect", "log"), 2, "no bisect was started"),
    ],
)
def test_a_bad_ending_says_why(six, arguments, code, words):
    assert words in six.refuses(*arguments, code=code)


def test_an_empty_series_has_nothing_to_bisect(ws):
    assert "nothing to bisect" in ws.refuses(*local("true"))


def test_a_hang_can_be_the_regression(six):
    line = f"if {has('f')}; then sleep 60; fi"
    good = six.json("build", "--without", "f")["release"]
    assert six.json(*local(line, "--timeout", "0.5", "--on-timeout", "bad", "--good", good))["culprits"] == [["f"]]


def test_flaky_survives_a_test_that_misses_every_other_time(ws):
    ws.put(a=adds("a"), b=adds("b"))
    answer = ws.json(*local(f"{has('a')} || exit 0; rmdir missed && exit 1; mkdir missed", "--flaky"))
    assert answer["culprits"] == [["a"]]
    assert answer["confidence"] >= 0.99


def test_a_killed_bisect_resumes_without_repeating_a_trial(six):
    die = "[ $(wc -l < tried) = 3 ] && mkdir killed && kill -9 $PPID && exit"
    arguments = local(f'touch tried; {die}; echo "$DSV4OPS_RELEASE" >> tried; ! {has("e")}')
    assert subprocess.run([*CLI, *arguments], capture_output=True).returncode == -signal.SIGKILL
    assert six.json("bisect", "log")["trials"] == 3
    answer, tried = six.json(*arguments), Path("tried").read_text().split()
    assert answer["culprits"] == [["e"]]
    assert len(tried) == len(set(tried)) == answer["trials"]


def test_verdicts_are_not_reused_after_a_patch_changes(six):
    arguments = local(f"! {has('a')} || exit 200")
    six.run(*arguments, code=3)
    assert "resuming after 1 trial" in six.run(*arguments, code=3).stderr
    (six.stack / "b.patch").write_text(adds("other"))
    assert "resuming" not in six.run(*arguments, code=3).stderr


@pytest.mark.full
def test_sigterm_ends_the_command_too(six):
    process = subprocess.Popen([*CLI, *local("echo $$ > new; mv new pid; exec sleep 60")], stderr=subprocess.DEVNULL)
    assert wait_until(Path("pid").exists, 60, 0.02)
    process.terminate()
    assert process.wait() == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_by_hand(six):
    answer = six.json("bisect", "start", "--local")
    assert "under way" in six.refuses("bisect", "start", "--local")
    assert "has no pair" in six.refuses("bisect", "forward")
    while answer["outcome"] == "unfinished":
        is_bad = Path(answer["env"]["DSV4OPS_RELEASE_DIR"], "sglang/e.py").exists()
        answer = six.json("bisect", "skip" if answer["trials"] == 2 else "bad" if is_bad else "good", "--note", "seen")
    assert answer["culprits"] == [["e"]]
    assert "trial 3: skip  seen" in six.run("bisect", "log").stdout
    six.run("bisect", "reset")
    six.refuses("bisect", "log")


def test_by_hand_refuses_a_verdict_after_the_patches_changed(six):
    assert "export DSV4OPS_RELEASE_DIR=" in six.run("bisect", "start", "--local").stdout
    six.run("patch", "disable", "a")
    assert "changed since" in six.refuses("bisect", "good")


@pytest.mark.parametrize(("text", "words"), [("{", "damaged"), (json.dumps({"format": 2}), "newer dsv4ops")])
def test_unreadable_state_is_named_and_can_be_reset(six, tmp_path, text, words):
    six.run("bisect", "start", "--local")
    next((tmp_path / "state").rglob("*.json")).write_text(text)
    assert words in six.refuses("bisect", "good")
    six.run("bisect", "reset")
    six.run("bisect", "start", "--local")
