"""The checks of what is around a worker: its boot, its neighbours and its router."""

from dataclasses import replace

import pytest

from orchestrator.audit.checks import boot, flags, fleet, neighbours, router
from orchestrator.observe.observation import RouterObservation
from orchestrator.remote.closure.boot import Boot
from orchestrator.remote.closure.closure import ClosureFacts
from orchestrator.remote.closure.router import RouterClosure
from orchestrator.remote.logs import sinks
from orchestrator.remote.process.others import OtherServer
from orchestrator.remote.routers.facts import RouterFacts
from tests.unit import kit


@pytest.mark.parametrize(
    ("was_enabled", "is_ours", "severity"),
    [(True, False, "fail"), (None, True, "fail"), (None, False, "warn"), (False, True, "info")],
)
def test_a_disabled_unit_weighs_by_what_is_known_of_it(was_enabled, is_ours, severity):
    assert [each.severity for each in boot.of_a_unit("u", Boot(False), was_enabled, is_ours)] == [severity]
    assert list(boot.of_a_unit("u", Boot(True), was_enabled, is_ours)) == []


@pytest.mark.parametrize(
    ("given", "loaded", "is_found"),
    [
        ("/models/v4/", "/models/v4", False),
        ("/models/v4", "/models/v4/model.gguf", False),
        ("deepseek-ai/V4", "/cache/deepseek-ai/V4", False),
        ("/models/v4", "/models/v4-tuned", True),
        ("deepseek-ai/V4", "/models/other", True),
    ],
)
def test_only_another_model_counts_as_loaded_at_run_time(given, loaded, is_found):
    observed = kit.observed(model_path=given)
    observed.facts.loaded_model = loaded
    assert [each.id for each in flags.check(observed)] == ["env.model-loaded"] * is_found


def test_a_worker_is_no_stranger_to_another_on_its_host_even_if_a_limit_left_it_out():
    decode, prefill = kit.observed("decode1"), kit.observed("prefill1", port=30001)
    prefill = replace(prefill, worker=replace(prefill.worker, machine=decode.worker.machine))
    prefill.facts.process.pid = 8
    decode.facts.others = [OtherServer(8, 0, 30001, "unit", False), OtherServer(9, 0, 31000, "a shell", False)]
    for observed in ([decode, prefill], [decode]):
        found = neighbours.check(observed, [decode.worker, prefill.worker])
        assert [(each.subject, each.severity) for each in found] == [("port 31000", "warn")]


def test_a_partner_that_cannot_be_reached_is_a_finding_unless_it_is_down():
    decode, prefill = kit.observed("decode1"), kit.observed("prefill1")
    assert list(fleet.check_partners([decode, prefill])) == []
    decode.facts.cut_off = {"prefill1": "timed out"}
    assert [each.id for each in fleet.check_partners([decode, prefill])] == ["fleet.partner-unreachable"]
    prefill.facts.process = None
    assert list(fleet.check_partners([decode, prefill])) == []


def test_only_this_starts_lasting_admin_calls_are_counted():
    scan = sinks._Scan([])
    calls = [("slow_down", 200, False), ("pause_generation", 200, True), ("continue_generation", 200, True)]
    calls += [("set_internal_state", 200, True), ("update_weights_from_tensor", 401, True), ("flush_cache", 200, True)]
    for path, status, is_current in calls:
        scan.line(
            "", f'[2026-01-01 00:00:00] INFO:     10.0.0.1:5 - "POST /{path} HTTP/1.1" {status} OK', 0, is_current
        )
    assert scan.sinks.admin_calls == {"/set_internal_state": 1}


def router_findings(given, is_provisioned=False, unread=(), **declared):
    given = {"--host": ["0.0.0.0"], "--prefill": ["http://a"], **given}
    facts = RouterFacts("active", [], None, [], [], given, None, False, list(unread), is_provisioned=is_provisioned)
    closure = RouterClosure(Boot(True), ClosureFacts(is_recorded=True))
    observed = RouterObservation(kit.router(**declared), facts, None, None, "salt", closure)
    return [(each.subject, each.severity) for each in router.check(observed, is_declared=True)]


def test_a_routers_flags_are_held_to_the_inventory():
    declared = {"router_flags": {"cache-threshold": 0.5}}
    assert router_findings({"--cache-threshold": ["0.50"]}, **declared) == []
    assert router_findings({"--cache-threshold": ["0.9"]}, **declared) == [("--cache-threshold", "fail")]
    assert router_findings({}, **declared) == [("--cache-threshold", "fail")]
    assert router_findings({}, unread=["a line"], **declared) == []


def test_an_undeclared_flag_fails_only_a_router_that_dsv4ops_set_up():
    assert router_findings({"--policy": ["random"]}) == [("--policy", "warn")]
    assert router_findings({"--policy": ["random"]}, is_provisioned=True) == [("--policy", "fail")]
