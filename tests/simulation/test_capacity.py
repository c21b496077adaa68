"""No worker leaves unless what stays is known to serve, and no run succeeds unless that is seen."""

import pytest

from tests.simulation.faults import Fault
from tests.simulation.shapes import Shape
from tests.simulation.terminal import KILLED

WORKERS = {"prefill1", "prefill2", "decode1", "decode2"}


def stopped(fleet):
    return {label.split()[1] for label in fleet.simulation.injector.calls if label.startswith(("stop ", "put-back "))}


def test_the_last_good_worker_is_not_stopped_when_the_canary_starts_to_crash(fleet):
    fleet.inject(Fault("crash-loop", "await-idle decode2", "decode1"))
    said = fleet.run("rollout --canary --yes", expect=4)
    assert "decode1: sglang-dsv4-decode crashed:" in said
    assert "RuntimeError: planted" in said
    assert "decode2" not in stopped(fleet)
    assert "decode2" in fleet.simulation.members()


@pytest.mark.parametrize("moment", ["await-start decode3", "start decode2"])
def test_a_crash_of_an_earlier_wave_is_reported_as_one_though_it_has_recovered(operate, moment):
    fleet = operate(Shape((3, 3)))
    fleet.inject(Fault("crash", moment, "decode1"))
    crash = fleet.json("rollout --yes", expect=1)["gates"][-1]
    assert (crash["name"], crash["workers"]) == ("start", "decode1")
    assert (fleet.old, fleet.settled) == (True, True)


def test_a_worker_that_is_healthy_between_two_crashes_does_not_cover_for_the_last_good_one(fleet):
    fleet.inject(Fault("long-request", "start decode1", "decode2"), Fault("crash", "await-idle decode2", "decode1"))
    assert "decode1 crashed" in fleet.run("rollout --yes --cut-requests", expect=1)
    assert "decode2" not in stopped(fleet)


def test_a_worker_that_hangs_during_the_last_wave_is_no_success(operate):
    fleet = operate(Shape((3, 3)))
    fleet.inject(Fault("hang", "await-start prefill3", "prefill1"))
    assert "prefill1: its /health fails" in fleet.run("rollout --yes", expect=3)


def test_one_failing_health_check_does_not_make_workers_idle(operate):
    fleet = operate(Shape((3, 3), wave_size=3))
    for host in ("decode1", "decode2", "decode3"):
        fleet.strike("hang", host)
    assert "cannot avoid a gap" in fleet.run("rollout --yes", expect=2)


def test_a_second_router_that_lists_nobody_does_not_put_every_worker_in_one_wave(operate):
    fleet = operate(Shape(routers=2))
    fleet.strike("router-forgets", "router2")
    said = fleet.run("rollout --yes", expect=2)
    assert "wave 2: prefill2, decode2" in said
    assert "no prefill worker is known to be healthy and in every router" in said


def test_workers_that_only_their_own_zones_router_lists_are_not_idle(operate):
    fleet = operate(Shape(routers=2))
    for router, other_zone in (("router1", "2"), ("router2", "1")):
        for role in ("prefill", "decode"):
            del fleet.world.routers[router].members[fleet.world.workers[role + other_zone]]
    said = fleet.run("rollout --yes", expect=2)
    assert "wave 2: prefill2, decode2" in said
    assert "cannot avoid a gap" in said


def test_a_fleet_that_is_down_needs_no_leave_for_a_gap(fleet):
    for worker in fleet.world.workers.values():
        worker.stop()
    assert "wave 1: prefill1, prefill2, decode1, decode2" in fleet.run("rollout --yes")
    assert fleet.new


def test_a_first_rollout_to_a_fleet_that_served_nobody_can_be_undone(fleet):
    for worker in fleet.world.workers.values():
        worker.stop()
    fleet.run("rollout --canary --yes")
    fleet.run("rollback --yes")
    assert fleet.simulation.members() == set()


def test_a_worker_that_the_rollout_revived_covers_for_the_others_in_its_rollback(fleet):
    fleet.world.workers["decode1"].stop()
    fleet.run("rollout --yes")
    fleet.run("rollback --yes")
    assert (fleet.old, fleet.failures) == (True, [])


def test_a_worker_that_limit_leaves_out_counts_only_if_it_is_healthy(fleet):
    fleet.world.workers["decode2"].stop()
    assert "no decode worker serves" in fleet.run("rollout --yes --limit decode1", expect=2)
    assert "the workers that --limit prefill1,decode2 chose" in fleet.run(
        "rollout --yes --limit prefill1 --limit decode2"
    )


def test_a_worker_that_one_of_two_routers_readmits_is_drained_again(operate):
    fleet = operate(Shape(routers=2))
    fleet.inject(Fault("router-readmits", "await-idle decode1", "router2"))
    fleet.run("rollout --yes")
    assert (fleet.new, fleet.failures) == (True, [])


def test_a_canary_that_is_readmitted_while_its_baseline_is_measured_is_drained_again(fleet):
    fleet.inject(Fault("router-readmits", "cases decode1", "router1"))
    fleet.run("rollout --canary --yes")
    assert (fleet.new, fleet.failures) == (True, [])


