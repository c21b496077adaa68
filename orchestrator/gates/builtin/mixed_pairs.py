"""The router pairs any prefill with any decode, so for a while old and new workers must work together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.agreement import live_wire
from orchestrator.fleet.model import Group
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.builtin import parity
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Inspection, Phase
from orchestrator.gates.measurements import Measurements
from orchestrator.observe.gather import gather
from orchestrator.probes.channel import GroupChannel, verdict_on
from orchestrator.probes.consistency import Consistency, ConsistencyReadings
from orchestrator.probes.reader import Reader

# The old partner serves users: it gets a few short requests, one at a time, and is never flushed.
_LONGEST = 2048


@dataclass
class MixedDecodings:
    needless: str | None = None
    """Why there is nothing to try."""
    mismatch: str | None = None
    """Why it was not safe to try."""
    references: parity.Decodings = field(default_factory=lambda: parity.Decodings(traces=[]))
    by_group: dict[Group, list[parity.Decoding]] = field(default_factory=dict)
    consistency: dict[Group, ConsistencyReadings] = field(default_factory=dict)
    """In place of those, where the workers give no logprobs."""
    error: Dsv4Error | None = None
    """What ended the requests early."""


class MixedPairs(Inspection[MixedDecodings]):
    name = "mixed-pairs"
    fails_if = (
        "Parity fails between a new worker and an old one. The old one serves, so it gets a few short requests "
        "and no flush"
    )
    phase = Phase.BESIDE_OLD

    def measure(self, candidate: Candidate) -> MixedDecodings:
        fleet, rest = candidate.fleet, candidate.rest
        assert rest
        if rest.kept_apart:
            return MixedDecodings(needless=f"they never share the router: {rest.kept_apart}")
        groups = fleet.topology.mixtures(candidate.restarted, rest.old_workers())
        if not groups:
            return MixedDecodings(needless="no old worker would be paired with a new one")

        if mismatch := _mismatch(candidate, groups):
            # A decode worker crashes on such a mismatch, and this one serves users.
            return MixedDecodings(mismatch=mismatch)

        new, old = _decodings(candidate.measured), _decodings(rest.before)
        # With one old half, a pair may behave like either generation: the old one may be what is being fixed.
        found = MixedDecodings(references=parity.Decodings(traces=[*new.traces, *old.traces], noise=new.noise))
        lengths = sorted({trace.length for trace in new.traces if trace.length <= _LONGEST})
        try:
            for group in groups:
                channel = GroupChannel(fleet, group)
                if lengths:
                    found.by_group[group] = parity.decode(channel, lengths, repeats=1, flush=False)
                else:
                    effort = replace(candidate.reader.effort.light(), max_tokens=min(candidate.reader.limit, _LONGEST))
                    reader = Reader(channel, replace(candidate.reader.traits.beside_users(), has_cache=False), effort)
                    found.consistency[group] = Consistency().measure(reader)
        except Dsv4Error as error:
            found.error = error
        return found

    def judge(self, measured: MixedDecodings, settings: Settings) -> GateResult:
        if measured.needless:
            return self.says("not-applicable", measured.needless)
        if measured.mismatch:
            return self.says("fail", measured.mismatch)
        references = measured.references
        for group, traces in measured.by_group.items():
            floor = group.settings.parity_floor
            result = parity.compare(self.name, traces, references.traces, references.noise, floor)
            if result.blocks:
                return result.model_copy(update={"evidence": f"{group}: {result.evidence}", "workers": str(group)})
        for group, readings in measured.consistency.items():
            outcome = Consistency().judge(readings, None, group.settings.parity_floor)
            if outcome.verdict != "pass":
                return self.says(outcome.verdict, f"{group}: {outcome.evidence}")
        if measured.error:
            return self.says(verdict_on(measured.error), measured.error.message)
        return self.says(
            "pass", f"parity holds through {' and '.join(map(str, measured.by_group or measured.consistency))}"
        )


def _mismatch(candidate: Candidate, groups: Sequence[Group]) -> str | None:
    """Each old partner, as it runs now, against the new worker whose place it takes."""
    fleet = candidate.fleet
    partners = {worker for group in groups for worker in group.workers}.difference(candidate.group.workers)
    new = {observed.worker.role: live_wire([observed.facts]) for observed in candidate.observation.workers}
    for observed in gather(fleet, fleet.inventory.in_order(partners), ["env"]).require_all().workers:
        before, now = live_wire([observed.facts]), new[observed.worker.role]
        if (fit := fleet.topology.compatibility(now, before)).verdict == "no":
            return f"{fit.term} changed from {before[fit.term]} to {now[fit.term]}"
    return None


def _decodings(measurements: Measurements | None) -> parity.Decodings:
    found = measurements.of(parity.Parity.name, parity.Decodings) if measurements else None
    return found or parity.Decodings(traces=[])
