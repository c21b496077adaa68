"""The tests of a trial on a pair: the operator's command, or one of a rollout's gates."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from orchestrator.bisect.driver import TrialResult, UnusableTest
from orchestrator.bisect.journal import BisectState
from orchestrator.bisect.search.space import GOOD_END, Chosen, TrialVerdict
from orchestrator.bisect.trials.script import Script
from orchestrator.encoding import Case
from orchestrator.errors import CannotTell, did_you_mean
from orchestrator.fleet.declared import keys
from orchestrator.fleet.model import Inventory, Pair
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates import NAMES, measurements
from orchestrator.gates.builtin import audited, check, command, generation, latency, parity, recall
from orchestrator.gates.measurements import Measurements
from orchestrator.gates.suite import COMPARISONS, compare
from orchestrator.observe.gather import gather, require_all
from orchestrator.observe.observation import FleetObservation
from orchestrator.probes.probe import Probe
from orchestrator.rollout.run.transaction import Fleet
from orchestrator.stack import Release

Judgement = Callable[[], TrialResult]
"""Needs the pair no more, so it can wait for a baseline while the pair moves on."""
BOOT_GATES = ("start", "generation")
"""With these, a set that does not build or boot is the regression sought."""
_WITH_USERS = {
    "soak": "it judges users' requests, and no user may reach a trial build",
    "mixed-pairs": "it pairs the build with workers that serve users, which a trial build could crash",
}
_VERDICTS: dict[str, TrialVerdict] = {"pass": "good", "fail": "bad"}


@dataclass(frozen=True, eq=False)
class Stand:
    """A pair that runs one trial's release."""

    fleet: Fleet
    pair: Pair
    chosen: Chosen
    release: Release

    @property
    def host(self) -> str:
        return self.pair.decode.host

    @property
    def probe(self) -> Probe:
        return Probe(self.fleet.sessions, self.pair)

    def read(self, *parts: str, cases: Sequence[Case] = ()) -> FleetObservation:
        return require_all(gather(self.fleet.sessions, self.pair.workers, parts, cases=cases))

    def as_rollout(self) -> Fleet:
        """The fleet as the gates know it: with one release, though other pairs may be trying others."""
        own = {patch.name: patch.check for patch in self.release.patches if patch.check}
        return replace(self.fleet, run=self.fleet.run.model_copy(update={"release": self.release.id, "checks": own}))


class Judge(Protocol):
    @property
    def needs_start(self) -> bool: ...

    @property
    def lacks_baseline(self) -> bool: ...

    def observe(self, stand: Stand, stop: threading.Event) -> Judgement: ...


@dataclass(frozen=True)
class ScriptJudge:
    script: Script
    needs_start: bool = True
    lacks_baseline: bool = False

    def observe(self, stand: Stand, stop: threading.Event) -> Judgement:
        model = measurements.describe(stand.read()).model
        with command.forwarded(stand.probe, model) as url:
            variables = {**command.client_variables(url, model), "DSV4OPS_RELEASE": stand.release.id}
            result = self.script.judge(stand.chosen, variables, keys(stand.pair.decode).values(), stop)
        return lambda: result


def require_gate(name: str, inventory: Inventory) -> None:
    known = [gate for gate in ("start", *NAMES, *sorted(inventory.own_gates)) if gate not in _WITH_USERS]
    if name in _WITH_USERS:
        raise UnusableTest(f"--gate {name} cannot test a trial: {_WITH_USERS[name]}", "send such requests with --run")
    if name not in known:
        raise UnusableTest(f'--gate: there is no gate "{name}"', did_you_mean(name, known) or ", ".join(known))


@dataclass(frozen=True)
class PlainGate:
    """A gate that needs no baseline."""

    name: str
    lacks_baseline: bool = False

    @property
    def needs_start(self) -> bool:
        return self.name != "check"

    def observe(self, stand: Stand, stop: threading.Event) -> Judgement:
        result = TrialResult("good", "it starts") if self.name == "start" else _result(self._judge(stand, stop))
        return lambda: result

    def _judge(self, stand: Stand, stop: threading.Event) -> GateResult:
        match self.name:
            case "check":
                return check.judge(stand.as_rollout(), stand.pair.workers)
            case "identity":
                return audited.identity(stand.as_rollout(), stand.pair.workers)
            case "env":
                return audited.env(stand.read("env"))
            case "logging":
                return audited.logging(stand.read("logging"))
            case "generation":
                return generation.judge(stand.fleet.sessions, [stand.pair])
        if (line := stand.pair.decode.settings.gate_commands.get(self.name)) is None:
            raise UnusableTest(f'{stand.host} has no "{self.name}" in its dsv4_gate_commands', "choose with --limit")
        model = measurements.describe(stand.read()).model
        result = command.judge(self.name, line, stand.probe, model, stand.release.id, stop)
        if result.verdict == "inconclusive" and stand.chosen == GOOD_END:
            raise UnusableTest(f"the gate {self.name} cannot judge the good end: {result.evidence}")
        return result


@dataclass(frozen=True)
class ComparingGate:
    """A gate whose baseline is the good end, whatever the fleet runs."""

    name: str
    state: BisectState
    cases: Sequence[Case]
    needs_start: bool = True

    @property
    def lacks_baseline(self) -> bool:
        return self.state.baseline is None

    def observe(self, stand: Stand, stop: threading.Event) -> Judgement:
        if self.lacks_baseline and stand.chosen == GOOD_END:
            result = self._establish(stand)
            return lambda: result
        if self.name == "encoding":
            observation = stand.read("encoding", cases=self.cases)
            return lambda: _result(
                audited.encoding(observation, before.encoding if (before := self._before()) else None)
            )
        now, before = measurements.describe(stand.read()), self._before()
        gate = compare(self.name, stand.probe, now, before)
        return lambda: _result(gate if before or now.problems else self._compare_later(stand, now) or gate)

    def _before(self) -> Measurements | None:
        return Measurements.model_validate_json(self.state.baseline) if self.state.baseline else None

    def _establish(self, stand: Stand) -> TrialResult:
        measured = measurements.measure(stand.probe, self.cases, [self.name])
        if problem := measured.problems.get(self.name):
            return TrialResult("bad", problem)
        if self.name == "encoding":
            statuses = {status for by_case in measured.encoding.values() for status in by_case.values()}
            if statuses <= {"unknown"}:
                raise CannotTell(
                    "the good end's prompts could not be judged", "dsv4ops audit --only encoding tells why"
                )
        self.state.baseline = measured.model_dump_json()
        if self.name == "encoding" and statuses.isdisjoint({"pass", "info"}):
            return TrialResult("bad", "no case passes")
        return TrialResult("good", "measured as the baseline")

    def _compare_later(self, stand: Stand, now: Measurements) -> GateResult | None:
        before, settings = self._before(), stand.pair.decode.settings
        if before is None:
            return None
        if self.name == "parity":
            return parity.judge("parity", now.traces, before.traces, parity.noise(before.traces), settings.parity_floor)
        if self.name == "recall":
            return recall.judge(now.recalled, before.recalled)
        return latency.judge(now.seconds, before.seconds, settings.latency_max_ratio)


def gate_judge(name: str, state: BisectState, cases: Sequence[Case]) -> Judge:
    return ComparingGate(name, state, cases) if name in ("encoding", *COMPARISONS) else PlainGate(name)


def _result(gate: GateResult) -> TrialResult:
    return TrialResult(_VERDICTS.get(gate.verdict, "skip"), gate.evidence)
