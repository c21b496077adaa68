"""The canary on real traffic, by the workers' own counters: the router's retries hide their errors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.model import Group, Worker, by_role
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult, GateVerdict
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Inspection, Phase
from orchestrator.remote.sglang.activity import Counters
from orchestrator.remote.sglang.watch import Condition
from orchestrator.wording import some

CounterReadings = Mapping[Worker, Counters | Dsv4Error | None]
_POLL = 3
_ENOUGH_TO_STOP_EARLY = 3
_OLD_WORKERS = 3
"""Of each role, read for comparison, and to tell a fleet with no traffic from a canary that got none."""
_ALPHA = 0.01
_FEWEST_STEPS = 2000
"""Of speculative decoding: fewer are of too few requests, whose kind of text would decide."""


@dataclass(frozen=True)
class SoakReadings:
    group: Group
    start: CounterReadings
    end: CounterReadings
    is_final: bool
    crashed: Sequence[Worker] = ()


class Soak(Inspection[SoakReadings]):
    name = "soak"
    fails_if = (
        "A worker crashes under real traffic, or its own counters show more errors than the old workers' do, or an "
        "accept length shorter than theirs by `dsv4_latency_max_ratio`. "
        "Not applicable if the fleet has no traffic"
    )
    phase = Phase.ON_TRAFFIC

    def is_wanted(self, candidate: Candidate) -> bool:
        return candidate.group.settings.soak_seconds > 0

    def obstacles(self, worker: Worker) -> Iterator[str]:
        if worker.settings.soak_seconds and "--enable-metrics" not in worker.settings.flags:
            yield "the soak needs enable-metrics in dsv4_flags; or set dsv4_soak_seconds to 0"

    def measure(self, candidate: Candidate) -> SoakReadings:
        group, clock, rest = candidate.group, candidate.fleet.clock, candidate.rest
        assert rest

        def read(workers: Sequence[Worker]) -> CounterReadings:
            return clock.attempt(workers, candidate.fleet.hosts.counters)

        old = by_role([] if rest.kept_apart else rest.serving())
        watched = [*group.workers, *(worker for workers in old.values() for worker in workers[:_OLD_WORKERS])]

        def readings(is_final: bool) -> SoakReadings:
            end = read(watched)
            unread = [worker for worker in group.workers if not isinstance(end[worker], Counters)]
            conditions = clock.attempt(unread, candidate.fleet.supervisor.condition)
            crashed = [worker for worker, now in conditions.items() if isinstance(now, Condition) and now.has_crashed]
            return SoakReadings(group, start, end, is_final, crashed)

        # Read before the group is admitted, or a crash at its first request would go unseen.
        start = read(watched)
        rest.admit()

        deadline = clock.now() + group.settings.soak_seconds
        while (left := deadline - clock.now()) > 0:
            clock.sleep(min(_POLL, left))
            so_far = readings(is_final=False)
            if self.judge(so_far, group.settings).verdict == "fail":
                return so_far
        return readings(is_final=True)

    def judge(self, measured: SoakReadings, settings: Settings) -> GateResult:
        result = self.says(*_verdict(measured))
        result.workers = str(measured.group)
        return result


def _verdict(readings: SoakReadings) -> tuple[GateVerdict, str]:
    canary = readings.group.workers
    for worker in canary:
        first, last = readings.start[worker], readings.end[worker]
        is_read = isinstance(first, Counters) and isinstance(last, Counters)
        if worker in readings.crashed or (is_read and _growth(first, last) is None):
            return "fail", f"{worker.name} crashed under real traffic"
    grown = {worker: _growth(readings.start[worker], last) for worker, last in readings.end.items()}
    counts = {worker: growth for worker, growth in grown.items() if growth}
    for worker in canary:
        if worker not in counts:
            return "inconclusive", f"{worker.name}: {_why_unread(readings.start[worker], readings.end[worker])}"

    # A client that hangs up is seen by one worker of the pair, and may fail the transfer on the other.
    cancels = max(counts[worker].cancels for worker in canary)
    lines = []
    for worker in canary:
        served, errors = counts[worker].requests, _errors(counts[worker], cancels)
        old = [count for other, count in counts.items() if other.role == worker.role and other not in canary]
        old_rate = sum(_errors(count, count.cancels) for count in old) / max(sum(count.requests for count in old), 1)
        limit = worker.settings.soak_max_error_rate
        lines.append(f"{worker.name} had {served:.0f} requests and {errors:.0f} errors")
        is_worse = errors > served * (old_rate + limit) and _chance(errors, served * old_rate) < _ALPHA
        if is_worse and (readings.is_final or errors >= _ENOUGH_TO_STOP_EARLY):
            return "fail", f"{lines[-1]}; the limit is {limit:.1%} above the old workers' {old_rate:.1%}"

    if lengths := _accept_lengths(readings.group, counts):
        own, old_length, is_known = lengths
        lines.append(f"the accept length was {own:.2f}, and {old_length:.2f} on the old workers")
        if not is_known:
            lines[-1] += ", over too few tokens to judge"
        elif readings.is_final and old_length / own > readings.group.settings.latency_max_ratio:
            return "fail", f"{lines[-1]}: the draft model does worse, which no output shows"

    if all(counts[worker].requests for worker in canary):
        return "pass", ", ".join(lines)
    if any(count.requests for count in counts.values()):
        return "inconclusive", f"the fleet had traffic, but {', '.join(lines)}; raise dsv4_soak_seconds"
    if unread := [worker.name for worker in grown if worker not in counts]:
        return "inconclusive", f"the canary had no traffic, and whether {some(unread)} had any is not known"
    return "not-applicable", "the fleet had no traffic"


def _accept_lengths(group: Group, counts: Mapping[Worker, Counters]) -> tuple[float, float, bool] | None:
    """The canary's, the old workers', and whether they rest on enough. None unless both speculate."""
    own = counts[group.responder]
    old = [each for other, each in counts.items() if other.role == group.responder.role and other != group.responder]
    tokens, steps = sum(each.tokens for each in old), sum(each.verify_steps for each in old)
    if not (own.verify_steps and own.tokens and steps):
        return None
    return own.tokens / own.verify_steps, tokens / steps, min(own.verify_steps, steps) >= _FEWEST_STEPS


def _growth(first: Counters | Dsv4Error | None, last: Counters | Dsv4Error | None) -> Counters | None:
    """None if either is missing, or if they are of two processes."""
    if not (isinstance(first, Counters) and isinstance(last, Counters)) or first.invocation != last.invocation:
        return None
    return Counters(
        last.invocation,
        last.requests - first.requests,
        last.errors - first.errors,
        last.transfer_failures - first.transfer_failures,
        last.cancels - first.cancels,
        tokens=last.tokens - first.tokens,
        verify_steps=last.verify_steps - first.verify_steps,
    )


def _errors(count: Counters, cancels: float) -> float:
    """A failed transfer is often an error reply too, and is counted once. A cancel excuses only a failed transfer."""
    return max(count.errors, count.transfer_failures) - min(cancels, count.transfer_failures)


def _chance(errors: float, expected: float) -> float:
    """Of so many errors or more, by the Poisson distribution."""
    if not expected:
        return 0
    fewer = (math.exp(count * math.log(expected) - expected - math.lgamma(count + 1)) for count in range(int(errors)))
    return 1 - sum(fewer)


def _why_unread(*readings: Counters | Dsv4Error | None) -> str:
    errors = [reading.message for reading in readings if isinstance(reading, Dsv4Error)]
    return errors[0] if errors else "it exports no metrics"
