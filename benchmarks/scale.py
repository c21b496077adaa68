"""The whole audit on 6 hosts and on 60, with stand-in workers."""

from collections.abc import Iterator

from benchmarks.fleets import audit, standins
from benchmarks.kit import Row, medians, memory, scratch, within
from tests.fleetkit import Fleet


def rows() -> Iterator[Row]:
    peaks = []

    def timed(fleet: Fleet) -> float:
        ran = audit(fleet)
        peaks.append(ran.peak_mb)
        return ran.seconds

    with scratch() as folder, standins(folder, 6) as small, standins(folder, 60) as large:
        few, many = medians(lambda _: timed(small), lambda _: timed(large), runs=3)
    yield within("full audit, 60 hosts", many, "6 hosts", few, 11)
    yield memory("its peak memory on the controller", max(peaks), 300)
