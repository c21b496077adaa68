"""Lab fleets to measure on."""

import json
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path

from benchmarks.kit import DSV4OPS, Ran, run
from orchestrator.fleet.settings import Settings
from tests.fleetkit import Fleet, standin_fleet
from tests.standin.build import build_standin


@contextmanager
def quietly(fleet: AbstractContextManager[Fleet]) -> Iterator[Fleet]:
    """Only the rows go to stdout. The latency gate has its default limit, and not the tests'."""
    results = sys.stdout
    with redirect_stdout(sys.stderr), fleet as up, redirect_stdout(results):
        up.declare(dsv4_latency_max_ratio=Settings.model_fields["latency_max_ratio"].default)
        yield up


def standins(folder: Path, workers: int) -> AbstractContextManager[Fleet]:
    """A real host for each stand-in worker, and one for the real router."""
    home = folder / f"{workers}-workers"
    home.mkdir()
    return quietly(standin_fleet(f"bench-{workers}", home / "workspace", build_standin(home), workers // 2))


def audit(fleet: Fleet, *options: str) -> Ran:
    ran = run([DSV4OPS, "audit", "--json", *options], fleet.workspace, codes=(0, 1))
    # A stand-in has none of SGLang's request handlers to rehearse with. All else must have been checked.
    unchecked = [each for each in json.loads(ran.stdout)["unchecked"] if "request handlers" not in each["reason"]]
    assert not unchecked, unchecked
    return ran
