"""Workers that span machines: the invariants hold whichever node fails, and whenever."""

import pytest

from orchestrator.fleet.supervisors.nodes import EveryNode
from tests.simulation import faults
from tests.simulation.faults import Fault
from tests.simulation.schedule import Schedule, from_seed
from tests.simulation.shapes import Shape
from tests.simulation.story import play
from tests.simulation.test_faults import moments

REPLICAS = Shape(workers=(2,), nodes=3, soak_seconds=9)
PAIRS = Shape(nodes=2, soak_seconds=9)
COMMANDS = {
    "canary": {"options": {"canary": True}},
    "rollback": {"command": "rollback"},
    "bisect": {"command": "bisect", "patches": ("one", "forgetful"), "options": {"gate": "parity"}},
}
BATCH = 200


def fail_each_node(stacks, shape, command, stride):
    """Each kind of fault on each node. The turn shifts the moments, so that together they cover all."""
    every = moments(stacks, shape=shape, **COMMANDS[command])
    kinds = (*faults.TO_A_WORKER, *faults.TO_A_DISK)
    for turn, (kind, host) in enumerate((kind, host) for kind in kinds for host in shape.node_hosts):
        for at in every[turn * 7 % stride :: stride]:
            fault = Fault(kind, at, host)
            story = play(stacks, Schedule(shape=shape, faults=(fault,), goes_on=bool(at % 2), **COMMANDS[command]))
            assert story.simulation.injector.struck
            assert not story.problems, story.report()


@pytest.mark.full
def test_any_one_node_fails_during_a_canary_rollout(stacks):
    fail_each_node(stacks, REPLICAS, "canary", stride=50)


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("shape", [REPLICAS, PAIRS], ids=["replicas", "pairs"])
@pytest.mark.parametrize("command", COMMANDS)
def test_any_one_node_fails_at_any_moment(stacks, shape, command):
    fail_each_node(stacks, shape, command, stride=20)


@pytest.mark.parametrize(
    "first", [pytest.param(first, marks=[pytest.mark.full] if first else []) for first in range(0, 2000, BATCH)]
)
def test_seeded_schedules_hold_the_invariants(stacks, first):
    for seed in range(first, first + BATCH):
        story = play(stacks, from_seed(seed, nodes=2))
        assert not story.problems, story.report()


def test_a_follower_that_crashes_at_its_start_is_named(stacks):
    fault = Fault("crash-loop", "start unified1-n2", "unified1-n2")
    story = play(stacks, Schedule(shape=REPLICAS, faults=(fault,)))
    assert "on its node unified1-n2" in story.simulation.transcript()
    assert not story.problems, story.report()


def test_nodes_that_were_restarted_one_by_one_would_meet_on_different_releases(stacks, monkeypatch):
    def one_by_one(self, permit, run, switches):
        for switch in switches:
            for node in switch.worker.nodes:
                self.inner.restart(permit, run, [type(switch)(node, switch.deployment, ())])
                self.clock.sleep(130)

    monkeypatch.setattr(EveryNode, "restart", one_by_one)
    assert "run different deployments" in " ".join(play(stacks, Schedule(shape=REPLICAS)).problems)


def test_no_node_is_started_once_the_lock_is_broken(stacks):
    story = play(stacks, Schedule(shape=REPLICAS, faults=(Fault("unlock", "stop unified1-n1"),)))
    assert story.endings[0].outcome == "stuck"
    assert not story.problems, story.report()
