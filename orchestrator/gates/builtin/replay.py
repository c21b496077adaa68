"""The operator's saved requests, each at its full length."""

from orchestrator.encoding.cases import own_cases
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Comparison
from orchestrator.gates.probed import as_one, judge_probe
from orchestrator.probes.replay import ReplayReadings, RequestReplay


class SavedRequests(Comparison[ReplayReadings]):
    name = RequestReplay.name
    fails_if = "The [probe](verify.md) `replay` finds that part of a request in `cases/` is lost, and was not before"
    measurement = ReplayReadings
    needs_baseline = False

    def is_wanted(self, candidate: Candidate) -> bool:
        return bool(own_cases(candidate.cases))

    def measure(self, candidate: Candidate, baseline: ReplayReadings | None) -> ReplayReadings:
        cases = own_cases(candidate.cases)
        return RequestReplay(cases).measure(candidate.reader) if cases else ReplayReadings(by_name={})

    def judge_alone(self, now: ReplayReadings, settings: Settings) -> GateResult:
        return self.judge(now, ReplayReadings(by_name={}), settings)

    def judge(self, now: ReplayReadings, baseline: ReplayReadings, settings: Settings) -> GateResult:
        # A request that is too long for these workers is no reason to hold a release back.
        sent = ReplayReadings(by_name={name: each for name, each in now.by_name.items() if not each.obstacle})
        unsent = [f"{name} was not sent: {each.obstacle}" for name, each in now.by_name.items() if each.obstacle]
        if unsent and not sent.by_name:
            return self.says("not-applicable", "\n".join(unsent))
        outcome = judge_probe(RequestReplay([]), {self.name: sent}, {self.name: baseline}, settings.parity_floor)
        return as_one(self, [("", outcome)], unsent)
