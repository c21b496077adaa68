"""What is unknown blocks, and a verdict is about the patch."""

from dataclasses import replace

import pytest

from orchestrator.remote.sglang.pair import Answer
from orchestrator.rollout.run.baseline import BaselineSearch
from tests.simulation import model, shapes
from tests.simulation.faults import Fault
from tests.simulation.shapes import Shape
from tests.simulation.stacks import NEXT_BASE


def verdicts(answer):
    return {gate["name"]: gate["verdict"] for gate in answer["gates"]}


def declare(fleet, hosts, flags=None, env=None):
    inventory = fleet.simulation.inventory

    def changed(worker):
        settings = worker.settings.model_copy(update={"flags": worker.settings.flags | (flags or {}), "env": env or {}})
        return replace(worker, settings=settings) if worker.host.startswith(hosts) else worker

    fleet.simulation.inventory = replace(inventory, workers=tuple(map(changed, inventory.workers)))


def test_with_a_dead_canary_the_baseline_is_measured_on_another_pair(operate):
    fleet = operate(Shape((3, 3)))
    fleet.simulation.inventory = replace(fleet.simulation.inventory, canaries=frozenset({"prefill1", "decode1"}))
    fleet.world.workers["decode1"].stop()
    fleet.patches = ("forgetful",)
    assert verdicts(fleet.json("rollout --canary --yes", expect=1))["parity"] == "fail"


def test_with_no_pair_to_measure_the_comparisons_are_inconclusive(fleet):
    fleet.world.workers["decode1"].stop()
    fleet.patches = ("forgetful",)
    last = fleet.json("rollout --canary --yes", expect=3)["gates"][-1]
    assert (last["name"], last["verdict"]) == ("encoding", "inconclusive")
    assert "no other pair could be spared" in last["evidence"]


def test_a_gate_that_could_not_tell_is_followed_by_how_to_override_it(fleet):
    fleet.patches = ("forgetful",)
    fleet.world.workers["decode1"].stop()
    assert "add --accept encoding --reason TEXT" in fleet.run("rollout --canary --yes", expect=3)


def test_no_override_is_suggested_for_a_gate_that_failed(fleet):
    fleet.patches = ("forgetful",)
    assert "--accept" not in fleet.run("rollout --canary --yes", expect=1)


def test_a_plan_with_downtime_says_what_allows_it_and_what_a_rejection_costs(operate):
    assert "--allow-downtime" not in operate(Shape((2, 2))).run("rollout --canary --dry-run")
    plan = operate(Shape((1, 1))).run("rollout --canary --dry-run")
    assert "that needs --allow-downtime" in plan
    assert "going back takes as long again" in plan


def test_on_a_fleet_that_serves_nobody_there_is_nothing_to_compare(fleet):
    for worker in fleet.world.workers.values():
        worker.stop()
    assert verdicts(fleet.json("rollout --canary --yes"))["parity"] == "not-applicable"


def test_a_worker_that_is_down_cannot_be_brought_up_on_another_base_beside_the_others(fleet):
    fleet.world.workers["prefill1"].stop()
    fleet.base = NEXT_BASE
    said = fleet.run("rollout --yes --allow-downtime --limit prefill1", expect=1)
    assert "the base changes from 0.5.13.post1 to 1.0.1, so every worker must move in one rollout" in said
    assert fleet.world.mismatches == []


@pytest.mark.parametrize(
    ("hosts", "flags", "env", "subject"),
    [
        ("decode", {"--speculative-algorithm": ["EAGLE"]}, None, "--speculative-algorithm"),
        ("", {"--dsv4-attn-backend": ["trtllm"]}, None, "--dsv4-attn-backend"),
        ("", None, {"SGLANG_DSV4_COMPRESSED_KV_LAYOUT": "fp4"}, "SGLANG_DSV4_*KV_LAYOUT"),
        ("", None, {"SGLANG_OPT_USE_ONLINE_COMPRESS": "1"}, "SGLANG_OPT_USE_ONLINE_COMPRESS"),
    ],
)
def test_a_setting_that_changes_the_kv_layout_keeps_the_generations_apart(fleet, hosts, flags, env, subject):
    declare(fleet, hosts, flags, env)
    # The stand-in's source knows none of these, which the preflight says too.
    answer = fleet.json("rollout --dry-run", expect=1)
    assert answer["downtime"].startswith(f"{subject} changes")
    assert not any("must agree" in gate["evidence"] for gate in answer["gates"])


