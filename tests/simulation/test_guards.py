"""With any one guard removed, the simulation fails: so it is the guards that hold the invariants."""

import pytest

from orchestrator.bisect.trials import on_fleet
from orchestrator.fleet.model import of_role
from orchestrator.fleet.store.store import Store
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.rollout.plan import plan
from orchestrator.rollout.run import rollback, transaction, waves
from orchestrator.rollout.run.rollback_capacity import RollbackCapacity
from orchestrator.rollout.run.transaction import Transaction
from tests.simulation.faults import Fault
from tests.simulation.schedule import Schedule
from tests.simulation.shapes import Shape
from tests.simulation.story import play

THREE_PAIRS = Shape((3, 3))
CANARY = {"canary": True}


def nothing(*_, **__):
    return None


def rollout(*fault, **schedule):
    return Schedule(faults=(Fault(*fault),) if fault else (), **schedule)


def undoing(*fault, **schedule):
    return rollout(*fault, command="rollback", is_managed=True, **schedule)


def take_out_unchecked(self, workers):
    self.mark(workers, "out")
    self.drain(workers)


def stop_unchecked(self, workers):
    self.mark(workers, "switching")


def untroubled_test(self, candidate, chosen):
    return self.judge.test(candidate, chosen)


GUARDS = {
    "capacity before a withdrawal": (
        (Transaction, "take_out", take_out_unchecked),
        rollout("hang", "counters decode1 #3", "decode2", options=CANARY),
    ),
    "capacity before a stop": (
        (Transaction, "clear_to_stop", stop_unchecked),
        rollout("crash-loop", "cases decode1", "decode2", options=CANARY),
    ),
    "out of every router before a stop": (
        (Routing, "lists_any", nothing),
        rollout("router-readmits", "await-idle decode1", "router2", shape=Shape(routers=2), options=CANARY),
    ),
    "out of every router after a stop": (
        (Transaction, "_have_started", lambda self, workers: self.started.update(workers)),
        Schedule(
            seed=924,
            faults=(
                Fault("router-readmits", "stop prefill1", "router1"),
                Fault("router-readmits", "stop decode1", "router1"),
            ),
            command="bisect",
            patches=("one", "two", "forgetful", "three"),
            options={"gate": "parity"},
        ),
    ),
    "idle before a stop": ((Transaction, "await_idle", lambda *_: {}), rollout()),
    "capacity in a rollback": (
        (RollbackCapacity, "needed", lambda *_: {}),
        undoing("crash-loop", "put-back decode1", "decode1"),
    ),
    "the way back": (
        (rollback._Rollback, "_check_way_back", nothing),
        undoing("delete-release-and-overlay", "has-snapshot decode1", "decode1"),
    ),
    "a rollout's success is seen": (
        (waves, "_verify", nothing),
        rollout("hang", "start prefill3", "prefill1", shape=THREE_PAIRS),
    ),
    "a rollback's success is seen": (
        (rollback._Rollback, "_verify", nothing),
        undoing("crash-loop", "start-again decode3", "decode1", shape=THREE_PAIRS),
    ),
    "generations kept apart": (
        (plan, "incompatibility", nothing),
        rollout(page_size=64, options={"allow_downtime": True}),
    ),
    "an intruder of the other generation is withdrawn": (
        (Routing, "took_back", nothing),
        rollout(
            "router-readmits",
            "admit router1 #4",
            "router1",
            shape=THREE_PAIRS,
            page_size=64,
            options={**CANARY, "allow_downtime": True},
        ),
    ),
    "the lease before staging": ((Store, "confirm", nothing), rollout("unlock", "revoke decode1")),
    "the lease before a start": ((Store, "confirm", nothing), rollout("unlock", "check decode1", options=CANARY)),
    "the lease before a restore": ((Store, "confirm", nothing), undoing("unlock", "grant decode1")),
    "a playbook ends with its lease": ((Store, "_revoke_permits", nothing), rollout("take-over", "stop decode2")),
    "a newcomer that stands in stays": (
        (transaction, "of_role", lambda workers, role: of_role(workers, role)[:1]),
        undoing(
            "cut",
            "damage unified1",
            "unified2",
            shape=Shape((3,), wave_size=2, min_serving=2),
            beforehand=(Fault("stop", 0, "unified3"),),
        ),
    ),
    "a disturbed trial is repeated": (
        (on_fleet._Round, "_undisturbed_test", untroubled_test),
        rollout(
            "crash",
            "exchange decode1 #6",
            "prefill1",
            command="bisect",
            patches=("one", "two", "three", "forgetful"),
            options={"gate": "parity"},
        ),
    ),
}


@pytest.mark.parametrize("name", GUARDS)
def test_the_simulation_fails_without_a_guard(stacks, monkeypatch, name):
    removal, schedule = GUARDS[name]
    guarded = play(stacks, schedule)
    assert not guarded.problems, guarded.report()
    monkeypatch.setattr(*removal)
    unguarded = play(stacks, schedule)
    assert unguarded.problems, unguarded.report()
