"""The canary on real traffic, by the workers' own counters: the router's retries hide their errors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.model import Group, Worker, of_role
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult, GateVerdict
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Inspection, Phase
from orchestrator.remote.sglang.watch import Counters

CounterReadings = Mapping[Worker, Counters | Dsv4Error | None]
_POLL = 3
_ENOUGH_TO_STOP_EARLY = 3
_WITNESSES = 3
"""Other workers that are read, to tell a fleet with no traffic from a canary that got none."""


@dataclass(frozen=True)
class SoakReadings:
    group: Group
    start: CounterReadings
    end: CounterReadings
    is_final: bool


class Soak(Inspection[SoakReadings]):
    name = "soak"
    fails_if = (
        "A worker's own counters show errors or a restart under real traffic. "
        "Not applicable if the fleet has no traffic"
    )
    phase = Phase.ON_TRAFFIC

    def is_wanted(self, candidate: Candidate) -> bool:
        return candidate.group.settings.soak_seconds > 0

    def obstacles(self, worker: Worker) -> Iterator[str]:
        if worker.settings.soak_seconds and "--enable-metrics" not in worker.settings.flags:
            yield "the soak needs enable-metrics in dsv4_flags; or set dsv4_soak_seconds to 0"

    def measure(self, candidate: Candidate) -> SoakReadings:
        group, clock, surroundings = candidate.group, candidate.fleet.clock, candidate.surroundings
        assert surroundings

        def read(workers: Sequence[Worker]) -> CounterReadings:
            return clock.attempt(workers, candidate.fleet.hosts.counters)

        others = [] if surroundings.kept_apart else of_role(surroundings.serving(), group.responder.role)
        watched = [*group.workers, *others[:_WITNESSES]]
        # Read before the group is admitted, or a crash at its first request would go unseen.
        start = read(watched)
        surroundings.admit()

        deadline = clock.now() + group.settings.soak_seconds
        while (left := deadline - clock.now()) > 0:
            clock.sleep(min(_POLL, left))
            so_far = SoakReadings(group, start, read(group.workers), is_final=False)
            if self.judge(so_far, group.settings).verdict == "fail":
                return so_far
        return SoakReadings(group, start, read(watched), is_final=True)

    def judge(self, measured: SoakReadings, settings: Settings) -> GateResult:
        result = self.says(*_verdict(measured))
        result.workers = str(measured.group)
        return result


def _verdict(readings: SoakReadings) -> tuple[GateVerdict, str]:
    canary = readings.group.workers
    served, lines = {}, []
    for worker, last in readings.end.items():
        first = readings.start[worker]
        if not (isinstance(first, Counters) and isinstance(last, Counters)):
            if worker in canary:
                return "inconclusive", f"{worker.name}: {_why_unread(first, last)}"
            continue
        served[worker] = last.requests - first.requests
        if worker not in canary:
            continue
        if last.invocation != first.invocation:
            return "fail", f"{worker.name} crashed under real traffic"
        errors, limit = last.errors - first.errors, worker.settings.soak_max_error_rate
        lines.append(f"{worker.name} had {served[worker]:.0f} requests and {errors:.0f} errors")
        if errors > served[worker] * limit and (readings.is_final or errors >= _ENOUGH_TO_STOP_EARLY):
            return "fail", f"{lines[-1]}; the limit is {limit:.1%}"

    if not any(served.values()):
        return "not-applicable", "the fleet had no traffic"
    if not all(served[worker] for worker in canary):
        return "inconclusive", f"the fleet had traffic, but {', '.join(lines)}; raise dsv4_soak_seconds"
    return "pass", ", ".join(lines)


def _why_unread(*readings: Counters | Dsv4Error | None) -> str:
    errors = [reading.message for reading in readings if isinstance(reading, Dsv4Error)]
    return errors[0] if errors else "it exports no metrics"
