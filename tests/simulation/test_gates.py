"""Each gate in a whole rollout, and in a whole bisect."""

import re

import pytest
from pydantic import BaseModel

from orchestrator.gates.gate import Comparison, Inspection
from orchestrator.probes.channel import generate, token_ids
from tests.simulation.shapes import Shape
from tests.simulation.simulation import SIMULATED_GATES
from tests.simulation.stacks import CAUGHT_BY


def test_a_harmless_release_passes_every_gate(simulate):
    simulation = simulate()
    run = simulation.rollout("checked", canary=True).result
    assert run.outcome == "done"
    # There is no saved request to replay.
    expected = {(gate.name, "pass") for gate in SIMULATED_GATES if gate.name != "replay"}
    assert {(gate.name, gate.verdict) for gate in run.gates} == expected
    assert simulation.world.clients.sent > 100
    assert simulation.world.clients.failures == []


@pytest.mark.parametrize(("patch", "gate"), CAUGHT_BY.items())
def test_each_gate_rejects_its_fault(fleet, patch, gate):
    fleet.patches = (patch,)
    results = fleet.json("rollout --canary --yes", expect=1)["gates"]
    first = next(result for result in results if result["verdict"] != "pass")
    assert (first["name"], first["verdict"]) == (gate, "fail")
    assert (fleet.old, fleet.settled) == (True, True)


def test_an_override_lets_a_fault_through_on_the_record(fleet):
    fleet.patches = ("slow",)
    fleet.run("rollout --canary --yes --accept latency --reason 'it is meant'")
    assert "accepted: it is meant" in fleet.run("history --gates")


@pytest.mark.parametrize(
    ("patch", "gate"),
    [(patch, gate) for patch, gate in CAUGHT_BY.items() if gate not in ("mixed-pairs", "soak")],
)
def test_a_bisect_by_each_gate_finds_its_fault(fleet, patch, gate):
    fleet.patches = ("one", patch, "two")
    assert fleet.json(f"bisect --gate {gate} --yes")["culprits"] == [[patch]]
    assert (fleet.old, fleet.settled, fleet.failures) == (True, True, [])
    assert set(fleet.world.clients.reached) == {None}


def test_two_groups_bisect_at_once(operate):
    fleet = operate(Shape((3, 3)))
    fleet.patches = ("one", "two", "forgetful", "three")
    said = fleet.run("bisect --gate parity --parallel 2 --yes")
    assert "trying the good end and the bad end" in said
    assert "culprit: forgetful" in said


class SecondToken(BaseModel):
    token: int


class SameSecondToken(Comparison[SecondToken]):
    name = "second-token"
    measurement = SecondToken

    def measure(self, candidate, baseline):
        (answer,) = candidate.channel.require([generate(token_ids(100, 1), 2)])
        return SecondToken(token=answer.body["output_ids"][1])

    def judge(self, now, baseline, settings):
        return self.says("pass" if now == baseline else "fail", f"it is {now.token}, and was {baseline.token}")


class FewPatches(Inspection[int]):
    name = "few-patches"
    observes = ("env",)

    def measure(self, candidate):
        return sum(patch.name == "forgetful" for patch in candidate.observation.workers[0].facts.patches)

    def judge(self, measured, settings):
        return self.says("fail" if measured else "pass", f"{measured} are unwanted")


@pytest.mark.parametrize("gate", [SameSecondToken(), FewPatches()], ids=lambda gate: gate.name)
def test_a_new_gate_needs_only_its_class_and_its_place_in_the_registry(operate, gate):
    fleet = operate(gates=(gate, *SIMULATED_GATES))
    fleet.patches = ("one", "forgetful", "two")
    assert fleet.json("rollout --canary --yes", expect=1)["gates"][-1]["name"] == gate.name
    assert fleet.json(f"bisect --gate {gate.name} --yes")["culprits"] == [["forgetful"]]
    fleet.run(f"rollout --canary --yes --accept {gate.name} --accept parity --reason meant")


def test_a_baseline_from_before_a_gate_existed_makes_it_inconclusive(simulate):
    simulation = simulate()
    simulation.rollout("one", canary=True)
    simulation.suite = type(simulation.suite)(gates=(SameSecondToken(),))
    last = simulation.rollout("two", canary=True, baseline="unmanaged").result.gates[-1]
    assert (last.verdict, last.evidence) == (
        "inconclusive",
        "the baseline was not measured: it is older than this gate",
    )


def test_a_release_that_does_not_import_ends_a_canary_before_any_restart(fleet):
    fleet.patches = ("bad-import",)
    assert "ModuleNotFoundError" in fleet.run("rollout --canary --yes", expect=1)
    calls = fleet.simulation.injector.calls
    assert calls.index("exchange decode1") < calls.index("import decode2")
    assert not [call for call in calls if call.startswith("stop ")]
    assert (fleet.old, fleet.settled, fleet.failures) == (True, True, [])


def test_the_rollout_that_a_bisect_by_recall_advises_finds_a_baseline_for_parity(fleet):
    fleet.patches = ("one", "drops-history")
    fleet.run("rollout --yes")
    advice = fleet.run("bisect --gate recall --yes")
    (command,) = re.findall(r"dsv4ops (rollout .* --without drops-history)", advice)
    fleet.patches = ("one",)
    assert "parity compares with the good end of the bisect that named drops-history" in fleet.run(f"{command} --yes")
