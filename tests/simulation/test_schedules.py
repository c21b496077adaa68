"""Seeded stories, and the simulator's own promises."""

import os
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from orchestrator.rollout.run.transaction import Transaction
from tests.simulation.faults import Fault
from tests.simulation.schedule import Schedule, from_seed
from tests.simulation.story import play

BATCH = 250


@pytest.mark.parametrize(
    "first",
    [pytest.param(first, marks=[pytest.mark.full] if first >= 1000 else []) for first in range(0, 10_000, BATCH)],
)
def test_seeded_schedules_hold_the_invariants(stacks, first):
    endings = Counter()
    for seed in range(first, first + BATCH):
        story = play(stacks, from_seed(seed))
        assert not story.problems, story.report()
        endings[story.endings[0].outcome] += 1
    assert {"done", "rolled-back", "stuck", "killed", "held", "found"} <= endings.keys()


def test_a_failing_schedule_is_printed_in_a_form_that_replays(stacks, monkeypatch):
    monkeypatch.setattr(Transaction, "await_idle", lambda *_: {})
    story = play(stacks, Schedule(faults=(Fault("ctrl-c", "stop decode2"),)))
    assert "requests in flight" in story.problems[0]
    text = shlex.split(story.report().splitlines()[-1])[-1]
    assert play(stacks, Schedule.from_text(text)).problems == story.problems


def test_a_schedule_plays_the_same_in_another_process(stacks):
    schedule = next(each for each in map(from_seed, range(100)) if len(each.faults) > 1 and each.shape.routers > 1)
    replay = [sys.executable, "-m", "tests.simulation", "--replay", schedule.as_text()]
    env = {**os.environ, "PYTHONHASHSEED": "12345"}
    output = subprocess.run(replay, cwd=Path(__file__).parents[2], env=env, capture_output=True, text=True).stdout

    def calls(transcript):
        return [line for line in transcript.splitlines() if "  #" in line]

    assert calls(output) == calls(play(stacks, schedule).simulation.transcript()) != []
