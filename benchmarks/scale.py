"""The whole audit on 6 hosts and on 60, and the env and logging audit on 200, with stand-in workers."""

import subprocess
import threading
from collections.abc import Iterator

from benchmarks.audit import with_ssh
from benchmarks.fleets import audit, standins
from benchmarks.kit import DSV4OPS, Row, medians, memory, run, scratch, within
from tests.fleetkit import Fleet

MANY = 200


def whole() -> Iterator[Row]:
    peaks = []

    def timed(fleet: Fleet) -> float:
        ran = audit(fleet)
        peaks.append(ran.peak_mb)
        return ran.seconds

    with scratch() as folder, standins(folder, 6) as small, standins(folder, 60) as large:
        for fleet in (small, large):
            run([DSV4OPS, "record"], fleet.workspace)
        few, many = medians(lambda _: timed(small), lambda _: timed(large), runs=3)
    yield within("full audit, 60 hosts", many, "6 hosts", few, 11)
    yield memory("its peak memory on the controller", max(peaks), 300)


def most_connections(fleet: Fleet) -> int:
    """In an audit that is not timed, since counting them takes time."""
    counts, over = [], threading.Event()

    def count() -> None:
        while not over.wait(0.2):
            counts.append(subprocess.check_output(["ss", "-Htn", "state", "established", "dport", "22"]).count(b"\n"))

    counting = threading.Thread(target=count)
    counting.start()
    try:
        audit(fleet, "--only=env,logging")
    finally:
        over.set()
        counting.join()
    return max(counts)


def wide() -> Iterator[Row]:
    peaks = []

    def timed(fleet: Fleet) -> float:
        ran = audit(fleet, "--only=env,logging")
        peaks.append(ran.peak_mb)
        return ran.seconds

    with scratch() as folder, standins(folder, MANY) as fleet:
        run([DSV4OPS, "record"], fleet.workspace)
        connections = most_connections(fleet)
        ours, ssh = medians(lambda _: timed(fleet), lambda _: with_ssh(fleet, folder), runs=3, warm_up=False)
    yield within(f"audit --only env,logging, {MANY} hosts", ours, "parallel ssh with our collector", ssh, 1.25)
    yield memory("its peak memory on the controller", max(peaks), 300)
    yield Row("its connections, at most", str(connections), "", "", "at most 64", 0 < connections <= 64)


def rows() -> Iterator[Row]:
    yield from whole()
    yield from wide()
