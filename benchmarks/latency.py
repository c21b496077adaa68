"""How often the latency gate is right at its default ratio, while other work on the machine comes and goes.

Usage: python -m benchmarks.latency [--workspace FOLDER] [--unchanged 40] [--slowed 20] [--alone]
With no workspace it starts stand-ins, whose step is half work and half sleep. A run measures a new baseline on the
drained first pair, and then puts that pair through the gate. Only stand-ins can be slowed.
"""

import argparse
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.fleets import standins
from benchmarks.kit import DSV4OPS, Row, run, scratch
from orchestrator.fleet.connect import connected
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.gates.builtin.latency import Latency
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.examine import examine, measure_baseline
from orchestrator.lab.load import Load
from tests.fleetkit import KERNEL

SLOWDOWN = 1.5
_STEP = """    scale = float(open("/tmp/scale").read())
    time.sleep(0.002 * scale)
    hashlib.sha256(bytes(int(2_000_000 * scale)))
"""


@contextmanager
def coming_and_going() -> Iterator[None]:
    """A busy loop on every core, on and off for 2 to 20 s each."""
    over, generator = threading.Event(), random.Random(0)

    def work() -> None:
        while not over.wait(generator.uniform(2, 20)):
            hogs = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(os.cpu_count() or 1)]
            over.wait(generator.uniform(2, 20))
            for hog in hogs:
                hog.kill()
                hog.wait()

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def verdicts(
    workspace: Path, unchanged: int, alone: bool, slowed: int = 0, scale: Callable[[float], None] = lambda _: None
) -> Counter[tuple[float, str]]:
    """By slowdown and verdict. The first baselines serve a slowed run too."""
    run([DSV4OPS, "drain", "prefill1", "decode1", "--yes"], workspace)
    inventory, found = load_inventory(workspace / "inventories/lab"), Counter[tuple[float, str]]()
    with connected(inventory) as fleet, coming_and_going(), Load(inventory.routers[0].url, pause=1):
        group, control = fleet.topology.groups(inventory.workers)[:2]
        candidate = partial(Candidate, fleet, group, control=None if alone else control)
        for number in range(max(unchanged, slowed)):
            scale(1)
            baseline = measure_baseline([Latency()], candidate())
            for factor in [1] * (number < unchanged) + [SLOWDOWN] * (number < slowed):
                scale(factor)
                result = examine(Latency(), candidate(), baseline)
                found[factor, result.verdict] += 1
                print(f"{number + 1:2} {factor}x {result.verdict}: {result.evidence}", file=sys.stderr, flush=True)
    return found


def as_rows(found: Counter[tuple[float, str]]) -> Iterator[Row]:
    def row(factor: float, verdict: str, target: str, holds: Callable[[float], bool]) -> Iterator[Row]:
        runs = sum(number for (each, _), number in found.items() if each == factor)
        work = f"latency gate, {'unchanged' if factor == 1 else f'{factor}x slower'}: {verdict}"
        if runs:
            yield Row(work, f"{found[factor, verdict]} of {runs}", "", "", target, holds(found[factor, verdict] / runs))

    yield from row(1, "fail", "at most 1 in 40", lambda share: share <= 1 / 40)
    yield from row(1, "pass", "at least 32 in 40", lambda share: share >= 32 / 40)
    yield from row(SLOWDOWN, "fail", "at least 19 in 20", lambda share: share >= 19 / 20)


def rows(unchanged: int = 40, slowed: int = 20, alone: bool = False) -> Iterator[Row]:
    with scratch() as folder, standins(folder, 4) as fleet:

        def scale(factor: float, hosts: tuple[str, ...] = ("prefill1", "decode1")) -> None:
            for host in hosts:
                fleet.sh(host, f"echo {factor} > /tmp/scale")

        scale(1, ("prefill1", "prefill2", "decode1", "decode2"))
        fleet.add_patch("works", KERNEL, "    time.sleep(STEP_SECONDS)\n", _STEP)
        run([DSV4OPS, "rollout", "--yes"], fleet.workspace)
        found = verdicts(fleet.workspace, unchanged, alone, slowed, scale)
    yield from as_rows(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, help="of a lab of two pairs that is up; its first pair stays drained")
    parser.add_argument("--unchanged", type=int, default=40)
    parser.add_argument("--slowed", type=int, default=20)
    parser.add_argument("--alone", action="store_true", help="with no control, as on a fleet of one pair")
    options = parser.parse_args()
    if options.workspace:
        found = as_rows(verdicts(options.workspace, options.unchanged, options.alone))
    else:
        found = rows(options.unchanged, options.slowed, options.alone)
    for row in found:
        print(row, flush=True)


if __name__ == "__main__":
    main()
