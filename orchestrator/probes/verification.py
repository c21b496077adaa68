"""Putting a server that has users through the probes: for `verify`, and for the audit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.agreement import live_wire
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group, Worker
from orchestrator.fleet.store.record import GateVerdict
from orchestrator.observe.observation import FleetObservation, WorkerObservation
from orchestrator.probes.burst import Burst
from orchestrator.probes.channel import GroupChannel, RequestFailed, WorkerHarmed
from orchestrator.probes.consistency import Consistency
from orchestrator.probes.context import Context
from orchestrator.probes.probe import Probe, ProbeOutcome
from orchestrator.probes.reader import Reader
from orchestrator.probes.traits import Effort, Traits, traits_of

PROBES: tuple[Probe[Any], ...] = (Context(), Consistency(), Burst())
"""Those that need nothing of the operator's."""
StoredReadings = Mapping[str, Any]
"""By probe."""


@dataclass(frozen=True)
class ProbeResult:
    name: str
    verdict: GateVerdict
    evidence: str
    where: str
    workers: Sequence[Worker] = ()
    """Empty for a URL."""


def traits_of_group(observed: Sequence[WorkerObservation]) -> Traits:
    model = observed[-1].facts.model
    return traits_of([each.facts.effective or {} for each in observed], model.architectures if model else ())


def judge_stored(probe: Probe[Any], now: Any, baseline: StoredReadings, floor: float) -> ProbeOutcome:
    earlier = probe.readings.model_validate(baseline[probe.name]) if probe.name in baseline else None
    return probe.judge(probe.readings.model_validate(now), earlier, floor)


@dataclass
class Verification:
    probes: Sequence[Probe[Any]]
    adjust: Callable[[Effort], Effort] = lambda effort: effort
    baseline_of: Callable[[Fleet, str], StoredReadings] = lambda fleet, release: {}
    announce: Callable[[str], None] = lambda doing: None
    limited_by: str = "dsv4_parity_max_tokens"
    """What the operator would raise, for longer prompts."""
    notes: list[str] = field(default_factory=list)
    """What the probes that have run could not see."""
    _harm: str | None = None

    def of_server(self, reader: Reader, baseline: StoredReadings) -> Iterator[ProbeResult]:
        if (reach := reader.shortfall(self.limited_by)) and reach not in self.notes and {*self.probes} & {*PROBES}:
            self.notes.append(reach)
        for probe in self.probes:
            outcome = self._outcome(probe, reader, baseline)
            yield ProbeResult(probe.name, outcome.verdict, outcome.evidence, str(reader.channel))

    def _outcome(self, probe: Probe[Any], reader: Reader, baseline: StoredReadings) -> ProbeOutcome:
        if self._harm:
            return ProbeOutcome("inconclusive", f"it was sent no request: {self._harm}")
        self.announce(f"{probe.name} on {reader.channel}")
        try:
            return judge_stored(probe, probe.measure(reader), baseline, reader.effort.floor)
        except WorkerHarmed as error:
            self._harm = error.message
            return ProbeOutcome("fail", error.in_one_line)
        except RequestFailed as error:
            # A server that is overloaded, or refuses a request, has not answered wrongly.
            return ProbeOutcome("fail" if error.status == 500 else "inconclusive", error.message)
        except Dsv4Error as error:
            return ProbeOutcome("inconclusive", error.in_one_line)

    def of_fleet(self, fleet: Fleet, observation: FleetObservation) -> Iterator[ProbeResult]:
        """One group after the other, so that the rest are left alone. `observation` is of all workers."""
        well = {each.worker: each for each in observation.workers if not _obstacle(observation, each.worker)}
        tested: set[Worker] = set()
        for worker in fleet.inventory.chosen:
            if worker in tested:
                continue
            group = _group_for(fleet, observation, well, worker, tested) if worker in well else None
            if group is None:
                why = _obstacle(observation, worker) or "no worker of the other role is up and can take its KV"
                yield from (ProbeResult(each.name, "inconclusive", why, worker.name, [worker]) for each in self.probes)
                continue
            tested.update(group.workers)
            yield from self._of_group(fleet, group, [well[each] for each in group.workers])

    def _of_group(self, fleet: Fleet, group: Group, observed: Sequence[WorkerObservation]) -> Iterator[ProbeResult]:
        effort = self.adjust(Effort(group.settings.parity_max_tokens, group.settings.parity_floor))
        reader = Reader(GroupChannel(fleet, group), traits_of_group(observed).beside_users(), effort)
        releases = {each.release for each in observed}
        release = releases.pop() if len(releases) == 1 else None
        for result in self.of_server(reader, self.baseline_of(fleet, release) if release else {}):
            yield replace(result, workers=group.workers)


def _obstacle(observation: FleetObservation, worker: Worker) -> str | None:
    if (run := observation.rollout) and run.outcome != "held":
        return f"a {run.noun} is under way, whose drains and timings our requests would disturb"
    observed = next((each for each in observation.workers if each.worker == worker), None)
    if observed is None:
        return observation.unreachable[worker]
    if observed.facts.effective is None:
        return observed.why_missing("effective")
    return f"it is not healthy: {observed.facts.health_problem}" if observed.facts.health_problem else None


def _group_for(
    fleet: Fleet,
    observation: FleetObservation,
    well: Mapping[Worker, WorkerObservation],
    worker: Worker,
    tested: set[Worker],
) -> Group | None:
    mine = well[worker]
    is_mixed = any(each.unfinished for each in observation.stores)

    def fits(other: WorkerObservation) -> bool:
        """KV of another layout crashes a decode worker, and this one has users."""
        is_known = fleet.topology.compatibility(live_wire([mine.facts]), live_wire([other.facts])).verdict == "yes"
        return is_known and not (is_mixed and other.release != mine.release)

    def preference(other: WorkerObservation) -> tuple[bool, ...]:
        return other.worker.host not in fleet.inventory.selected, other.release != mine.release, other.worker in tested

    partners = sorted(
        (each for each in well.values() if each.worker.role != worker.role and fits(each)), key=preference
    )
    return next(iter(fleet.topology.groups([worker, *(each.worker for each in partners)])), None)
