"""The canary on real traffic, by the workers' own counters: the router's retries hide their errors."""

import time
from collections.abc import Mapping, Sequence

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.model import Pair, Worker, of_role
from orchestrator.fleet.store.record import GateResult, GateVerdict
from orchestrator.fleet.transport import parallel
from orchestrator.remote.sglang import watch
from orchestrator.remote.sglang.watch import Counters
from orchestrator.rollout.run.transaction import Fleet

Readings = Mapping[Worker, Counters | Dsv4Error | None]
_POLL = 3
_ENOUGH_TO_STOP_EARLY = 3


class Soak:
    """Made before the pair is admitted, so that the gates' own requests do not count."""

    def __init__(self, fleet: Fleet, pair: Pair) -> None:
        self.fleet, self.pair = fleet, pair
        self.others = [] if fleet.run.incompatible else of_role(fleet.serving(), "decode")[:3]
        self.start = self._read([*pair.workers, *self.others])

    def _read(self, workers: Sequence[Worker]) -> Readings:
        return parallel.attempt(workers, lambda each: self.fleet.sessions[each.machine].call(watch.counters, each.unit))

    def judge(self) -> GateResult:
        deadline = time.monotonic() + self.pair.decode.settings.soak_seconds
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(_POLL, left))
            if (result := verdict(self.pair, self.start, self._read(self.pair.workers), final=False)).verdict == "fail":
                return result
        return verdict(self.pair, self.start, self._read([*self.pair.workers, *self.others]), final=True)


def verdict(pair: Pair, start: Readings, end: Readings, final: bool) -> GateResult:
    def result(outcome: GateVerdict, evidence: str) -> GateResult:
        return GateResult(name="soak", verdict=outcome, evidence=evidence, workers=str(pair))

    served, lines = {}, []
    for worker, last in end.items():
        first = start[worker]
        if not (isinstance(first, Counters) and isinstance(last, Counters)):
            if worker in pair.workers:
                why = next(
                    (each.message for each in (first, last) if isinstance(each, Dsv4Error)), "it exports no metrics"
                )
                return result("inconclusive", f"{worker.name}: {why}")
            continue
        served[worker], errors = last.requests - first.requests, last.errors - first.errors
        if worker not in pair.workers:
            continue
        if last.invocation != first.invocation:
            return result("fail", f"{worker.name} crashed under real traffic")
        lines.append(f"{worker.name} had {served[worker]:.0f} requests and {errors:.0f} errors")
        if errors > served[worker] * worker.settings.soak_max_error_rate and (final or errors >= _ENOUGH_TO_STOP_EARLY):
            return result("fail", f"{lines[-1]}; the limit is {worker.settings.soak_max_error_rate:.1%}")
    if not any(served.values()):
        return result("not-applicable", "the fleet had no traffic")
    if not all(served[worker] for worker in pair.workers):
        return result("inconclusive", f"the fleet had traffic, but {', '.join(lines)}; raise dsv4_soak_seconds")
    return result("pass", ", ".join(lines))
