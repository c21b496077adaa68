"""The packages that a hand-run fleet's Python has, as a lock file."""

from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.fleet.fleet import Fleet
from orchestrator.observe.observation import FleetObservation
from orchestrator.remote.releases.readiness import HostSurvey
from orchestrator.userfiles import read_text
from orchestrator.wording import some

_HEAD = (
    "# What the workers' Python had when the fleet was adopted. A rollout's preflight holds the hosts to it.\n"
    "# Before a move to another version of SGLang, replace it, or take dsv4_runtime_lock out of the inventory.\n"
)


def is_operators_lock(path: str | None) -> bool:
    """One that adopt wrote is written anew."""
    return path is not None and not (Path(path).is_file() and read_text(Path(path)).startswith(_HEAD))


def runtime_lock(observation: FleetObservation, fleet: Fleet) -> tuple[str, list[str]]:
    """Its text, and notes. It has only what all workers agree on, so that each of them meets it."""
    pythons = {
        each.worker: each.facts.process.python
        for each in observation.nodes
        if each.facts.process and not each.facts.container
    }
    surveys = fleet.clock.each(pythons, lambda worker: fleet.hosts.survey(worker, pythons[worker], None))
    pins = [set(_pins(survey)) for survey in surveys.values()]
    shared = set.intersection(*pins)
    disputed = sorted({name for each in pins for name, _ in each - shared})
    notes = [f"the workers' Pythons differ in {some(disputed)}, which the lock leaves out"] if disputed else []
    return _HEAD + "".join(f"{name}=={version}\n" for name, version in sorted(shared)), notes


def _pins(survey: HostSurvey) -> Iterator[tuple[str, str]]:
    if not survey.runtime:
        return
    for name, version in survey.runtime.packages.items():
        try:
            if name and canonicalize_name(name) != "sglang":
                yield canonicalize_name(name), str(Version(version))
        except InvalidVersion:  # a system package may have one that no requirement can name
            continue
