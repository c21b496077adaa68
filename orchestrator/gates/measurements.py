"""What a pair did on one release. Kept on the routers, so that a later rollout can compare with it."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from pydantic import BaseModel

from orchestrator.encoding import Case
from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet.store.store import Ledger
from orchestrator.gates import NAMES
from orchestrator.gates.builtin import audited, generation, latency, parity, recall
from orchestrator.observe.gather import gather, require_all
from orchestrator.observe.observation import FleetObservation
from orchestrator.probes.probe import Probe, RequestFailed
from orchestrator.rollout.run.transaction import Fleet

UNMANAGED = "unmanaged"
_WIRE = ("page_size", "kv_cache_dtype")


class Measurements(BaseModel):
    format: Literal[1] = 1
    release: str
    model: str
    limit: int
    """The longest prompt to send."""
    wire: dict[str, str]
    encoding: dict[str, dict[str, str]]
    traces: list[parity.Decoding] = []
    noise: float = 0
    """Carried over from the baseline that these traces were judged by, since they were taken only once."""
    recalled: dict[str, bool] = {}
    seconds: dict[str, list[float]] = {}
    problems: dict[str, str] = {}
    """By gate: why its measurement is missing."""


def describe(observation: FleetObservation) -> Measurements:
    """Everything but the timed and the decoded parts."""
    for observed in observation.workers:
        if observed.facts.effective is None:
            raise CannotTell(f"{observed.worker.name}: {observed.gap('', 'effective').reason}")
    infos = [observed.facts.effective or {} for observed in observation.workers]
    decode = observation.workers[-1]
    longest = min(int(info["max_req_input_len"]) for info in infos) - 2 * parity.NEW_TOKENS
    return Measurements(
        release=(decode.facts.process and decode.facts.process.release) or UNMANAGED,
        model=infos[-1]["served_model_name"],
        limit=min(longest, decode.worker.settings.parity_max_tokens),
        wire={name: " ".join(str(info.get(name)) for info in infos) for name in _WIRE},
        encoding=audited.case_statuses(observation),
    )


def measure(probe: Probe, cases: Sequence[Case], gates: Collection[str] = NAMES) -> Measurements:
    checks = {"encoding"}.intersection(gates)
    found = describe(require_all(gather(probe.sessions, probe.pair.workers, checks, cases=cases)))

    @contextmanager
    def part(gate: str) -> Iterator[None]:
        try:
            yield
        except RequestFailed as error:
            found.problems[gate] = error.message

    with part("parity"):
        found.traces = parity.measure(probe, parity.ladder(found.limit), repeats=2) if "parity" in gates else []
    with part("recall"):
        found.recalled = recall.measure(probe, found.model, found.limit) if "recall" in gates else {}
    with part("latency"):
        found.seconds = latency.measure(probe, found.limit) if "latency" in gates else {}
    return found


def keep(fleet: Fleet, measured: Measurements | None, when: str) -> None:
    if measured:
        fleet.ledger.write(f"baselines/{fleet.run.id}.{when}.{measured.release}.json", measured.model_dump_json())


def _find(ledger: Ledger, pattern: str) -> Measurements | None:
    text = ledger.newest(f"baselines/{pattern}.json")
    return Measurements.model_validate_json(text) if text else None


def load(ledger: Ledger, release: str) -> Measurements:
    if re.fullmatch(r"\w+", release) and (found := _find(ledger, f"*.{release}")):
        return found
    hint = f'give a release that a canary has measured (see dsv4ops history), or "{UNMANAGED}" for the hand-run fleet'
    raise BadInput(f'--baseline: no measurements are kept for "{release}"', hint)


def establish(fleet: Fleet, probe: Probe, cases: Sequence[Case]) -> tuple[Measurements | None, Measurements | None]:
    """(what the gates compare with, what the pair did just now). The two differ only with --baseline."""
    run, workers = fleet.run, probe.pair.workers
    steps = [fleet.step(worker) for worker in workers]
    before = _find(fleet.ledger, f"{run.id}.before.*")
    if before is None and all(step.was_healthy and step.stage == "out" for step in steps):
        fleet.progress.workers(workers, "measuring the baseline")
        works = generation.judge(fleet.sessions, [probe.pair])
        if works.verdict == "inconclusive":
            raise CannotTell(works.evidence)
        before = measure(probe, cases) if works.verdict == "pass" else None
        keep(fleet, before, "before")
    if before is None:
        # This pair is dead, but the release that the others run may have been measured once.
        others = [step.previous or UNMANAGED for step in run.steps if step.was_healthy and step.restart]
        before = _find(fleet.ledger, f"*.{others[0]}") if others else None
    return load(fleet.ledger, run.options.baseline) if run.options.baseline else before, before
