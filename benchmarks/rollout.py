"""A canary rollout on two pairs of real SGLang under client load, beside `systemctl restart` pair by pair."""

import json
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.build import VERSION
from benchmarks.fleets import quietly
from benchmarks.kit import DSV4OPS, Row, run, scratch, within
from orchestrator.lab.hosts import wait_until
from tests.fleetkit import WORKERS, Fleet, real_fleet, unit

RUNS = 3
PAIRS = (("prefill1", "decode1"), ("prefill2", "decode2"))
TOGGLED = "sglang/srt/layers/sampler.py"


def start_up(fleet: Fleet, host: str) -> float:
    """From the start of the new process to its first healthy answer. The old one's exit is not counted."""
    fleet.sh(host, f"systemctl restart {unit(host)}")
    started = time.monotonic()
    assert wait_until(lambda: fleet.worker(host).get("/health", 30).ok, 600, 0.2)
    return time.monotonic() - started


def by_hand(fleet: Fleet) -> tuple[float, int, int]:
    """(the slower start-up of each pair, summed; failed requests; all requests)."""
    with fleet.load(pause=1) as load, ThreadPoolExecutor() as pool:
        seconds = sum(max(pool.map(lambda host: start_up(fleet, host), pair)) for pair in PAIRS)
    fleet.restart_router(expect=set(WORKERS))  # it would take minutes to trust them again
    return seconds, len(load.failures), load.sent


def canary(fleet: Fleet, number: int) -> tuple[float, int, int]:
    """Of a release that was never built or staged. It includes the plan, the build and the staging."""
    with fleet.load(pause=1) as load:
        ran = run([DSV4OPS, "rollout", "--canary", "--yes", "--json", f"--with=new{number}"], fleet.workspace)
    assert json.loads(ran.stdout)["outcome"] == "done"
    return ran.seconds, len(load.failures), load.sent


def rows() -> Iterator[Row]:
    with scratch() as folder, quietly(real_fleet("bench-rollout", folder, VERSION)) as fleet:
        fleet.declare(dsv4_soak_seconds=0)
        for number in range(RUNS):
            fleet.add_patch(f"new{number}", TOGGLED, "import logging\n", f"import logging  # {number}\n", on=False)
        run([DSV4OPS, "rollout", "--yes"], fleet.workspace)
        rounds = [(*canary(fleet, number), *by_hand(fleet)) for number in range(RUNS)]
    ours, failed, sent, own, failed_by_hand, sent_by_hand = zip(*rounds, strict=True)
    yield within("rollout --canary, no soak", statistics.median(ours), "its two start-ups", statistics.median(own), 1.5)
    beside = f"systemctl restart: {sum(failed_by_hand)} of {sum(sent_by_hand)}"
    yield Row("failed client requests", f"{sum(failed)} of {sum(sent)}", beside, "", "0", not sum(failed))
