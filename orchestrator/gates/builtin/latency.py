"""Speed against the baseline. It passes or fails only on what the noise cannot explain."""

import math
import secrets
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean, median
from typing import Literal

from pydantic import BaseModel

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult, GateVerdict
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Comparison
from orchestrator.probes import load
from orchestrator.probes.channel import Channel, GroupChannel, arbitrary
from orchestrator.probes.load import Metric, Workload
from orchestrator.probes.ratios import Ratio, beside, log_times, ratio_of
from orchestrator.remote.process.processors import Processors

_FEWEST_ROUNDS, _ROUNDS_TO_FAIL, _MOST_ROUNDS = 6, 12, 40
_MOST_SECONDS = 60
_BUSIER, _SLOWER = 0.2, 1.15
"""A host has changed if so much more or less of its processors is in use, or if their speed has by this factor."""
_CONTENTION = 2
"""By how much other work on its host is taken to be able to slow a worker."""
_SHORT, _REPEATS = 0.5, 4
"""A long prompt that takes fewer seconds than that is sent so many times in each round."""
_BATCH = Workload(context=128, at_once=4, new_tokens=8)
_FIRST_LOADS = {
    "first token": Workload(1024, 1, 1),
    "decoding": Workload(32, 1, 24),
    "throughput": Workload(128, 4, 16),
}
"""Those of a baseline that has only `seconds`."""

LogTimes = dict[str, list[float]]
"""By what was timed: the logarithm of its time in each round."""


class Timings(BaseModel):
    seconds: dict[str, list[float]] = {}
    """By load, for each request. Only a baseline of 0.1.0 has these, and what is compared with one."""
    context: int = 0
    own: LogTimes = {}
    of_control: LogTimes = {}
    control: str = ""
    """Names the processes of the control group, which must be the same on both sides."""
    host: list[Processors] = []
    """The group's own, before each round."""


class Latency(Comparison[Timings]):
    name = "latency"
    fails_if = (
        "The first token or decoding at a long context, or the throughput of a batch, is "
        "[shown](bench.md#the-latency-gate) to be slower by `dsv4_latency_max_ratio`, twice running"
    )
    measurement = Timings
    attempts = 2

    def measure(self, candidate: Candidate, baseline: Timings | None) -> Timings:
        limit, settings = candidate.measured.limit, candidate.group.settings
        candidate.await_quiet()
        if baseline and not baseline.own:
            return Timings(
                seconds={name: _whole_times(candidate.channel, each, limit) for name, each in _FIRST_LOADS.items()}
            )

        def is_enough(now: Timings) -> bool:
            if baseline is None:
                return _is_steady(now, settings.latency_max_ratio)
            verdict = self.judge(now, baseline, settings).verdict
            return verdict == "pass" or (verdict == "fail" and len(now.host) >= _ROUNDS_TO_FAIL)

        return _Rounds(candidate, baseline).until(is_enough)

    def judge(self, now: Timings, baseline: Timings, settings: Settings) -> GateResult:
        limit = settings.latency_max_ratio
        own = _ratios(now, baseline, with_control=False)
        if not own or now.context != baseline.context:
            return self.says("inconclusive", "the baseline was timed at other lengths than these workers take")
        notes, host = [f"the limit is {limit}x"], _change_of_host(now, baseline)
        notes += [f"its host was {host} than for the baseline"] if host else []
        if now.control and now.control == baseline.control:
            notes.append(f"beside {now.control.partition(' @')[0]}")
            controlled = _ratios(now, baseline, with_control=True)
            judged = {name: _of_both(own[name], controlled[name], limit, bool(host)) for name in own}
        else:
            widened = {name: _widened(ratio, host) for name, ratio in own.items()}
            judged = {name: (ratio, _verdict(ratio, limit)) for name, ratio in widened.items()}
        verdicts = {verdict for _, verdict in judged.values()}
        verdict: GateVerdict = "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"
        notes += ["the timings are too noisy to tell"] if verdict == "inconclusive" else []
        figures = ", ".join(f"{name} {ratio}" for name, (ratio, _) in judged.items())
        return self.says(verdict, "; ".join([figures, *notes]))


def _of_both(own: Ratio, controlled: Ratio, limit: float, host_changed: bool) -> tuple[Ratio, GateVerdict]:
    """The control shows what slowed the whole machine. But its clients slow it too, and they do not reach the canary.

    So it overrules the canary's own times only where the canary's host is seen to have changed.
    """
    alone, beside_it = _verdict(own, limit), _verdict(controlled, limit)
    if host_changed or alone == beside_it:
        return controlled, beside_it
    if beside_it == "inconclusive":
        return own, alone
    agrees = own.value < limit if beside_it == "pass" else own.value > math.sqrt(limit)
    if alone == "inconclusive" and agrees:
        return controlled, beside_it
    return Ratio(own.value, min(own.low, controlled.low), max(own.high, controlled.high)), "inconclusive"


def _verdict(ratio: Ratio, limit: float) -> GateVerdict:
    """To fail it must be past the limit, and surely more than half way there."""
    if ratio.value > limit and ratio.low > math.sqrt(limit):
        return "fail"
    return "pass" if ratio.high < limit else "inconclusive"


