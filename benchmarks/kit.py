"""Timing commands side by side, and printing a row."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

DSV4OPS = str(Path(sys.executable).with_name("dsv4ops"))


@dataclass(frozen=True)
class Row:
    work: str
    figure: str
    beside: str
    ratio: str
    target: str
    holds: bool

    def __str__(self) -> str:
        verdict = "ok" if self.holds else "MISS"
        return f"{verdict:<4} {self.work:<44} {self.figure:>9}  {self.beside:<42} {self.ratio:<13} {self.target}"


def faster(work: str, ours: float, peer: str, theirs: float, at_least: float) -> Row:
    target = f"at least {at_least:g}x" if at_least > 1 else "faster"
    ratio = f"{theirs / ours:.1f}x faster" if theirs > ours else f"{ours / theirs:.1f}x slower"
    return Row(work, span(ours), f"{peer}: {span(theirs)}", ratio, target, theirs > at_least * ours)


def within(work: str, ours: float, peer: str, theirs: float, at_most: float) -> Row:
    beside, ratio = f"{peer}: {span(theirs)}", f"{ours / theirs:.2f}x"
    return Row(work, span(ours), beside, ratio, f"at most {at_most:g}x", ours <= at_most * theirs)


def memory(work: str, peak_mb: float, under: int) -> Row:
    return Row(work, f"{peak_mb:.0f} MB", "", "", f"under {under} MB", peak_mb < under)


def span(seconds: float) -> str:
    return f"{seconds * 1e3:.0f} ms" if seconds < 1 else f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"


@dataclass(frozen=True)
class Ran:
    seconds: float
    stdout: str
    stderr: str
    peak_mb: float
    """Of its largest process."""


def run(command: Sequence[str | Path], folder: Path, codes: Collection[int] = (0,), **env: str) -> Ran:
    """A command that failed has no time worth reporting, so that ends the benchmark."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env={**os.environ, **env}, stdin=subprocess.DEVNULL, stdout=out, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode not in codes:
            sys.exit(f"{command[0]} exited {process.returncode}:\n{out.read()[-2000:]}{errors.read()[-2000:]}")
        return Ran(seconds, out.read(), errors.read(), usage.ru_maxrss / 1024)


def medians(*trials: Callable[[int], float], runs: int, warm_up: bool = True) -> list[float]:
    """Interleaved, so that a busy moment weighs on all alike."""
    rounds = [[trial(number) for trial in trials] for number in range(runs + warm_up)]
    return [statistics.median(column) for column in zip(*rounds[warm_up:], strict=True)]


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder to work in. The environment is as it was afterwards."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="dsv4ops-bench-") as name:
        # As after an install, modules are compiled once.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ |= {"PYTHONPYCACHEPREFIX": f"{name}/bytecode", "XDG_STATE_HOME": f"{name}/state"}
        try:
            yield Path(name)
        finally:
            os.environ.clear()
            os.environ |= before