def test_the_roles_must_agree_on_the_kv_layout(fleet):
    declare(fleet, "decode", env={"SGLANG_OPT_USE_ONLINE_COMPRESS": "1"})
    assert "must agree on SGLANG_OPT_USE_ONLINE_COMPRESS" in fleet.run("rollout --yes", expect=1)


def test_a_worker_that_the_router_has_and_the_inventory_lacks_is_not_ignored(fleet):
    fleet.simulation.inventory = shapes.inventory(Shape((2, 1)))
    assert "a router also has http://decode2.example:30000" in fleet.run("rollout --dry-run")
    fleet.base = NEXT_BASE
    assert "which would not move" in fleet.run("rollout --yes --allow-downtime", expect=1)


@pytest.mark.parametrize("fault", ["crash", "hang"])
@pytest.mark.parametrize("verb", ["await-start", "exchange"])
def test_a_worker_that_fails_once_during_a_bisect_gets_no_patch_blamed(operate, fault, verb):
    patches = ("one", "two", "three", "forgetful")
    rehearsal = operate()
    rehearsal.patches = patches
    rehearsal.run("bisect --gate parity --on-broken bad --yes")
    calls = rehearsal.simulation.injector.calls
    third_start = [at for at, label in enumerate(calls) if label == "start decode1"][2]
    moments = [at for at, label in enumerate(calls) if label == f"{verb} decode1" and at > third_start]

    fleet = operate()
    fleet.patches = patches
    fleet.inject(Fault(fault, moments[verb == "exchange"], "decode1"))
    assert fleet.json("bisect --gate parity --on-broken bad --yes")["culprits"] == [["forgetful"]]
    assert fleet.simulation.injector.struck


def test_a_canary_that_crashes_in_the_soak_is_a_crash_with_its_last_lines(fleet):
    fleet.patches = ("crashes-on-traffic",)
    said = fleet.run("rollout --canary --yes", expect=1)
    assert "decode1 crashed under real traffic" in said
    assert "RuntimeError: planted" in said


@pytest.mark.parametrize("command", ["rollout --canary --yes", "rollback --yes"])
def test_a_request_that_a_worker_died_of_goes_to_no_other_pair(operate, monkeypatch, command):
    fleet = operate(Shape((3, 3)))
    if command.startswith("rollback"):
        fleet.run("rollout --yes")
    asked = []

    def deadly(group, *_):
        asked.append(group)
        return Answer(0, None, 0, "decode: the worker died after our request", harmed=True)

    monkeypatch.setattr(model, "answer", deadly)
    assert "died after our request" in fleet.run(command, expect=0 if command.startswith("rollback") else 3)
    assert len(asked) == 1


def test_a_kv_mismatch_is_seen_in_the_serving_partner_with_no_measurement_of_the_old_release(fleet, monkeypatch):
    monkeypatch.setattr(BaselineSearch, "find", lambda _: (None, None))
    fleet.patches = ("forces-page-size",)
    last = fleet.json("rollout --canary --yes", expect=1)["gates"][-1]
    assert last["evidence"].startswith("page_size changed from 1 to 256")
    assert (last["name"], fleet.failures) == ("mixed-pairs", [])


def test_a_fault_that_only_some_starts_have_is_found_with_relaunch(fleet, monkeypatch):
    launches, generate = [], model._generate

    def on_every_third_start(body, new_tokens, is_forgetful, scrambled):
        if is_forgetful and (pid := fleet.world.workers["decode1"].process.pid) not in launches:
            launches.append(pid)
        return generate(body, new_tokens, is_forgetful and len(launches) % 3 == 0, scrambled)

    monkeypatch.setattr(model, "_generate", on_every_third_start)
    fleet.patches = ("forgetful",)
    assert "only --flaky makes any" in fleet.run("bisect --gate parity --relaunch --yes", expect=2)
    assert "add --relaunch" in fleet.run("bisect --gate parity --flaky --yes", expect=1)
    launches.clear()
    answer = fleet.json("bisect --gate parity --flaky --relaunch --yes")
    assert answer["culprits"] == [["forgetful"]]
    assert len(launches) == sum(trial["patches"] == ["forgetful"] for trial in answer["log"])
    assert fleet.settled
