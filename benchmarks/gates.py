"""How often the gates reject a release that did not change. Needs root; starts a real lab unless given a workspace.

Usage: python benchmarks/gates.py [--runs 20] [--workspace FOLDER]
Each run measures a new baseline on the drained canary pair, then puts the same pair through the gates, while clients
load the other pair.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from orchestrator.encoding import load_cases
from orchestrator.fleet.connect import connected
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.fleet.model import Group, Worker
from orchestrator.fleet.store.record import GateResult, RolloutOptions, Run, WorkerStep
from orchestrator.fleet.transport import parallel
from orchestrator.gates.examine import examine, measure_baseline
from orchestrator.gates.gate import Comparison, Phase
from orchestrator.gates.registry import Suite
from orchestrator.lab.load import Load
from orchestrator.observe.gather import gather
from orchestrator.rollout.run.canary import Canary
from orchestrator.rollout.run.transaction import Transaction


class Silent:
    def step(self, text: str) -> None: ...

    def workers(self, workers: Iterable[Worker], status: str, detail: str = "") -> None: ...

    def gate(self, result: GateResult) -> None: ...

    def at_drain_deadline(self, situation: str, default: str) -> str:
        return default


@contextlib.contextmanager
def managed_lab() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:

        def dsv4ops(line: str) -> None:
            subprocess.run([sys.executable, "-m", "orchestrator", *line.split()], cwd=folder, check=True)

        dsv4ops("init .")
        dsv4ops("lab up")
        try:
            dsv4ops("rollout --yes")
            yield Path(folder)
        finally:
            dsv4ops("lab down")


def as_it_runs(fleet: Fleet) -> Run:
    """A run that is never recorded, whose target is what the workers have."""
    steps, release = [], ""
    for observed in gather(fleet, fleet.inventory.workers, []).require_all().workers:
        worker = observed.worker
        if not (observed.release and observed.deployment):
            sys.exit(f"{worker.name} runs no release: roll one out first")
        release = observed.release
        steps.append(
            WorkerStep(host=worker.host, role=worker.role, deployment=observed.deployment, python="", restart=True)
        )
    return Run(id="benchmark", owner="", stack="", release=release, patches=[], options=RolloutOptions(), steps=steps)


def against_itself(transaction: Transaction, group: Group) -> list[GateResult]:
    suite = Suite(load_cases())
    canary = Canary(transaction, group, suite)
    comparisons = [gate for gate in suite.gates if isinstance(gate, Comparison)]
    canary.before = measure_baseline(comparisons, canary.candidate(comparisons))
    gates = [gate for gate in suite.gates if gate.phase in (Phase.ALONE, Phase.BESIDE_OLD)]
    candidate = canary.candidate(gates)
    return [examine(gate, candidate, canary.before) for gate in gates]


def count_rejections(runs: int) -> int:
    inventory, rejected = load_inventory(Path("inventories/lab")), 0
    with connected(inventory) as fleet, fleet.store.lease("a benchmark") as lease:
        group = fleet.topology.groups(inventory.workers)[0]
        transaction = Transaction(fleet, lease, as_it_runs(fleet), Silent())
        try:
            parallel.require(transaction.drain(group.workers))
            with Load(inventory.routers[0].url):
                for number in range(1, runs + 1):
                    results = against_itself(transaction, group)
                    blocking = [result for result in results if result.blocks]
                    rejected += bool(blocking)
                    shown = blocking or [result for result in results if result.name == "latency"]
                    word = "REJECTED" if blocking else "passed"
                    print(f"{number:2} {word}", *(result.evidence for result in shown), flush=True)
        finally:
            transaction.admit(group.workers)
    return rejected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--workspace", type=Path)
    options = parser.parse_args()
    with contextlib.nullcontext(options.workspace) if options.workspace else managed_lab() as workspace:
        os.chdir(workspace)
        print(f"false rejections: {count_rejections(options.runs)} of {options.runs}")


if __name__ == "__main__":
    main()
