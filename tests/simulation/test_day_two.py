"""drain, admit, restart, diff, and what status and history say."""

from dataclasses import replace

import pytest

from tests.simulation.faults import Fault
from tests.simulation.shapes import Shape
from tests.simulation.terminal import KILLED


def pid(fleet, host):
    return fleet.world.workers[host].process.pid


def test_a_drained_worker_stays_out_of_a_restarted_router_until_it_is_admitted(fleet):
    fleet.run("drain decode1 --yes")
    assert fleet.world.workers["decode1"].in_flight == 0
    fleet.strike("restart-router", "router1")
    fleet.world.settle()
    assert fleet.simulation.members() == {"prefill1", "prefill2", "decode2"}
    fleet.run("admit decode1 --yes")
    assert (fleet.settled, fleet.failures) == (True, [])


@pytest.mark.parametrize("verb", ["drain", "drain --retire", "restart"])
def test_the_last_worker_of_a_role_leaves_only_with_leave(fleet, verb):
    fleet.strike("hang", "decode2")
    assert "cannot avoid a gap" in fleet.run(f"{verb} decode1 --yes", expect=2)
    assert "decode1" in fleet.simulation.members()
    fleet.run(f"{verb} decode1 --allow-downtime --yes")


def test_a_restart_costs_clients_nothing(fleet):
    before = pid(fleet, "prefill1")
    fleet.run("restart prefill1 decode1 --yes")
    assert pid(fleet, "prefill1") != before
    assert (fleet.settled, fleet.failures) == (True, [])


def test_a_restart_is_called_off_if_the_other_worker_is_lost_during_the_drain(fleet):
    before = pid(fleet, "decode1")
    fleet.inject(Fault("crash-loop", "await-idle decode1", "decode2"))
    assert "lost meanwhile" in fleet.run("restart decode1 --yes", expect=3)
    assert pid(fleet, "decode1") == before
    assert "decode1" in fleet.simulation.members()


@pytest.mark.parametrize(("fault", "code"), [("long-request", 3), ("ctrl-c", 130)])
def test_a_drain_that_does_not_end_is_taken_back(fleet, fault, code):
    fleet.inject(Fault(fault, "withdraw router1", "decode1"))
    fleet.run("drain decode1 --yes", expect=code)
    assert fleet.settled


def test_a_worker_that_does_not_come_back_stays_out_and_the_way_on_works(fleet):
    fleet.inject(Fault("crash-loop", "start decode1", "decode1"))
    said = fleet.run("restart decode1 --yes", expect=4)
    assert "RuntimeError: planted" in said
    assert "dsv4ops admit decode1" in said
    assert "is not healthy" in fleet.run("admit decode1 --yes", expect=1)
    fleet.repair()
    fleet.run("admit decode1 --yes")
    assert (fleet.settled, fleet.failures) == (True, [])


def test_a_unit_that_was_edited_to_another_kv_layout_is_not_let_near_the_others(fleet):
    worker = fleet.world.workers["prefill1"]
    worker.unit = replace(worker.unit, arguments=(*worker.unit.arguments, "--page-size", "64"))
    assert "could not exchange KV: page_size is 64" in fleet.run("restart prefill1 --yes", expect=4)
    assert "could not exchange KV" in fleet.run("admit prefill1 --yes", expect=1)
    assert fleet.failures == []


def test_a_worker_whose_release_is_gone_is_not_restarted(fleet):
    fleet.run("rollout --yes")
    fleet.world.workers["decode1"].releases.clear()
    assert "could not start again" in fleet.run("restart decode1 --yes", expect=1)
    assert fleet.settled


def test_a_retired_worker_is_stopped_once_it_is_idle(fleet):
    fleet.run("drain --retire decode2 --yes")
    assert (fleet.simulation.running["decode2"], fleet.failures) == ("down", [])


def test_nothing_is_tended_during_an_unfinished_rollout_or_under_a_wrong_name(fleet):
    assert 'did you mean "decode1"' in fleet.run("drain decod1 --yes", expect=2)
    fleet.inject(Fault("kill", "start decode1"))
    fleet.run("rollout --yes", expect=KILLED)
    assert "did not finish" in fleet.run("admit decode1 --yes", expect=3)


def test_with_no_router_a_drain_only_waits_and_a_restart_is_a_gap(operate):
    fleet = operate(Shape((1,), routers=0))
    assert "nothing keeps new requests away" in fleet.run("drain unified1 --yes")
    fleet.run("restart unified1 --yes", expect=2)
    assert "after a gap of" in fleet.run("restart unified1 --allow-downtime --yes")


def changes(fleet, line):
    return {(each["kind"], each["name"], each["after"]) for each in fleet.json(line)["differences"]}


def test_diff_compares_what_runs_the_workspace_and_releases(fleet):
    assert ("patch", "checked", "on") in changes(fleet, "diff")
    first = fleet.json("rollout --yes")["release"]
    assert "no difference" in fleet.run("diff")
    fleet.patches = ("next",)
    forward = changes(fleet, "diff")
    assert {("patch", "checked", None), ("patch", "next", "on")} < forward
    assert {kind for kind, *_ in forward} == {"patch", "file"}
    assert changes(fleet, f"diff {first} workspace") == forward
    assert ("patch", "checked", "on") in changes(fleet, "diff workspace running")
    assert 'no release "abc"' in fleet.run("diff abc", expect=2)


def test_diff_shows_a_setting_for_the_worker_that_has_it(fleet):
    fleet.run("rollout --yes")
    process = fleet.world.workers["decode2"].process
    launch = process.launch
    process.launch = replace(launch, env={**launch.env, "STRAY": "1"}, arguments=(*launch.arguments, "--log-requests"))
    assert "decode2:\n  setting STRAY: 1 -> unset\n  setting --log-requests: on -> unset" in fleet.run("diff")


def test_history_has_a_line_for_each_run_with_the_patches_that_changed(fleet):
    fleet.run("rollout --yes")
    fleet.patches = ("next",)
    fleet.run("rollout --yes")
    first, second = fleet.run("history").splitlines()
    assert first.endswith("done  +checked")
    assert second.endswith("done  +next, -checked")
    assert fleet.run("history -n 1").splitlines() == [second]


def test_status_shows_a_worker_that_only_the_router_has(fleet):
    assert fleet.json("status")["undeclared"] == []
    fleet.remove("decode2")
    assert "http://decode2.example:30000, which is not in the inventory" in fleet.run("status")
