"""`verify` on the trained model at 2,048 tokens, beside one cold prefill of that length."""

import sys
from collections.abc import Iterator
from statistics import median

from benchmarks.fleets import quietly
from benchmarks.kit import DSV4OPS, Row, run, scratch, span
from orchestrator.fleet.connect import connected
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.lab.runtime import DEFAULT_BASE, TRAINED_MODEL
from orchestrator.lab.serving import Layout, front_url
from orchestrator.probes.channel import GroupChannel
from orchestrator.probes.load import Workload, samples_in_a_row
from orchestrator.probes.verification import PROBES
from tests.fleetkit import Fleet, real_fleet

TOKENS = 2048


def measure(server: Fleet) -> Iterator[Row]:
    with connected(load_inventory(server.workspace / "inventories/lab")) as fleet:
        (group,) = fleet.topology.groups(fleet.inventory.workers)
        cold = samples_in_a_row(GroupChannel(fleet, group), Workload(TOKENS, 1, 1), seed=0, count=3)
    prefill = median(each.figures["ttft"] for each in cold)
    for probe in PROBES:
        options = [f"--url={front_url(server.lab)}", f"--max-tokens={TOKENS}", f"--only={probe.name}"]
        ran = run([DSV4OPS, "verify", *options], server.workspace)
        print(ran.stdout, file=sys.stderr)
        beside = f"one cold prefill: {span(prefill)}"
        yield Row(f"verify --only {probe.name}", span(ran.seconds), beside, f"{ran.seconds / prefill:.1f}x", "", True)


def rows() -> Iterator[Row]:
    with scratch() as folder:
        one_server = real_fleet("bench-verify", folder, DEFAULT_BASE, layout=Layout.of_servers(1), hub_id=TRAINED_MODEL)
        with quietly(one_server) as server:
            yield from measure(server)