def _widened(ratio: Ratio, host: str | None) -> Ratio:
    if host is None:
        return ratio
    return (
        replace(ratio, low=ratio.low / _CONTENTION)
        if host == "slower"
        else replace(ratio, high=ratio.high * _CONTENTION)
    )


def _series(timings: Timings, with_control: bool) -> LogTimes:
    if not timings.own:
        return {name: list(map(math.log, seconds)) for name, seconds in timings.seconds.items()}
    return {name: beside(own, timings.of_control[name]) if with_control else own for name, own in timings.own.items()}


def _ratios(now: Timings, baseline: Timings, with_control: bool) -> dict[str, Ratio]:
    later, earlier = (_series(each, with_control) for each in (now, baseline))
    return {name: _bounded(later[name], earlier[name]) for name in later if name in earlier}


def _bounded(later: list[float], earlier: list[float]) -> Ratio:
    """A pass rests on the upper bound, which holds at 95%. A failure rests on the lower, which holds at 97.5%."""
    return replace(ratio_of(later, earlier, confidence=0.95), high=ratio_of(later, earlier, confidence=0.9).high)


def _change_of_host(now: Timings, baseline: Timings) -> Literal["slower", "faster"] | None:
    if not (now.host and baseline.host):
        return None
    busier = fmean(each.busy for each in now.host) - fmean(each.busy for each in baseline.host)
    pace = math.log(median(each.seconds for each in now.host) / median(each.seconds for each in baseline.host))
    change = max(busier / _BUSIER, pace / math.log(_SLOWER), key=abs)
    return "slower" if change > 1 else "faster" if change < -1 else None


def _is_steady(baseline: Timings, limit: float) -> bool:
    """Once the group has been restarted, no more rounds can be added to it."""
    views = (_ratios(baseline, baseline, with_control) for with_control in {False, bool(baseline.control)})
    return any(all(ratio.high < math.sqrt(limit) for ratio in ratios.values()) for ratios in views)


class _Rounds:
    """The group and its control, in turn."""

    def __init__(self, candidate: Candidate, baseline: Timings | None) -> None:
        self._candidate, limit = candidate, candidate.measured.limit
        self._timings = Timings(context=min(baseline.context, limit) if baseline else limit)
        self._repeats = 1
        self._control: GroupChannel | None = None
        if candidate.control:
            name = _processes_of(control := GroupChannel(candidate.fleet, candidate.control))
            if name and (baseline is None or baseline.control == name):
                self._control, self._timings.control = control, name

    def until(self, is_enough: Callable[[Timings], bool]) -> Timings:
        clock, timings = self._candidate.fleet.clock, self._timings
        self._warm_up()
        deadline = clock.now() + _MOST_SECONDS
        for number in range(1, _MOST_ROUNDS + 1):
            self._round(number)
            if number >= _FEWEST_ROUNDS and (clock.now() > deadline or (number % 2 == 0 and is_enough(timings))):
                break
        return timings

    def _round(self, number: int) -> None:
        fleet, own, timings = self._candidate.fleet, self._candidate.channel, self._timings
        channels = [own, *filter(None, [self._control])]
        timings.host.append(fleet.hosts.processors(self._candidate.group.responder))
        for channel in load.in_turn(channels, number):
            series = timings.own if channel is own else timings.of_control
            try:
                for name, value in self._time(channel, number).items():
                    series.setdefault(name, []).append(value)
            except Dsv4Error:
                if channel is own:
                    raise
                self._control, timings.control = None, ""  # what became of it says nothing about the candidate

    def _time(self, channel: Channel, number: int) -> dict[str, float]:
        long = Workload(self._timings.context, at_once=1, new_tokens=12)
        alone = load.samples_in_a_row(channel, long, number, self._repeats)
        timed: list[tuple[str, list[load.Sample], Metric]] = [
            (f"at {long} the first token", alone, "ttft"),
            ("decoding", alone, "tpot"),
            ("a batch", [load.sample(channel, _BATCH, number)], "throughput"),
        ]
        return {name: median(log_times(samples, metric)) for name, samples, metric in timed}

    def _warm_up(self) -> None:
        """The first requests may compile kernels. A short time is the noisiest, and the cheapest to take again."""
        channel = self._candidate.channel
        self._time(channel, 0)
        (again,) = load.samples_in_a_row(channel, Workload(self._timings.context, 1, 1), 0, 1)
        self._repeats = _REPEATS if again.figures["ttft"] < _SHORT else 1


def _processes_of(channel: GroupChannel) -> str:
    """Empty unless all are healthy."""
    conditions = channel.fleet.clock.attempt(channel.group.workers, channel.fleet.supervisor.condition).values()
    starts = [each.invocation for each in conditions if not isinstance(each, Dsv4Error) and each.health == "healthy"]
    return f"{channel} @{','.join(starts)}" if len(starts) == len(conditions) else ""


def _whole_times(channel: Channel, workload: Workload, limit: int) -> list[float]:
    skipped, context = 2 * workload.at_once, min(workload.context, limit)
    requests = [arbitrary(context, secrets.randbits(32), workload.new_tokens) for _ in range(skipped + 16)]
    return [answer.seconds for answer in channel.require(requests, workload.at_once)[skipped:]]
