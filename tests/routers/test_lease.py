"""On a router's host the lease has one holder, and only that one changes the router."""

import pytest

from orchestrator.remote import store
from orchestrator.remote.routers import sglang_router
from orchestrator.remote.routers.facts import ChangeReceipt, Member, MembershipChange
from tests.routers.kit import UNIT

CANARY = Member("http://decode1.example:30000", "decode")


@pytest.fixture
def folder(host, monkeypatch):
    """The fleet's, with its lease held by a colleague."""
    monkeypatch.setattr(store, "_SHARED", host.folder / "run")
    folder = host.fence().folder
    assert store.acquire(folder, store.LeaseHolder("a colleague", "a rollback", "theirs")) is None
    return folder


def test_a_controller_that_has_lost_the_lease_admits_nobody(host, folder, monkeypatch):
    asked = []
    monkeypatch.setattr(sglang_router._LiveChange, "push", lambda live: asked.append(live.wanted) or {})
    host.unit()
    access = sglang_router.RouterAccess(UNIT, "")
    sglang_router.hold_at_start(access, [CANARY.url])
    receipt = sglang_router.change(access, store.Fence(folder, "ours"), MembershipChange(admit=[CANARY]), None)
    assert (receipt, asked) == (ChangeReceipt(has_lease=False), [])
    assert sglang_router.held_drop_in(UNIT).exists()


def test_the_lease_is_seen_from_another_root(host, folder):
    elsewhere = str(host.folder / "other-root/fleets" / UNIT)
    assert store.acquire(elsewhere, store.LeaseHolder("ops", "a rollout", "ours")) == store.holder(folder)
