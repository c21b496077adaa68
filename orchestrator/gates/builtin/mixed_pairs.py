"""The router pairs any prefill with any decode, so for a while old and new workers must work together."""

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.model import Pair, of_role
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.builtin import parity
from orchestrator.gates.measurements import Measurements
from orchestrator.gates.suite import Suite
from orchestrator.probes.probe import Probe, RequestFailed
from orchestrator.rollout.run.transaction import Fleet

_NAME = "mixed-pairs"
# The old partner serves users: it gets a few short requests, one at a time, and is never flushed.
_LONGEST = 2048


def judge(fleet: Fleet, suite: Suite) -> GateResult:
    run, (prefill, decode) = fleet.run, suite.probe.pair.workers
    if run.incompatible:
        return GateResult(
            name=_NAME, verdict="not-applicable", evidence=f"they never share the router: {run.incompatible}"
        )
    serving = fleet.serving()
    left_out = [
        worker for worker in fleet.inventory.workers if worker not in fleet.inventory.chosen and worker in serving
    ]
    old = [*(worker for worker in fleet.restarting(fleet.at("pending")) if worker in serving), *left_out]
    pairs = [Pair(prefill, other) for other in of_role(old, "decode")[:1] if fleet.step(prefill).restart]
    pairs += [Pair(other, decode) for other in of_role(old, "prefill")[:1] if fleet.step(decode).restart]
    if not pairs or suite.measured is None:
        return GateResult(name=_NAME, verdict="not-applicable", evidence="no old worker would be paired with a new one")
    result = _compare(suite, pairs, suite.measured)
    if result.verdict == "fail" and _NAME not in run.options.accept:
        result.evidence += "\nthe new pair works alone, so the generations are incompatible"
        if run.options.allow_downtime and not left_out:
            run.incompatible, result.accepted = "the mixed-pairs gate failed", "--allow-downtime: they are kept apart"
            fleet.save()
        else:
            result.evidence += "; roll out to the whole fleet with --allow-downtime, which keeps them apart"
    return result


def _compare(suite: Suite, pairs: list[Pair], now: Measurements) -> GateResult:
    before = suite.before
    # Not even tried: a decode worker crashes on such a mismatch, and this one serves users.
    if before and (changed := [name for name, value in now.wire.items() if before.wire.get(name) != value]):
        return GateResult(
            name=_NAME,
            verdict="fail",
            evidence=f"{changed[0]} changed from {before.wire[changed[0]]} to {now.wire[changed[0]]}",
        )
    # With one old half, a pair may behave like either generation: the old one may be what is being fixed.
    references = [*now.traces, *(before.traces if before else ())]
    lengths = sorted({trace.length for trace in now.traces if trace.length <= _LONGEST})
    for pair in pairs:
        try:
            traces = parity.measure(Probe(suite.fleet.sessions, pair), lengths, repeats=1, flush=False)
        except Dsv4Error as error:
            return GateResult(
                name=_NAME,
                verdict="fail" if isinstance(error, RequestFailed) else "inconclusive",
                evidence=error.message,
            )
        result = parity.judge(_NAME, traces, references, now.noise, pair.decode.settings.parity_floor)
        if result.blocks:
            return result.model_copy(update={"evidence": f"{pair}: {result.evidence}", "workers": str(pair)})
    return GateResult(name=_NAME, verdict="pass", evidence=f"parity holds through {' and '.join(map(str, pairs))}")
