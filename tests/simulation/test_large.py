"""A fleet too large to be asked whole at each step, or recorded whole. The guards hold all the same."""

import json

import pytest

from tests.simulation.faults import Fault
from tests.simulation.schedule import Schedule
from tests.simulation.shapes import Shape
from tests.simulation.story import play
from tests.simulation.test_faults import moments

LARGE = Shape((18, 18), wave_size=2, min_serving=2, soak_seconds=0)
FAULTS = [
    *((kind, "") for kind in ("kill", "ctrl-c", "lose-reply", "take-over")),
    *((kind, host) for kind in ("crash-loop", "hang", "cut") for host in ("prefill1", "decode9", "decode18")),
    *((kind, "router1") for kind in ("fill-disk", "lose-records", "restart-router")),
]


def test_twice_the_workers_cost_about_twice_the_calls(simulate):
    def calls(pairs):
        simulation = simulate(Shape((pairs, pairs)))
        assert simulation.rollout("harmless").outcome == "done"
        assert not list(simulation.disorder())
        return len(simulation.injector.calls)

    assert calls(36) < 2.1 * calls(18)


def test_a_killed_run_is_read_back_with_its_increments_and_ends_as_one_file_that_any_release_reads(simulate):
    simulation = simulate(LARGE)
    simulation.inject(Fault("kill", "start decode11"))
    assert simulation.rollout("harmless").outcome == "killed"
    simulation.injector.repair()
    files = simulation.world.routers["router1"].files
    assert [json.loads(text)["format"] for name, text in files.items() if name.startswith("runs/")] == [2]
    stages = {step.host: step.stage for step in simulation.status().rollout.steps}
    assert (stages["decode10"], stages["decode11"], stages["decode13"]) == ("done", "switching", "pending")
    assert simulation.resume().outcome == "done"
    assert [json.loads(text)["format"] for name, text in files.items() if name.startswith("runs/")] == [1]


def test_workers_that_die_unseen_are_not_counted_on(simulate):
    simulation = simulate(LARGE)
    simulation.inject(
        *(Fault("crash-loop", "start decode3", f"prefill{number}") for number in range(1, 19) if number not in (3, 4))
    )
    assert simulation.rollout("harmless").outcome != "done"
    assert simulation.world.violations == []


@pytest.mark.parametrize("parts", [1, pytest.param(12, marks=[pytest.mark.full, pytest.mark.timeout(1800)])])
def test_the_invariants_hold_under_each_fault(stacks, parts):
    every = moments(stacks, shape=LARGE)
    for turn, (kind, host) in enumerate(FAULTS[:: 1 if parts > 1 else 3]):
        stride = len(every) // parts
        for at in every[(turn * 397 + 300) % stride :: stride]:
            story = play(stacks, Schedule(shape=LARGE, faults=(Fault(kind, at, host),), goes_on=bool(at % 2)))
            assert not story.problems, story.report()
