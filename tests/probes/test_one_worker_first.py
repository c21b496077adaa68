"""The order in which a fleet gets our requests, and what a death does to it."""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import pytest

from orchestrator.audit.run import judge
from orchestrator.errors import CannotTell, Unreachable
from orchestrator.fleet.clock import Clock
from orchestrator.observe.gather import gather
from orchestrator.remote.facts import Encoding
from orchestrator.remote.logs.sinks import Sinks
from orchestrator.remote.process.vitals import DIED
from tests.unit import kit

WORKERS = [kit.worker(f"{role}{number}") for role in ("prefill", "decode") for number in range(1, 17)]


@dataclass
class ScriptedFleet(Clock):
    dying: tuple = ()
    down: tuple = ()
    freezing: tuple = ()
    odd: tuple = ()
    waves: list = field(default_factory=list)
    """The hosts that got requests, for each time that the command waited."""

    def attempt(self, items, work):
        self.waves.append(set())
        results = super().attempt(items, work)
        if not items:
            self.waves.pop()
        return results

    def facts(self, worker, query, deadline):
        if worker.host in self.down:
            raise Unreachable("no answer")
        facts = kit.observed(worker.host).facts
        facts.effective["chunked_prefill_size"] = 512 if worker.host in self.odd else 8192
        harm = DIED if worker.host in self.dying else None
        if {"sinks", "encoding"} & set(query.parts):
            self.waves[-1].add(worker.host)
            if worker.host in self.freezing:
                raise Unreachable("no answer")
        if "encoding" in query.parts:
            facts.encoding, facts.model = Encoding({}, {"harm": harm}), None
        sinks = Sinks(harm=harm) if harm else facts.sinks
        return replace(facts, sinks=sinks if "sinks" in query.parts else None)

    def read(self, *subjects):
        return gather(SimpleNamespace(hosts=self, clock=self), WORKERS, subjects)


def test_a_healthy_fleet_takes_two_waves_and_loses_no_facts():
    fleet = ScriptedFleet()
    observation = fleet.read("logging", "env")
    assert [len(wave) for wave in fleet.waves] == [2, 30]
    assert [each.worker for each in observation.workers] == WORKERS
    assert all(each.facts.sinks and each.facts.launch and not each.facts.unread for each in observation.workers)


def test_what_sends_no_request_is_read_all_at_once():
    fleet = ScriptedFleet()
    fleet.read("env")
    assert fleet.waves == [set()]


@pytest.mark.parametrize("check", ["logging", "encoding"])
def test_after_a_death_no_other_worker_is_sent_anything(check):
    fleet = ScriptedFleet(dying=tuple(worker.host for worker in WORKERS if worker.role == "prefill"))
    observation = fleet.read(check)
    assert set().union(*fleet.waves) == {"prefill1", "decode1"}
    reasons = {gap.host: gap.reason for gap in judge(kit.inventory(*WORKERS), observation, [check], None).unchecked}
    assert reasons["prefill1"].startswith(DIED)
    assert reasons["prefill2"] == f"it was sent no request: on prefill1, {DIED}"
    with pytest.raises(CannotTell, match=f"prefill1: {DIED}"):
        observation.require_all()


def test_a_request_that_freezes_hosts_does_not_reach_the_fleet():
    fleet = ScriptedFleet(freezing=tuple(worker.host for worker in WORKERS if worker.role == "prefill"))
    fleet.read("logging")
    assert set().union(*fleet.waves) == {"prefill1", "decode1", "prefill2"}


def test_a_first_worker_that_is_down_proves_nothing():
    fleet = ScriptedFleet(down=("prefill1",), dying=("prefill2",))
    fleet.read("logging")
    assert set().union(*fleet.waves) == {"decode1", "prefill2"}


def test_workers_with_other_settings_have_a_first_of_their_own():
    odd = ("prefill7", "prefill8", "prefill9")
    fleet = ScriptedFleet(odd=odd, dying=odd)
    fleet.read("logging")
    assert set().union(*fleet.waves) == {"prefill1", "decode1", "prefill7"}
