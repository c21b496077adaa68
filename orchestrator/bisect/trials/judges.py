"""The tests of a trial on a group: the operator's command, or one of a rollout's gates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from orchestrator.bisect.driver import TrialResult, UnusableTest
from orchestrator.bisect.journal import BisectState
from orchestrator.bisect.search.space import GOOD_END, Chosen, TrialVerdict
from orchestrator.bisect.trials.script import Script
from orchestrator.errors import did_you_mean
from orchestrator.fleet.declared import keys
from orchestrator.fleet.model import Inventory
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates import measurements
from orchestrator.gates.builtin.command import OwnCommand
from orchestrator.gates.builtin.generation import Generation
from orchestrator.gates.builtin.parity import Parity
from orchestrator.gates.builtin.recall import Recall
from orchestrator.gates.builtin.replay import SavedRequests
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.examine import compare, examine, measure_baseline
from orchestrator.gates.gate import Comparison, Gate, Phase
from orchestrator.gates.measurements import Measurements
from orchestrator.gates.registry import START, Suite
from orchestrator.probes.relay import forwarded

Judgement = Callable[[], TrialResult]
"""Needs the group no more, so it can wait for a baseline while the group moves on."""
BOOT_GATES = (START, Generation.name)
"""With these, a set that does not build or boot is the regression sought."""
_ALSO_NEED_PARITY = (SavedRequests.name, Recall.name)
"""Their culprits change the model's outputs, so the canary of the fix needs the good end as its baseline for parity."""
_INVOLVES_USERS = {
    Phase.ON_TRAFFIC: "it judges users' requests, and no user may reach a trial build",
    Phase.BESIDE_OLD: "it pairs the build with workers that serve users, which a trial build could crash",
}
_VERDICTS: dict[str, TrialVerdict] = {"pass": "good", "fail": "bad"}


class Judge(Protocol):
    @property
    def needs_start(self) -> bool: ...

    @property
    def lacks_baseline(self) -> bool: ...

    def test(self, candidate: Candidate, chosen: Chosen) -> Judgement: ...


def require_gate(name: str, inventory: Inventory, suite: Suite) -> None:
    for gate in suite.gates:
        if gate.name == name and gate.phase in _INVOLVES_USERS:
            why = _INVOLVES_USERS[gate.phase]
            raise UnusableTest(f"--gate {name} cannot test a trial: {why}", "send such requests with --run")
    usable = [gate.name for gate in suite.gates if gate.phase not in _INVOLVES_USERS]
    known = [START, *usable, *sorted(inventory.own_gates)]
    if name not in known:
        raise UnusableTest(f'--gate: there is no gate "{name}"', did_you_mean(name, known) or ", ".join(known))


def gate_judge(name: str, state: BisectState, suite: Suite) -> Judge:
    if name == START:
        return _StartJudge()
    for gate in suite.gates:
        if gate.name == name:
            return _ComparingJudge(gate, suite, state) if isinstance(gate, Comparison) else _PlainJudge(gate, suite)
    return _OwnGateJudge(name)


@dataclass(frozen=True)
class ScriptJudge:
    script: Script
    needs_start = True
    lacks_baseline = False

    def test(self, candidate: Candidate, chosen: Chosen) -> Judgement:
        secrets = keys(candidate.group.responder).values()
        with forwarded(candidate.channel, candidate.measured.model) as client:
            variables = {**client, "DSV4OPS_RELEASE": candidate.release}
            result = self.script.judge(chosen, variables, secrets, candidate.stop)
        return lambda: result


class _StartJudge:
    """A set that does not start never gets as far as its test."""

    needs_start = True
    lacks_baseline = False

    def test(self, candidate: Candidate, chosen: Chosen) -> Judgement:
        return lambda: TrialResult("good", "it starts")


@dataclass(frozen=True)
class _PlainJudge:
    gate: Gate
    suite: Suite
    lacks_baseline = False

    @property
    def needs_start(self) -> bool:
        return self.gate.phase is not Phase.STOPPED

    def test(self, candidate: Candidate, chosen: Chosen) -> Judgement:
        result = examine(self.gate, _prepared(candidate, self.gate, self.suite), baseline=None)
        return lambda: _as_trial_result(result)


@dataclass(frozen=True)
class _OwnGateJudge:
    """A command of dsv4_gate_commands, which can differ between workers."""

    name: str
    needs_start = True
    lacks_baseline = False

    def test(self, candidate: Candidate, chosen: Chosen) -> Judgement:
        responder = candidate.group.responder
        line = responder.settings.gate_commands.get(self.name)
        if line is None:
            message = f'{responder.host} has no "{self.name}" in its dsv4_gate_commands'
            raise UnusableTest(message, "choose with --limit")
        result = examine(OwnCommand(self.name, line), candidate, baseline=None)
        if result.verdict == "inconclusive" and chosen == GOOD_END:
            raise UnusableTest(f"the gate {self.name} cannot judge the good end: {result.evidence}")
        return lambda: _as_trial_result(result)


@dataclass(frozen=True)
class _ComparingJudge:
    """Its baseline is the good end, whatever the fleet runs."""

    gate: Comparison[Any]
    suite: Suite
    state: BisectState
    needs_start = True

    @property
    def lacks_baseline(self) -> bool:
        return self.state.baseline is None

    def test(self, candidate: Candidate, chosen: Chosen) -> Judgement:
        candidate = _prepared(candidate, self.gate, self.suite)
        baseline = self._baseline()
        if baseline is None and chosen == GOOD_END:
            established = self._establish(candidate)
            return lambda: established
        result = examine(self.gate, candidate, baseline)
        if baseline or candidate.measured.problems:
            return lambda: _as_trial_result(result)
        now, settings = candidate.measured, candidate.group.settings
        return lambda: _as_trial_result(compare(self.gate, now, self._baseline(), settings))

    def _baseline(self) -> Measurements | None:
        return measurements.parse(self.state.baseline) if self.state.baseline else None

    def _establish(self, candidate: Candidate) -> TrialResult:
        gates = [self.gate]
        if self.gate.name in _ALSO_NEED_PARITY:
            gates += [gate for gate in self.suite.gates if isinstance(gate, Parity)]
        measured = measure_baseline(gates, candidate)
        if problem := measured.problems.get(self.gate.name):
            return TrialResult("bad", problem)
        fault = self.gate.fault_in(measured.of(self.gate.name, self.gate.measurement))
        self.state.baseline = measured.model_dump_json()
        return TrialResult("bad", fault) if fault else TrialResult("good", "measured as the baseline")


def _prepared(candidate: Candidate, gate: Gate, suite: Suite) -> Candidate:
    return replace(candidate, cases=suite.cases, observes=gate.observes)


def _as_trial_result(gate: GateResult) -> TrialResult:
    return TrialResult(_VERDICTS.get(gate.verdict, "skip"), gate.evidence)
