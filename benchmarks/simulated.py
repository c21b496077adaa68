"""What a rollout asks of its hosts as the fleet grows, counted in the simulator."""

from collections.abc import Iterator
from unittest import mock

from benchmarks.kit import Row
from tests.simulation import seams
from tests.simulation.shapes import Shape
from tests.simulation.simulation import Simulation
from tests.simulation.stacks import Stacks, opened
from tests.simulation.store import SimulatedStore


def costs(stacks: Stacks, workers: int) -> tuple[int, int]:
    """Calls to hosts, and bytes written to the records, by a canary rollout with no soak and waves of one pair."""
    simulation = Simulation(stacks, Shape((workers // 2, workers // 2), soak_seconds=0))
    spy = mock.patch.object(SimulatedStore, "write_to", autospec=True, side_effect=SimulatedStore.write_to)
    with mock.patch.object(seams, "MOST_CALLS", 10**7), spy as writes:
        assert simulation.rollout("harmless", canary=True).outcome == "done", simulation.transcript(30)
    return len(simulation.injector.calls), sum(len(call.args[-1]) for call in writes.call_args_list)


def rows() -> Iterator[Row]:
    with opened() as stacks:
        small, large = (costs(stacks, workers) for workers in (100, 1000))
    for what, few, many in zip(("host calls", "bytes recorded"), small, large, strict=True):
        work, beside = f"{what}, 1,000 simulated workers", f"100 workers: {few:,}"
        yield Row(work, f"{many:,}", beside, f"{many / few:.1f}x", "at most 12x", many <= 12 * few)
