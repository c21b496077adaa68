"""A bench restores the fleet however it ends, and no client meets its candidate."""

from functools import partial

import pytest

from orchestrator.bench import bench
from orchestrator.gates.builtin.parity import Parity
from orchestrator.probes.material import Material
from orchestrator.probes.reader import Reader
from tests.simulation.faults import Fault
from tests.simulation.shapes import Shape
from tests.simulation.terminal import KILLED

BENCH = "bench --yes --context 128 --concurrency 1 --rounds 5"
SHAPES = pytest.mark.parametrize("pairs", [2, 3])


@pytest.fixture(autouse=True)
def without_a_tokenizer(monkeypatch):
    monkeypatch.setattr(Reader, "material", Material([[1, 2, 3], [4, 5]]))
    monkeypatch.setattr(bench, "Parity", partial(Parity, probes=()))


@SHAPES
@pytest.mark.parametrize(("patch", "verdict"), [("slow", "slower"), ("harmless", "no difference shown")])
def test_it_tells_a_slow_patch_from_a_harmless_one_with_two_restarts(operate, pairs, patch, verdict):
    fleet = operate(Shape((pairs, pairs)))
    fleet.patches = (patch,)
    result = fleet.json(BENCH)
    assert result["verdict"] == verdict
    assert ("interleaved" in result["method"]) == (pairs == 3)
    assert all(row["low"] < (3 if patch == "slow" else 1) < row["high"] for row in result["rows"])
    starts = [call for call in fleet.simulation.injector.calls if call.startswith(("start ", "start-again "))]
    assert len(starts) == 4
    assert (fleet.old, fleet.settled, fleet.failures) == (True, True, [])


@pytest.mark.parametrize(("patch", "says"), [("forgetful", "outputs are wrong"), ("crashes-at-start", "crashed")])
def test_a_candidate_that_is_wrong_or_does_not_start_exits_1(fleet, patch, says):
    fleet.patches = (patch,)
    assert says in fleet.run(BENCH.replace("128", "128,200"), expect=1)
    assert (fleet.old, fleet.settled, fleet.failures) == (True, True, [])


def test_with_no_spare_group_it_needs_leave_and_a_dry_run_changes_nothing(operate):
    fleet = operate(Shape((1, 1)))
    assert "--allow-downtime" in fleet.run(BENCH, expect=2)
    assert "restarts prefill1 + decode1 twice" in fleet.run(f"{BENCH} --allow-downtime --dry-run")
    assert "take at most" in fleet.run("bench --yes --allow-downtime --context 99999", expect=2)
    assert not [call for call in fleet.simulation.injector.calls if call.startswith(("stage ", "stop "))]


@SHAPES
def test_after_a_kill_at_any_step_a_rollback_restores_the_fleet(operate, pairs):
    whole = operate(Shape((pairs, pairs)))
    whole.run(BENCH)
    calls = whole.simulation.injector.calls
    for at in [at for at, call in enumerate(calls) if call.startswith(("stop", "start", "put-back", "change"))]:
        fleet = operate(Shape((pairs, pairs)))
        fleet.inject(Fault("kill", at))
        fleet.run(BENCH, expect=KILLED)
        fleet.repair()
        if fleet.simulation.status().rollout:
            assert "bench" in fleet.run("status", expect=4)
            fleet.run("rollback --yes")
        assert (fleet.old, fleet.settled, fleet.failures) == (True, True, []), calls[at]


def test_a_group_that_clients_reach_while_it_is_timed_gives_no_figure(operate):
    fleet = operate(Shape((3, 3)))
    fleet.inject(Fault("router-readmits", "exchange decode2 #3", "router1"))
    assert "clients may have slowed it" in fleet.run(BENCH, expect=3)
    assert (fleet.old, fleet.settled) == (True, True)


def test_it_gives_its_groups_back_when_the_last_one_that_serves_is_lost(operate):
    fleet = operate(Shape((3, 3)))
    fleet.inject(Fault("crash-loop", "exchange decode2 #2", "decode3"))
    assert "workers were lost meanwhile" in fleet.run(BENCH, expect=3)
    assert {"decode1", "decode2"} <= fleet.simulation.members()


def test_a_rollout_that_began_while_it_was_planned_stops_it(operate, monkeypatch):
    fleet, run_bench = operate(Shape((3, 3))), bench.run_bench

    def after_a_rollout(*arguments):
        fleet.run("rollout --canary --hold --yes")
        return run_bench(*arguments)

    monkeypatch.setattr(bench, "run_bench", after_a_rollout)
    assert "dsv4ops promote, or dsv4ops rollback" in fleet.run(BENCH, expect=3)
    fleet.run("rollback --yes")
    assert (fleet.old, fleet.settled, fleet.failures) == (True, True, [])
