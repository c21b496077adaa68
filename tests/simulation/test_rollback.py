"""Rollbacks of fleets that are not as a rollout that went well would leave them."""

import pytest

from tests.simulation.faults import Fault
from tests.simulation.shapes import Shape
from tests.simulation.stacks import NEXT_BASE


def rolled_out(fleet, flags=""):
    fleet.run(f"rollout --yes {flags}")
    fleet.world.clients.failures.clear()
    return fleet


def on_the_next_base(fleet):
    fleet.base = NEXT_BASE
    return rolled_out(fleet, "--allow-downtime")


def test_a_worker_that_must_stay_on_an_incompatible_release_keeps_its_partner(fleet):
    on_the_next_base(fleet).inject(Fault("crash-loop", "put-back decode1", "decode1"))
    fleet.run("rollback --yes", expect=4)
    assert (fleet.simulation.members(), fleet.failures) == ({"prefill2", "decode2"}, [])


def test_the_only_pair_is_left_alone_if_half_of_it_cannot_leave_an_incompatible_release(operate):
    fleet = on_the_next_base(operate(Shape((1, 1))))
    fleet.strike("damage-snapshots", "decode1")
    fleet.run("rollback --yes", expect=4)
    assert (fleet.new, fleet.failures) == (True, [])


def test_a_removed_host_of_an_incompatible_release_leaves_before_the_old_one_returns(operate):
    fleet = on_the_next_base(operate(Shape((3, 3))))
    fleet.remove("prefill3")
    assert "prefill3 (prefill) is no longer in the inventory" in fleet.run("rollback --dry-run")
    fleet.run("rollback --yes")
    assert ("prefill3" in fleet.simulation.members(), fleet.world.mismatches) == (False, [])


def test_a_removed_host_serves_on_while_no_other_of_its_role_could_be_restored(fleet):
    rolled_out(fleet).remove("decode2")
    fleet.strike("damage-snapshots", "decode1")
    assert "it stays in the routers" in fleet.run("rollback --yes", expect=4)
    assert {"decode1", "decode2"} <= fleet.simulation.members()


def test_a_renamed_host_is_not_taken_for_a_removed_one(operate):
    fleet = rolled_out(operate(Shape((3, 3))))
    fleet.strike("stop", "decode1")
    fleet.remove("decode1")
    fleet.remove("decode2", as_="decode-two")
    assert "decode1 is no longer in the inventory" in fleet.run("rollback --yes")
    assert {"decode2", "decode3"} <= fleet.simulation.members()


def test_a_worker_that_was_only_admitted_covers_until_the_others_are_back(fleet):
    fleet.run("rollout --yes --limit decode1")
    fleet.strike("leave-routers", "decode1")
    rolled_out(fleet).run("rollback --yes")
    assert (fleet.simulation.members(), fleet.failures) == ({"prefill1", "prefill2", "decode2"}, [])


@pytest.mark.parametrize("seconds", [0, 400])
def test_a_release_that_hangs_every_worker_of_a_role_is_rolled_back(fleet, seconds):
    rolled_out(fleet)
    fleet.strike("hang", "decode1")
    fleet.strike("hang", "decode2")
    fleet.world.advance(seconds)
    fleet.run("rollback --yes")
    assert (fleet.old, fleet.settled) == (True, True)


def test_a_worker_that_was_hung_is_not_restored_without_its_files(fleet):
    fleet.patches = ("earlier",)
    rolled_out(fleet).strike("hang", "decode1")
    fleet.patches = ("checked",)
    rolled_out(fleet).strike("delete-release-and-overlay", "decode1")
    assert "decode1: it was left as it is" in fleet.run("rollback --yes", expect=4)


def test_files_that_go_missing_during_a_rollback_are_no_success(fleet, monkeypatch):
    fleet.patches = ("earlier",)
    rolled_out(fleet)
    fleet.patches = ("checked",)
    decode = rolled_out(fleet).world.workers["decode1"]
    start = decode.start
    with monkeypatch.context() as patched:
        patched.setattr(decode, "start", lambda: (decode.releases.clear(), start()))
        assert "decode1: it does not run the files of its release" in fleet.run("rollback --yes", expect=4)
    fleet.run("rollback --yes")
    assert not decode.process.lacks_files


def test_leave_for_a_gap_ends_when_a_restored_worker_starts_to_crash(fleet):
    rolled_out(fleet, "--allow-downtime").inject(Fault("crash-loop", "admit router1", "decode1"))
    assert "decode2: it was left serving" in fleet.run("rollback --yes", expect=4)
    assert "decode2" in fleet.simulation.members()


def test_a_restored_worker_that_crashed_and_recovered_is_reported(fleet):
    rolled_out(fleet).inject(Fault("crash", "start-again decode2", "prefill1"))
    said = fleet.run("rollback --yes")
    assert "prefill1 crashed, and serves again" in said
    assert "RuntimeError: planted" in said


def test_a_rollback_behind_a_stopped_router_is_no_success_until_that_runs(fleet):
    rolled_out(fleet).strike("stop-router", "router1")
    assert "is stopped, so nothing serves" in fleet.run("rollback --yes", expect=4)
    assert fleet.old
    fleet.repair()
    fleet.run("rollback --yes")
    assert (fleet.old, fleet.settled) == (True, True)


def test_one_stopped_router_of_two_is_named(operate):
    fleet = rolled_out(operate(Shape(routers=2)))
    fleet.strike("stop-router", "router2")
    assert "warning: router2: the router" in fleet.run("rollback --yes")
