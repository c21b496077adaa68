"""Whatever goes wrong during a rollout, it ends all old, all new, or in exit 4 with instructions that work.

tests/lab/test_faults.py plays some of these on real hosts, and expects the same.
"""

import logging

import pytest
from typer.testing import CliRunner

from orchestrator.cli.main import make_app
from tests.simulation import faults
from tests.simulation.faults import Fault
from tests.simulation.schedule import Schedule
from tests.simulation.shapes import Shape
from tests.simulation.story import play
from tests.simulation.terminal import KILLED

WORKERS = {"prefill1", "prefill2", "decode1", "decode2"}
CANARY = {"canary": True}
SHORT_SOAK = Shape(soak_seconds=9)


def moments(stacks, shape=SHORT_SOAK, **schedule):
    """The calls of an undisturbed story. Of a run of polls, the first stands for all."""
    story = play(stacks, Schedule(shape=shape, **schedule))
    verbs = [label.split()[0] for label in story.calls]
    polls = (
        "write",
        "read",
        "stage",
        "await-start",
        "counters",
        "facts",
        "survey",
        "staged",
        "exchange",
        "cases",
        "condition",
    )
    return [at for at, verb in enumerate(verbs) if verb not in polls or verb != verbs[at - 1]]


@pytest.mark.parametrize(
    ("kind", "host", "stride"),
    [
        *((kind, "", 1 if kind == "kill" else 3) for kind in faults.TO_THE_CONTROLLER),
        *((kind, "decode2", 7) for kind in faults.TO_A_WORKER),
        *((kind, "decode2", 13) for kind in faults.TO_A_DISK),
        *((kind, "router1", 7) for kind in faults.TO_A_ROUTER),
    ],
)
def test_a_fault_at_any_moment_of_a_canary_rollout(stacks, kind, host, stride):
    for turn, at in enumerate(moments(stacks, options=CANARY)[::stride]):
        schedule = Schedule(shape=SHORT_SOAK, options=CANARY, faults=(Fault(kind, at, host),), goes_on=bool(turn % 2))
        story = play(stacks, schedule)
        assert story.simulation.injector.struck
        assert not story.problems, story.report()


def test_the_controller_is_killed_at_any_moment_of_a_rollback(stacks):
    for at in moments(stacks, command="rollback"):
        story = play(stacks, Schedule(shape=SHORT_SOAK, command="rollback", faults=(Fault("kill", at),)))
        assert story.endings[0].outcome == "killed"
        assert not story.problems, story.report()


@pytest.mark.parametrize(("way", "ends_new"), [("rollout --resume", True), ("rollback", False)])
def test_after_a_kill_status_says_so_and_anyone_can_finish_or_undo(fleet, way, ends_new):
    fleet.inject(Fault("kill", "start decode1"))
    fleet.run("rollout --canary --yes", expect=KILLED)
    assert fleet.json("status", expect=4)["rollout"]["state"] == "interrupted"
    assert "did not finish" in fleet.run("rollout --yes", expect=3)
    fleet.run(f"{way} --yes")
    assert (fleet.new, fleet.old) == (ends_new, not ends_new)
    assert (fleet.settled, fleet.failures) == (True, [])


def test_ctrl_c_rolls_back_and_more_of_them_do_not_stop_that(fleet):
    fleet.inject(*(Fault("ctrl-c", label) for label in ("stop decode2", "put-back decode2", "start-again decode1")))
    assert "the rollback goes on" in fleet.run("rollout --yes", expect=130)
    assert (fleet.old, fleet.settled, fleet.failures) == (True, True, [])


def test_a_host_is_cut_off(fleet):
    fleet.inject(Fault("cut", "snapshot decode2", "decode2"))
    said = fleet.run("rollout --yes", expect=4)
    assert "decode2: " in said.partition("is stuck")[2]
    assert "run dsv4ops rollback" in said
    assert {"prefill1", "decode1"} <= fleet.simulation.members() <= WORKERS - {"decode2"}
    fleet.repair()
    fleet.run("rollback --yes")
    assert (fleet.old, fleet.settled) == (True, True)


@pytest.mark.parametrize(("host", "code"), [("decode2", 3), ("router1", 4)])
def test_a_disk_fills(fleet, host, code):
    fleet.inject(Fault("fill-disk", "await-start prefill1", host))
    assert "No space left" in fleet.run("rollout --yes", expect=code)
    fleet.repair()
    if code == 4:
        fleet.run("rollback --yes")
    assert (fleet.old, fleet.settled, fleet.failures) == (True, True, [])


def test_the_router_is_stopped(fleet):
    fleet.inject(Fault("stop-router", "await-start decode1", "router1"))
    assert "is stopped" in fleet.run("rollout --yes", expect=3)
    fleet.repair()
    assert (fleet.old, fleet.settled) == (True, True)


def test_the_router_restarts(fleet):
    fleet.inject(
        Fault("restart-router", "stop decode1", "router1"), Fault("restart-router", "start decode1", "router1")
    )
    fleet.run("rollout --yes")
    assert (fleet.new, fleet.settled, fleet.failures) == (True, True, [])


def test_the_lock_is_broken(fleet):
    fleet.inject(Fault("unlock", "await-start decode1"))
    assert "was broken" in fleet.run("rollout --yes", expect=4)
    fleet.run("rollout --resume --yes")
    assert (fleet.new, fleet.settled, fleet.failures) == (True, True, [])


def test_the_lock_names_its_owner(fleet):
    with fleet.simulation.connect() as other, other.store.lease("a test"):
        assert "has held the lock for 0 s, for a test" in fleet.run("rollback --yes", expect=3)
        fleet.run("unlock --yes")
        fleet.run("rollout --yes")


def test_a_drain_has_a_deadline_and_drops_nothing(fleet):
    fleet.inject(Fault("long-request", "withdraw router1", "decode1"))
    assert "1 request still in flight" in fleet.run("rollout --yes", expect=3)
    assert (fleet.old, fleet.settled, fleet.failures) == (True, True, [])


def test_a_held_canary_stays_out_of_a_restarted_router_until_it_is_promoted(fleet):
    fleet.run("rollout --canary --hold --yes")
    fleet.world.routers["router1"].start()
    fleet.world.settle()
    assert fleet.simulation.members() == {"prefill2", "decode2"}
    assert "is held" in fleet.run("rollout --yes", expect=3)
    assert "held on purpose" in fleet.run("rollout --resume --yes", expect=2)
    fleet.run("promote --yes")
    assert (fleet.new, fleet.settled, fleet.failures) == (True, True, [])


def test_a_fault_of_our_own_is_undone_and_debug_shows_where_it_is(fleet, monkeypatch):
    monkeypatch.setattr("orchestrator.rollout.run.waves.introduce", lambda *_: 1 / 0)
    monkeypatch.setattr(logging.getLogger("orchestrator"), "handlers", [])
    result = CliRunner().invoke(make_app("rollout"), ["rollout", "--yes", "--debug"])
    assert (result.exit_code, fleet.old, fleet.settled) == (3, True, True)
    assert "in _prove" in result.stderr


def test_an_abandoned_rollout_lets_a_new_one_start(fleet):
    fleet.inject(Fault("kill", "start decode1"))
    fleet.run("rollout --yes", expect=KILLED)
    fleet.run("unlock --abandon --yes")
    fleet.run("rollout --yes")
    assert (fleet.new, fleet.settled, fleet.failures) == (True, True, [])
