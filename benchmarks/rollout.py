"""A canary rollout on two pairs of real SGLang under client load, beside `systemctl restart` pair by pair."""

import json
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from benchmarks.build import VERSION
from benchmarks.fleets import quietly
from benchmarks.kit import DSV4OPS, Row, run, scratch, within
from orchestrator.lab.load import Load
from tests.fleetkit import Fleet, real_fleet, unit

PAIRS = (("prefill1", "decode1"), ("prefill2", "decode2"))
TOGGLED = "sglang/srt/layers/sampler.py"


def start_ups(fleet: Fleet, host: str) -> list[float]:
    """Oldest first, by the journal: from each start of the unit to the server's word that it is ready."""
    lines = fleet.sh(host, f"journalctl -o json -u {unit(host)} -g '^Started |ready to roll'").splitlines()
    entries = sorted(map(json.loads, lines), key=lambda entry: int(entry["__MONOTONIC_TIMESTAMP"]))
    return [
        (int(ready["__MONOTONIC_TIMESTAMP"]) - int(start["__MONOTONIC_TIMESTAMP"])) / 1e6
        for start, ready in pairwise(entries)
        if start["_PID"] == "1" and ready["_PID"] != "1"
    ]


def start_up(fleet: Fleet, pair: tuple[str, str], index: int = -1) -> float:
    """The slower worker counts."""
    return max(start_ups(fleet, host)[index] for host in pair)


def canary(fleet: Fleet) -> tuple[float, float, Load]:
    """(its time, that of its start-ups, the clients). The release was never built or staged before."""
    fleet.add_patch("new", TOGGLED, "import logging\n", "import logging  # new\n", on=False)
    with fleet.load(pause=1) as load:
        ran = run([DSV4OPS, "rollout", "--canary", "--yes", "--json", "--with=new"], fleet.workspace)
    assert json.loads(ran.stdout)["outcome"] == "done"
    own = sum(start_up(fleet, pair) for pair in PAIRS)
    print(f"{ran.stderr}{ran.seconds:.0f} s, of which start-ups took {own:.0f} s", file=sys.stderr)
    return ran.seconds, own, load


def bisect_trial(fleet: Fleet, good: str) -> tuple[float, float]:
    """(the trial of a release that was never built, its start-up). The test itself takes no time."""
    fleet.add_patch("suspect", TOGGLED, "import logging\n", "import logging  # suspect\n")
    test = f'test "$DSV4OPS_RELEASE" = {good}'
    ran = run([DSV4OPS, "bisect", "--yes", "--json", f"--good={good}", f"--run={test}"], fleet.workspace)
    trials = json.loads(ran.stdout)["log"]
    print(*(f"{trial['verdict']}: {trial['seconds']:.0f} s" for trial in trials), file=sys.stderr)
    assert trials[-1]["verdict"] == "bad"
    return trials[-1]["seconds"], start_up(fleet, PAIRS[0], index=-2)  # the last start put the pair back


def by_hand(fleet: Fleet) -> Load:
    """Each pair is healthy again before the next goes."""
    with fleet.load(pause=1) as load, ThreadPoolExecutor() as pool:
        for pair in PAIRS:
            list(pool.map(fleet.restart, pair))
    return load


def measure(fleet: Fleet, running: str) -> Iterator[Row]:
    ours, own, clients = canary(fleet)
    yield within("rollout --canary, no soak", ours, "its two start-ups", own, 1.5)
    trial, one_start = bisect_trial(fleet, running)
    yield within("a bisect's trial", trial, "its start-up", one_start, 1.3)
    theirs = by_hand(fleet)
    beside = f"systemctl restart: {len(theirs.failures)} of {theirs.sent}"
    yield Row(
        "failed client requests", f"{len(clients.failures)} of {clients.sent}", beside, "", "0", not clients.failures
    )


def rows() -> Iterator[Row]:
    with scratch() as folder, quietly(real_fleet("bench-rollout", folder, VERSION)) as fleet:
        fleet.declare(dsv4_soak_seconds=0)
        first = run([DSV4OPS, "rollout", "--yes", "--json"], fleet.workspace)
        yield from measure(fleet, json.loads(first.stdout)["release"])
