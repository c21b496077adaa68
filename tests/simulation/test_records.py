"""The lease fences each change, the records outlive a host, and the way back is checked before it is needed."""

import json
import re

import pytest

from tests.simulation.faults import Fault
from tests.simulation.shapes import Shape
from tests.simulation.stacks import NEXT_BASE
from tests.simulation.terminal import KILLED


def keepers(fleet):
    return [host for host in (*fleet.world.routers.values(), *fleet.world.workers.values()) if host.files]


def two_rollouts(fleet):
    """Returns the first one's release, and the second one's id."""
    first = fleet.json("rollout --yes")["release"]
    fleet.patches = ("next",)
    return first, fleet.json("rollout --yes")["rollout"]


def test_after_unlock_the_owner_does_not_admit_its_canary(fleet):
    fleet.inject(Fault("unlock", "counters decode1"))
    assert "was broken" in fleet.run("rollout --canary --yes", expect=4)
    assert fleet.simulation.members() == {"prefill2", "decode2"}


def test_after_unlock_the_owner_does_not_start_the_canary_that_it_has_checked(fleet):
    fleet.inject(Fault("unlock", "check decode1"))
    fleet.run("rollout --canary --yes", expect=4)
    assert fleet.simulation.running["decode1"] == "down"


@pytest.mark.parametrize("host", ["router1", "prefill1", "prefill2"])
def test_the_records_outlive_any_one_host(fleet, host):
    first, _ = two_rollouts(fleet)
    fleet.strike("lose-records", host)
    fleet.run("rollback --yes")
    assert set(fleet.simulation.running.values()) == {first}


def test_an_unfinished_rollout_is_still_reported_after_the_router_has_lost_its_records(fleet):
    fleet.inject(Fault("kill", "start decode1"))
    fleet.run("rollout --yes", expect=KILLED)
    fleet.strike("lose-records", "router1")
    assert "did not finish" in fleet.run("audit --only fleet", expect=1)


def test_lost_copies_are_made_again(fleet):
    fleet.run("rollout --yes")
    fleet.strike("lose-records", "router1")
    fleet.patches = ("next",)
    fleet.run("rollout --yes")
    assert [len(host.files) for host in keepers(fleet)] == [2, 2, 2]


def test_a_copy_that_is_behind_does_not_count(operate):
    fleet = operate(Shape(routers=2))
    fleet.inject(Fault("fill-disk", "await-start decode2", "router1"))
    fleet.run("rollout --yes")
    assert fleet.json("status")["rollout"] is None


def test_what_release_0_1_0_wrote_on_the_router_counts_above_other_copies(fleet):
    run = fleet.json("rollout --yes")["rollout"]
    files, name = fleet.world.routers["router1"].files, f"runs/{run}.json"
    record = json.loads(files[name])
    del record["revision"]
    files[name] = json.dumps({**record, "outcome": "rolled-back"})
    assert "no rollout to roll back" in fleet.run("rollback --yes", expect=1)


def test_snapshots_that_no_record_accounts_for_are_kept(fleet):
    run = fleet.json("rollout --yes")["rollout"]
    for host in keepers(fleet):
        host.files.clear()
    fleet.patches = ("next",)
    fleet.run("rollout --yes")
    assert run in fleet.world.workers["decode1"].snapshots


@pytest.mark.parametrize("text", ["[]", '{"format": 1, "id"', ""])
def test_a_damaged_record_is_named_and_its_loss_does_not_undo_the_wrong_run(fleet, text):
    _, run = two_rollouts(fleet)
    name = f"runs/{run}.json"
    fleet.world.routers["router1"].files[name] = text
    assert fleet.json("rollback --dry-run")["rollout"] == run
    for host in keepers(fleet):
        host.files[name] = text
    assert f"router1:/opt/dsv4ops/fleets/sglang-dsv4-router/{name}" in fleet.run("rollback --yes", expect=3)
    for host in keepers(fleet):
        del host.files[name]
    assert "a rollout whose record is missing" in fleet.run("rollback --yes", expect=3)


def test_a_worker_with_a_damaged_snapshot_goes_on_serving(fleet):
    fleet.run("rollout --yes")
    fleet.strike("damage-snapshots", "decode1")
    assert "decode1: before/" in fleet.run("rollback --yes", expect=4)
    assert [host for host, release in fleet.simulation.running.items() if release] == ["decode1"]
    assert (len(fleet.simulation.members()), fleet.failures) == (4, [])


