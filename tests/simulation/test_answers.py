"""The commands that need a fleet answer with the keys that were released."""

from tests.compat.keys import assert_keeps_keys


def check(fleet, name, line, expect=0):
    assert_keeps_keys(name, fleet.json(line, expect))


def test_a_rollout_from_its_plan_to_its_rollback(fleet):
    check(fleet, "status idle", "status")
    check(fleet, "rollout dry-run", "rollout --canary --dry-run")
    check(fleet, "rollout held", "rollout --canary --hold --yes")
    with fleet.simulation.connect() as other, other.store.lease("a test"):
        check(fleet, "status held", "status")
    check(fleet, "promote", "promote --yes")
    check(fleet, "rollout unchanged", "rollout --yes")
    check(fleet, "rollback dry-run", "rollback --dry-run")
    check(fleet, "rollback", "rollback --yes")
    check(fleet, "rollout", "rollout --canary --yes")
    check(fleet, "history", "history")


def test_a_rollout_that_is_rejected_or_refused(fleet):
    fleet.patches = ("forgetful",)
    check(fleet, "rollout rolled-back", "rollout --canary --yes", expect=1)
    fleet.world.full.add("decode1")
    check(fleet, "rollout refused", "rollout --yes", expect=1)


def test_a_bisect_by_a_gate_and_by_hand(fleet):
    fleet.patches = ("one", "forgetful")
    check(fleet, "bisect dry-run", "bisect --gate parity --dry-run")
    check(fleet, "bisect", "bisect --gate parity --yes")
    check(fleet, "bisect start", "bisect start --yes")
    assert fleet.simulation.members() == {"prefill2", "decode2"}
    check(fleet, "bisect good", "bisect good")
    fleet.run("bisect reset")
    assert (fleet.old, fleet.settled, fleet.failures) == (True, True, [])
