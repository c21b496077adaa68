"""What scripts read from commands that need no fleet: the JSON, and the exit code."""

import os
import subprocess

import pytest
from typer.testing import CliRunner

from tests.compat import readers
from tests.compat.keys import assert_keeps_keys
from tests.compat.kit import CLI, SAMPLES, ask, run
from tests.compat.offline import SCENARIOS, STACK

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_json_answers_keep_their_keys(scenario):
    for name, answer in scenario():
        assert_keeps_keys(name, answer, filled=True)


def test_encode_prints_the_same_prompt():
    result = run("encode", "cases/saved-request.json")
    assert result.stdout_bytes == (SAMPLES / "prompt.txt").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["patch", "check", *STACK], 0),
        (["patch", "check", *STACK, "--with", "sm120-tiles", "--without", "limits"], 1),
        (["patch", "check", "--stack", "absent"], 2),
        (["patch", "check", "--no-such-option"], 2),
        (["bisect", "--local", *STACK, "--run", "exit 200"], 3),
    ],
    ids=["done", "no", "bad input", "bad usage", "cannot tell"],
)
def test_each_ending_keeps_its_exit_code(arguments, code):
    assert run(*arguments, code=code).exit_code == code


@pytest.mark.usefixtures("unreachable")
def test_an_audit_that_reaches_no_host_exits_3_and_lists_what_is_unchecked():
    assert_keeps_keys("audit unreachable", ask("audit", "--only", "env", code=3), filled=True)


def test_a_fleet_that_needs_a_person_exits_4():
    assert CliRunner().invoke(readers.app_that_needs_a_person(), []).exit_code == 4


def test_an_interrupted_command_exits_130():
    bisect = ["bisect", "--local", *STACK, "--run", "kill -TERM $PPID; exec sleep 30"]
    assert subprocess.run([*CLI, *bisect], capture_output=True).returncode == 130


def test_a_command_whose_reader_has_gone_exits_141():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert subprocess.run([*CLI, "patch", "list", *STACK], stdout=pipe).returncode == 141
