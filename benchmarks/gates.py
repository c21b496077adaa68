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
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.fleet.model import Pair, Worker, of_role
from orchestrator.fleet.store import store
from orchestrator.fleet.store.record import GateResult, RolloutOptions, Run, WorkerStep
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.gates import measurements
from orchestrator.gates.builtin import mixed_pairs
from orchestrator.gates.suite import Suite
from orchestrator.lab.load import Load
from orchestrator.probes.probe import Probe
from orchestrator.remote import collect
from orchestrator.rollout.run.transaction import Fleet


class Silent:
    def step(self, text: str) -> None: ...

    def workers(self, workers: Iterable[Worker], status: str) -> None: ...

    def gate(self, result: GateResult) -> None: ...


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


def as_it_runs(workers: Iterable[Worker], sessions: Sessions) -> Run:
    """A run that is never recorded, whose target is what the workers have."""
    steps, release = [], ""
    for worker in workers:
        query = collect.Query(worker.unit, worker.settings.root, "", [])
        process = sessions[worker.machine].call(collect.collect, query).process
        if not (process and process.release and process.deployment):
            sys.exit(f"{worker.name} runs no release: roll one out first")
        release = process.release
        steps.append(
            WorkerStep(host=worker.host, role=worker.role, deployment=process.deployment, python="", restart=True)
        )
    return Run(id="benchmark", owner="", stack="", release=release, patches=[], options=RolloutOptions(), steps=steps)


def count_rejections(runs: int) -> int:
    inventory, cases, rejected = load_inventory(Path("inventories/lab")), load_cases(), 0
    pair = Pair(of_role(inventory.workers, "prefill")[0], of_role(inventory.workers, "decode")[0])
    with Sessions() as sessions, store.locked(inventory.routers, sessions, "a benchmark") as ledger:
        fleet, probe = (
            Fleet(inventory, sessions, ledger, as_it_runs(inventory.workers, sessions), Silent()),
            Probe(sessions, pair),
        )
        try:
            parallel.require(fleet.drain(pair.workers))
            with Load(inventory.routers[0].access.url):
                for number in range(1, runs + 1):
                    before = measurements.measure(probe, cases)
                    suite = Suite(fleet, probe, cases, before, before)
                    gates = [*suite.gates(), mixed_pairs.judge(fleet, suite)]
                    blocking = [gate for gate in gates if gate.blocks]
                    rejected += bool(blocking)
                    shown = blocking or [gate for gate in gates if gate.name == "latency"]
                    print(
                        f"{number:2} {'REJECTED' if blocking else 'passed'}",
                        *(gate.evidence for gate in shown),
                        flush=True,
                    )
        finally:
            fleet.route(into=pair.workers)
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
