"""Which planted faults the gate `parity` finds in a trained model on real SGLang, and which harmless changes it blames.

Two pairs run one release, whose attention does what /run/planted says. Each takes half of the rows.
The gate's evidence goes to stderr.
"""

import queue
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from benchmarks.fleets import quietly
from benchmarks.kit import Row, scratch
from orchestrator.fleet.connect import connected
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.fleet.model import Group
from orchestrator.gates.builtin import parity
from orchestrator.gates.builtin.parity import Decodings, Parity
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.probed import judge_probe
from orchestrator.lab.runtime import DEFAULT_BASE, TRAINED_MODEL
from orchestrator.probes.verification import PROBES
from tests import fleetkit
from tests.stack.kit import diff

PLANTED = Path(__file__).with_name("planted")
LONGEST_PROMPT = 1024
FAULTS = {
    "window": "decode sees the last 512 tokens",
    "some-layers": "half of decode's layers see the last 256",
    "page": "decode loses a page",
    "split": "decode loses one split of eight",
    "stale-page": "decode reads a stale page",
    "positions": "decode's positions are off by one past 768",
    "prefill-window": "prefill alone sees the last 512",
    "cache-hits": "a page is lost on a cache hit",
    "batches": "in a batch, decode sees the last 16",
    "neighbour": "in a batch, decode reads a neighbour's KV",
    "transfer": "the KV transfer sends a wrong page",
    "page-in-both": "both phases lose a page",
    "late-layers-in-both": "both phases' last 6 layers see the last 256",
}
KEPT_ASIDE = {
    "one-head": "one of decode's KV heads sees the last 128",
    "scale": "decode's softmax scale is 0.8 of the right one",
    "one-in-four": "decode sees the last 128 at 1 length in 4",
    "values-shifted": "decode's values are off by one past 512",
    "race": "a neighbour's KV, in 1 step of 5",
    "scale-in-both": "both phases' softmax scale is 0.85",
}
"""No threshold was chosen with these in view."""
HARMLESS = {
    "none": "no change",
    "reversed": "keys are summed in reverse order",
    "splits": "decode sums in eight splits",
    "bfloat16": "attention's inputs are rounded to bfloat16",
    "bfloat16-decode": "decode's attention is in bfloat16",
    "float16-prefill": "prefill's inputs are rounded to float16",
}


@contextmanager
def planted_lab(workspace: Path) -> Iterator[fleetkit.Fleet]:
    with quietly(fleetkit.real_fleet("bench-detection", workspace, DEFAULT_BASE, hub_id=TRAINED_MODEL)) as lab:
        switch = diff("", (PLANTED / "switch.py").read_text(), "python/sglang/srt/planted.py")
        lab.add_patch_text("planted", (PLANTED / "hooks.patch").read_text() + switch)
        lab.declare(dsv4_parity_max_tokens=LONGEST_PROMPT, dsv4_wave_size=2)
        with redirect_stdout(sys.stderr):
            lab.run("rollout", "--allow-downtime", "--yes")
        yield lab


@dataclass
class Bench:
    lab: fleetkit.Fleet
    fleet: Fleet

    def measure(self, changes: Sequence[str], baseline: Decodings | None) -> Iterator[Decodings]:
        free: queue.Queue[Group] = queue.Queue()
        for group in self.fleet.topology.groups(self.fleet.inventory.workers):
            free.put(group)

        def measure(change: str) -> Decodings:
            group = free.get()
            try:
                for worker in group.workers:
                    self.lab.lab.write(worker.host, "/run/planted", change)
                candidate = Candidate(self.fleet, group)
                return Parity().measure(candidate, baseline) if baseline else Parity().measure_baseline(candidate)
            finally:
                free.put(group)

        with ThreadPoolExecutor(free.qsize()) as pool:
            yield from pool.map(measure, changes)

    def row(self, change: str, now: Decodings, baseline: Decodings) -> Row:
        settings = self.fleet.inventory.workers[0].settings
        floor, is_fault = settings.parity_floor, change not in HARMLESS
        old = parity.compare("", now.traces, baseline.traces, baseline.spread, floor).verdict
        alone = [each.name for each in PROBES if judge_probe(each, now.probes, {}, floor).verdict == "fail"]
        result = Parity().judge(now, baseline, settings)
        print(f"{change}:\n{result.evidence}", file=sys.stderr)
        new = result.verdict
        found_by = ", ".join(alone) or ("needs a baseline" if new == "fail" else "")
        target = "pass" if not is_fault else "fail (kept aside)" if change in KEPT_ASIDE else "fail"
        holds = new == "fail" if is_fault else new == "pass" and not alone
        return Row((FAULTS | KEPT_ASIDE | HARMLESS)[change], new, f"fixed ids alone: {old}", found_by, target, holds)


def rows() -> Iterator[Row]:
    changes = [*FAULTS, *KEPT_ASIDE, *HARMLESS]
    with (
        scratch() as folder,
        planted_lab(folder) as lab,
        connected(load_inventory(folder / "inventories/lab")) as fleet,
    ):
        bench = Bench(lab, fleet)
        (baseline,) = bench.measure(["none"], None)
        for change, now in zip(changes, bench.measure(changes, baseline), strict=True):
            yield bench.row(change, now, baseline)
