"""Fleets with nothing to spare: one pair, or servers with no router."""

import re

import pytest

from orchestrator.audit.finding import Finding, Report
from orchestrator.fleet.store.record import now, stage_name
from tests.simulation import clients
from tests.simulation.faults import Fault
from tests.simulation.shapes import Shape
from tests.simulation.terminal import KILLED

ONE_PAIR, ONE_SERVER = Shape((1, 1)), Shape((1,), routers=0)
both = pytest.mark.parametrize("shape", [ONE_PAIR, ONE_SERVER], ids=["one pair", "one server"])


def gaps_of_clients(fleet):
    """The length of each stretch in which requests failed."""
    times = [int(re.match(r"at (\d+)", failure)[1]) for failure in fleet.world.clients.failures]
    starts = [time for before, time in zip([-99, *times], times, strict=False) if time - before > 10]
    ends = [time for time, after in zip(times, [*times[1:], 10**9], strict=True) if after - time > 10]
    return [end - start for start, end in zip(starts, ends, strict=True)]


def printed_gaps(said):
    return [int(seconds) for seconds in re.findall(r"after a gap of (\d+) s", said)]


@both
def test_a_canary_costs_one_gap_and_says_how_long_it_was(operate, shape):
    fleet = operate(shape)
    assert "cannot avoid a gap" in fleet.run("rollout --canary --yes", expect=2)
    (printed,) = printed_gaps(fleet.run("rollout --canary --allow-downtime --yes"))
    (felt,) = gaps_of_clients(fleet)
    assert felt - 1 <= printed <= felt + (2 if shape.routers else 20)
    assert fleet.new
    assert f"a gap of {printed} s" in fleet.run("history --gates")


@both
def test_a_bad_canary_is_rolled_back_by_itself(operate, shape):
    fleet = operate(shape)
    fleet.patches = ("forgetful",)
    said = fleet.run("rollout --canary --allow-downtime --yes", expect=1)
    assert "the gate parity says: fail" in said
    # With no router the bad release serves while it is judged, so it takes a second restart to end that.
    assert len(printed_gaps(said)) == (1 if shape.routers else 2)
    assert sum(printed_gaps(said)) >= sum(gaps_of_clients(fleet)) - 5
    assert (fleet.old, fleet.settled) == (True, True)


def test_a_fleet_with_a_spare_pair_has_no_gap_to_tell(fleet):
    assert printed_gaps(fleet.run("rollout --canary --yes")) == []


@both
def test_a_bisect_needs_leave_for_the_gap_and_restores_what_ran(operate, shape):
    fleet = operate(shape)
    fleet.patches = ("one", "forgetful", "two")
    assert "--allow-downtime" in fleet.run("bisect --gate parity --yes", expect=2)
    assert "forgetful" in str(fleet.json("bisect --gate parity --allow-downtime --yes")["culprits"])
    assert (fleet.old, fleet.settled) == (True, True)


def test_replicas_with_no_router_do_not_cover_for_each_other(operate):
    fleet = operate(Shape((3,), routers=0))
    assert "no router to send the clients of unified1 elsewhere" in fleet.run("rollout --yes", expect=2)
    assert "wave 3: unified3" in fleet.run("rollout --allow-downtime --yes")
    # Nothing keeps away a request that comes in the instant between the idle moment and the stop.
    cut_at = [int(failure.split()[1]) for failure in fleet.world.clients.failures if "in flight" in failure]
    assert not [second for second in cut_at if second % clients._DIRECT_PAUSE]


def test_a_server_with_no_router_is_not_called_drained():
    assert (stage_name("out", has_routers=False), stage_name("out", has_routers=True)) == ("next to restart", "drained")


def test_a_canary_says_what_takes_its_time_and_how_its_second_test_ended(operate):
    said = operate(ONE_SERVER).run("rollout --canary --allow-downtime --yes")
    assert "tokens (dsv4_parity_max_tokens)" in said
    assert said.index("gating it again") < said.index("it came through the gates again") < said.index("admitting")


@pytest.mark.parametrize(("shape", "is_told"), [(ONE_PAIR, True), (ONE_SERVER, True), (Shape((2, 2)), False)])
def test_an_audit_that_advises_a_rollout_says_if_it_needs_downtime(operate, monkeypatch, shape, is_told):
    fleet = operate(shape)
    behind = Finding("code.behind", "warn", "release", "it is behind", "dsv4ops rollout --canary")
    for findings in ([behind], []):
        report = Report("test", now(), ("env",), [], findings, [])
        monkeypatch.setattr("orchestrator.audit.audit.run_audit", lambda *_, report=report: (report, []))
        assert ("needs --allow-downtime" in fleet.run("audit --only env")) == (is_told and bool(findings))


def test_with_no_router_a_canary_cannot_be_held(operate):
    assert "this fleet has none" in operate(ONE_SERVER).run("rollout --canary --hold --allow-downtime --yes", expect=2)


def test_with_no_router_the_workers_hosts_keep_the_lock_and_the_records(operate):
    fleet = operate(Shape((2,), routers=0))
    with fleet.simulation.connect() as other, other.store.lease("a test"):
        assert "the fleet is locked" in fleet.run("rollout --allow-downtime --yes", expect=3)
    fleet.inject(Fault("kill", "await-start unified2"))
    fleet.run("rollout --allow-downtime --yes", expect=KILLED)
    fleet.strike("lose-records", "unified1")
    fleet.repair()
    assert "IN ROUTER" not in fleet.run("status", expect=4)
    assert "did not finish" in fleet.run("audit --only fleet", expect=1)
    fleet.run("rollback --yes")
    assert fleet.old
    fleet.run("status --check")


@both
def test_the_canary_of_a_fix_compares_with_the_good_end_of_the_bisect_that_named_the_fault(operate, shape):
    fleet = operate(shape)
    fleet.patches = ("one", "forgetful")
    fleet.run("rollout --allow-downtime --yes")
    fleet.patches = ("one",)
    assert "the gate parity says: fail" in fleet.run("rollout --canary --allow-downtime --yes", expect=1)

    fleet.patches = ("one", "forgetful")
    assert "--allow-downtime" in fleet.json("bisect --gate parity --allow-downtime --yes")["command"]
    fleet.patches = ("one", "forgetful", "two")
    assert "good end" not in fleet.run("rollout --canary --allow-downtime --yes")
    fleet.patches = ("one",)
    said = fleet.run("rollout --canary --allow-downtime --yes")
    assert said.startswith("after this rollout, the workers would run WITHOUT:")
    assert "good end of the bisect that named forgetful" in said
    fleet.patches = ("one", "three")
    assert "good end" not in fleet.run("rollout --canary --allow-downtime --yes")


def test_a_canary_tells_each_gate_once_unless_it_is_verbose(operate):
    fleet = operate(Shape((2, 2)))
    fleet.patches = ("one",)
    assert len(re.findall(r"pass +parity ", fleet.run("rollout --canary --yes"))) == 1
    fleet.patches = ("one", "two")
    assert len(re.findall(r"pass +parity ", fleet.run("rollout --canary --yes --verbose"))) == 2
