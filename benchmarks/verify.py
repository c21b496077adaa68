"""`verify` on the trained model at 2,048 tokens, probe by probe, beside one cold prefill of that length."""

from collections.abc import Iterator
from statistics import median

from benchmarks.fleets import quietly
from benchmarks.kit import DSV4OPS, Row, run, scratch, span
from orchestrator.fleet.connect import connected
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.lab.runtime import DEFAULT_BASE, TRAINED_MODEL
from orchestrator.lab.serving import Layout
from orchestrator.probes.channel import GroupChannel
from orchestrator.probes.load import Workload, samples_in_a_row
from orchestrator.probes.verification import PROBES
from tests.fleetkit import real_fleet

TOKENS = 2048


def rows() -> Iterator[Row]:
    one_server = Layout.of_servers(1)
    with (
        scratch() as folder,
        quietly(real_fleet("bench-verify", folder, DEFAULT_BASE, layout=one_server, hub_id=TRAINED_MODEL)),
    ):
        with connected(load_inventory(folder / "inventories/lab")) as fleet:
            (group,) = fleet.topology.groups(fleet.inventory.workers)
            cold = samples_in_a_row(GroupChannel(fleet, group), Workload(TOKENS, 1, 1), seed=0, count=3)
        prefill = median(each.figures["ttft"] for each in cold)
        for probe in PROBES:
            seconds = run([DSV4OPS, "verify", f"--max-tokens={TOKENS}", f"--only={probe.name}"], folder).seconds
            beside = f"one cold prefill: {span(prefill)}"
            yield Row(f"verify --only {probe.name}", span(seconds), beside, f"{seconds / prefill:.1f}x", "", True)
