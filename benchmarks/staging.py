"""The bytes that cross a host's cable to stage a release of 26 patches, when it has the base already."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.build import VERSION, write_stack
from benchmarks.fleets import standins
from benchmarks.kit import Row, scratch
from orchestrator.fleet.connect import connected
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.rollout import survey
from orchestrator.rollout.run import staging
from orchestrator.stack import Platform, Release, build_release, fetch_base, open_stack
from tests.fleetkit import Fleet

HOST = "decode1"


def bytes_to_stage(fleet: Fleet, release: Release) -> int:
    """Both ways, with the SSH handshake, Ansible's own modules, and the headers of every packet."""
    counters = [Path("/sys/class/net", fleet.lab.link(HOST), f"statistics/{way}_bytes") for way in ("rx", "tx")]
    inventory = load_inventory(fleet.workspace / "inventories/lab", HOST)
    with connected(inventory) as live, live.store.lease("a benchmark") as lease:
        source = survey.ReleaseSource("", VERSION, lambda *_: release)
        plan = survey.plan_for(live, survey.observe(live), source, RolloutOptions())
        before = sum(int(counter.read_text()) for counter in counters)
        staging.stage(live, lease, plan.restarts)
        after = sum(int(counter.read_text()) for counter in counters)
    fleet.sh(HOST, f"test -f /opt/dsv4ops/releases/{release.id}/manifest.json")
    return after - before


def rows() -> Iterator[Row]:
    wheel = fetch_base(VERSION, Platform.local())
    with scratch() as folder, standins(folder, 2) as fleet:
        stack, whole = open_stack(write_stack(folder / "26", wheel, 26), None), wheel.stat().st_size
        assert bytes_to_stage(fleet, build_release(stack)) > whole * 0.9, "the first one carries the base"
        sent = bytes_to_stage(fleet, build_release(stack, without=["p3"]))
    beside, share = f"the wheel: {whole / 1e6:.1f} MB", sent / whole
    yield Row(
        "staging that release, on the wire", f"{sent / 1e3:.0f} kB", beside, f"{share:.2%}", "under 2%", share < 0.02
    )