@pytest.mark.parametrize(("fault", "code"), [("delete-release", 0), ("delete-release-and-overlay", 4)])
def test_a_deleted_release_is_put_together_again_or_stops_its_worker_from_going_back(fleet, fault, code):
    two_rollouts(fleet)
    fleet.strike(fault, "decode1")
    fleet.run("rollback --yes", expect=code)
    assert not fleet.world.workers["decode1"].process.lacks_files


def test_the_preflight_checks_the_way_back(fleet):
    fleet.run("rollout --yes")
    fleet.world.workers["decode1"].releases.clear()
    fleet.world.workers["decode1"].overlays.clear()
    fleet.patches = ("next",)
    assert "decode1: it could not be rolled back" in fleet.run("rollout --yes", expect=1)
    fleet.run("rollout --yes --accept way-back --reason 'it is lost'")


def test_a_dead_host_that_left_the_inventory_does_not_block_a_rollback(operate):
    fleet = operate(Shape((3, 3)))
    fleet.run("rollout --yes")
    fleet.strike("cut", "decode2")
    fleet.remove("decode2")
    said = fleet.run("rollback --yes")
    assert "decode2 is no longer in the inventory" in said
    assert "downtime" not in said
    assert [host for host, release in fleet.simulation.running.items() if release] == ["decode2"]
    assert "decode2" not in fleet.simulation.members()


def test_a_rollback_says_beforehand_that_the_removed_host_was_the_only_spare(fleet):
    fleet.run("rollout --yes")
    fleet.strike("cut", "decode2")
    fleet.remove("decode2")
    assert "downtime: the inventory has no spare for decode1," in fleet.run("rollback --dry-run")


def test_a_renamed_host_is_rolled_back_under_its_new_name(fleet):
    fleet.inject(Fault("kill", "await-start decode1"))
    fleet.run("rollout --yes", expect=KILLED)
    fleet.remove("decode1", as_="decode-one")
    fleet.run("rollback --yes")
    assert (fleet.old, fleet.settled) == (True, True)


def test_a_reason_cannot_forge_a_line_of_the_history(fleet):
    fleet.patches = ("slow",)
    fleet.run("rollout --canary --yes --accept latency --reason 'fine\n000009-ffff  forged'")
    assert "\n000009" not in fleet.run("history --gates")


def test_the_step_that_a_superseded_controller_names_undoes_no_other_rollout(fleet):
    first = fleet.json("rollout --yes")["release"]
    fleet.patches = ("next",)
    fleet.inject(Fault("take-over", "await-start decode1"))
    step = re.search(r"run dsv4ops (rollback.*?),", fleet.run("rollout --yes", expect=4))[1]
    assert "nothing of it is left to undo" in fleet.run(f"{step} --yes", expect=1)
    assert set(fleet.simulation.running.values()) == {first}


def test_the_step_that_a_stuck_rollout_names_finishes_it(fleet):
    fleet.inject(Fault("unlock", "await-start decode1"))
    step = re.search(r"run dsv4ops (rollback.*?),", fleet.run("rollout --yes", expect=4))[1]
    fleet.run(f"{step} --yes")
    assert fleet.old
    assert fleet.settled


def test_a_run_is_not_undone_out_of_turn(fleet):
    first = fleet.json("rollout --yes")["rollout"]
    fleet.patches = ("next",)
    fleet.run("rollout --yes")
    assert "a later one stands" in fleet.run(f"rollback --run {first} --yes", expect=1)
    assert "no run" in fleet.run("rollback --run 7 --dry-run", expect=2)
    assert fleet.new


def test_ctrl_c_while_pruning_does_not_hide_that_the_rollout_is_done(fleet):
    fleet.inject(Fault("ctrl-c", "prune decode1"))
    assert "done: the fleet runs" in fleet.run("rollout --yes")


def test_every_override_is_in_the_history(fleet):
    assert "cannot be overridden" in fleet.run("rollout --yes --accept start --reason why", expect=2)
    fleet.run("rollout --yes --accept way-back --reason 'the old venv is gone'")
    assert "--accept way-back: the old venv is gone" in fleet.run("history")


def test_a_serving_worker_that_was_left_held_is_no_intruder(fleet):
    fleet.world.routers["router1"].held = {fleet.world.workers["decode2"]}
    fleet.base = NEXT_BASE
    assert "back in" not in fleet.run("rollout --yes --allow-downtime")
