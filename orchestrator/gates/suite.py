"""Every gate that needs only the canary pair, cheapest first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.encoding import Case
from orchestrator.errors import Dsv4Error
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.builtin import audited, command, generation, latency, parity, recall
from orchestrator.gates.measurements import Measurements, describe
from orchestrator.observe.gather import gather, require_all
from orchestrator.probes.probe import Probe, RequestFailed
from orchestrator.rollout.run.transaction import Fleet

Comparison = Callable[[Probe, Measurements, Measurements | None], GateResult | None]
"""Measures the pair into the first Measurements, and judges it if there is a baseline."""


def compare_parity(probe: Probe, now: Measurements, baseline: Measurements | None) -> GateResult | None:
    earlier = {trace.length for trace in baseline.traces if trace.length <= now.limit} if baseline else set()
    now.traces = parity.measure(probe, sorted(earlier) or parity.ladder(now.limit), repeats=1)
    floor = probe.pair.decode.settings.parity_floor
    if baseline is None or "parity" in baseline.problems:
        return None
    now.noise = max(baseline.noise, parity.noise(baseline.traces))
    return parity.judge("parity", now.traces, baseline.traces, now.noise, floor)


def compare_recall(probe: Probe, now: Measurements, baseline: Measurements | None) -> GateResult | None:
    now.recalled = recall.measure(probe, now.model, now.limit)
    return recall.judge(now.recalled, baseline.recalled) if baseline and baseline.recalled else None


def compare_latency(probe: Probe, now: Measurements, baseline: Measurements | None) -> GateResult | None:
    result = None
    for _ in range(2):  # a slowdown is believed only if it lasts
        now.seconds = latency.measure(probe, now.limit)
        if baseline and baseline.seconds:
            result = latency.judge(now.seconds, baseline.seconds, probe.pair.decode.settings.latency_max_ratio)
        if not (result and result.blocks):
            break
    return result


COMPARISONS: dict[str, Comparison] = {"parity": compare_parity, "recall": compare_recall, "latency": compare_latency}


def compare(name: str, probe: Probe, now: Measurements, baseline: Measurements | None) -> GateResult:
    try:
        result = COMPARISONS[name](probe, now, baseline)
    except Dsv4Error as error:
        now.problems[name] = error.message
        return GateResult(
            name=name, verdict="fail" if isinstance(error, RequestFailed) else "inconclusive", evidence=error.message
        )
    if result or baseline is None:
        return result or GateResult(
            name=name, verdict="not-applicable", evidence="there is no baseline to compare with"
        )
    return GateResult(
        name=name, verdict="inconclusive", evidence=f"the baseline was not measured: {baseline.problems.get(name)}"
    )


@dataclass
class Suite:
    fleet: Fleet
    probe: Probe
    cases: Sequence[Case]
    baseline: Measurements | None
    before: Measurements | None
    measured: Measurements | None = None

    def gates(self) -> Iterator[GateResult]:
        """Lazy, so that nothing more is asked of a pair that has been rejected."""
        pair = self.probe.pair
        self.fleet.progress.workers(pair.workers, "at the gates")
        for result in self._results():
            yield result.model_copy(update={"workers": str(pair)})

    def _results(self) -> Iterator[GateResult]:
        sessions, pair = self.fleet.sessions, self.probe.pair
        evidence = require_all(gather(sessions, pair.workers, ["code", "env", "logging", "encoding"], cases=self.cases))
        yield audited.identity(self.fleet, pair.workers, evidence)
        yield audited.env(evidence)
        yield audited.logging(evidence)
        yield generation.judge(sessions, [pair])
        yield audited.encoding(evidence, self.baseline.encoding if self.baseline else None)
        self.measured = describe(evidence)
        for name in COMPARISONS:
            yield compare(name, self.probe, self.measured, self.baseline)
        for name, line in pair.decode.settings.gate_commands.items():
            yield command.judge(name, line, self.probe, self.measured.model, self.fleet.run.release)
