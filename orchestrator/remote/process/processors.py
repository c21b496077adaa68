"""How a host's processors are doing, apart from the server."""

from __future__ import annotations

import time
from dataclasses import dataclass

from orchestrator.remote.files import read_text

_WATCH = 0.05


@dataclass
class Processors:
    busy: float
    """The share of them that is in use, or that the hypervisor has taken away."""
    seconds: float
    """That a fixed sum takes. A virtual machine slows down with its neighbours, and nothing else shows that."""


def _ticks() -> tuple[int, int]:
    counts = list(map(int, read_text("/proc/stat").split("\n", 1)[0].split()[1:9]))
    return sum(counts), counts[3] + counts[4]


def observe() -> Processors:
    total, idle = _ticks()
    time.sleep(_WATCH)
    later, later_idle = _ticks()
    started = time.perf_counter()
    sum(range(200_000))
    return Processors(1 - (later_idle - idle) / (later - total) if later > total else 0, time.perf_counter() - started)