def test_a_rollback_stops_when_a_wave_does_not_come_back(fleet):
    fleet.run("rollout --yes")
    fleet.inject(Fault("crash-loop", "put-back decode1", "decode1"))
    said = fleet.run("rollback --yes", expect=4)
    assert "decode2: it was left serving the new release" in said
    assert "dsv4ops rollback --allow-downtime" in said
    assert ("decode2" in stopped(fleet), fleet.failures) == (False, [])
    fleet.run("rollback --yes --allow-downtime", expect=4)
    assert "decode2" in stopped(fleet)


def test_a_rollback_that_was_allowed_a_gap_still_keeps_what_serves(fleet):
    fleet.run("rollout --yes --allow-downtime")
    fleet.inject(Fault("crash-loop", "put-back decode1", "decode1"))
    fleet.run("rollback --yes", expect=4)
    assert "decode2" not in stopped(fleet)


def test_a_rollback_readmits_a_drained_worker_if_the_other_is_lost_meanwhile(fleet):
    fleet.run("rollout --yes")
    fleet.inject(Fault("crash-loop", "await-idle decode1", "decode2"))
    fleet.run("rollback --yes", expect=4)
    assert "decode1" not in stopped(fleet)
    assert "decode1" in fleet.simulation.members()


def test_a_fleet_with_no_spare_pair_rolls_back_with_no_further_leave(operate):
    fleet = operate(Shape((1, 1)))
    fleet.run("rollout --yes", expect=2)
    fleet.run("rollout --yes --allow-downtime")
    fleet.run("rollback --yes")
    assert (fleet.old, fleet.settled) == (True, True)


def test_a_rollback_is_no_success_if_a_restored_worker_has_crashed_since(operate):
    fleet = operate(Shape((3, 3)))
    fleet.run("rollout --yes")
    fleet.inject(Fault("crash-loop", "start-again decode3", "decode1"))
    assert "decode1: sglang-dsv4-decode crashed:" in fleet.run("rollback --yes", expect=4)


def test_a_host_that_dies_while_it_drains_does_not_block_the_others(operate):
    fleet = operate(Shape((3, 3)))
    fleet.inject(Fault("cut", "await-idle decode2", "decode2"))
    said = fleet.run("rollout --yes", expect=4)
    assert "decode2: it served before, and now cannot reach decode2" in said
    assert fleet.old
    fleet.repair()
    fleet.run("rollback --yes")
    assert fleet.settled


@pytest.mark.parametrize(
    ("fault", "ailment"),
    [("hang", "decode1 is not healthy"), ("cut", "decode1: cannot reach"), ("crash", "decode1 crashed")],
)
def test_status_check_fails_unless_the_fleet_is_well(fleet, fault, ailment):
    fleet.run("status --check")
    fleet.strike(fault, "decode1")
    fleet.world.advance(100)
    assert f"not well: {ailment}" in fleet.run("status --check", expect=1)


def test_status_check_sees_a_mixed_fleet_and_a_worker_that_a_router_lacks(operate):
    fleet = operate(Shape(routers=2))
    fleet.run("rollout --yes --limit prefill1")
    fleet.strike("router-forgets", "router2")
    ailments = fleet.json("status --check", expect=1)["ailments"]
    assert {"the workers run different releases", "decode1 is not in every router"} <= set(ailments)


def test_resume_with_hold_holds(fleet):
    fleet.inject(Fault("kill", "start decode1"))
    fleet.run("rollout --canary --yes", expect=KILLED)
    assert fleet.json("rollout --resume --hold --yes")["outcome"] == "held"
    assert fleet.simulation.members() == {"prefill2", "decode2"}


def test_resume_with_hold_is_refused_once_it_is_too_late(fleet):
    fleet.inject(Fault("kill", "start decode2"))
    fleet.run("rollout --canary --yes", expect=KILLED)
    assert "has no canary that is still out" in fleet.run("rollout --resume --hold --yes", expect=2)


def test_requests_that_outlast_a_drain_are_cut_only_if_asked(fleet):
    fleet.inject(Fault("long-request", "withdraw router1", "decode1"))
    assert "will be cut" in fleet.run("rollout --yes --cut-requests")
    assert fleet.new
    assert len(fleet.failures) == 1


def test_at_the_drains_deadline_an_operator_can_wait_on(fleet, monkeypatch):
    monkeypatch.setattr("orchestrator.cli.output.can_ask", lambda: True)
    monkeypatch.setattr("orchestrator.cli.output.ask", lambda question, seconds: "wait")
    fleet.inject(Fault("long-request", "withdraw router1", "decode1"))
    assert "1 request still in flight after 30 s" in fleet.run("rollout --yes")
    assert (fleet.new, fleet.failures) == (True, [])


def test_a_dry_run_with_changes_does_not_say_unchanged(fleet):
    assert fleet.json("rollout --dry-run")["outcome"] == "planned"
    fleet.run("rollout --yes")
    assert fleet.json("rollout --dry-run")["outcome"] == "unchanged"
