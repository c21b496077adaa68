"""No conformance case is worse than it was."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from orchestrator.audit.checks.encoding import OTHER_MODEL
from orchestrator.encoding import CaseResult, load_cases
from orchestrator.errors import CannotTell
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult, GateVerdict
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Comparison
from orchestrator.wording import some

_SOUND = ("pass", "info")
# Stock SGLang 0.5.13 breaks this rule in every case that has tools, which would hide any new fault in those.
_SCHEMAS = "tool-schemas"


class WorkerCases(BaseModel):
    name: str
    role: str
    results: list[CaseResult] | None
    gap: str
    """Why there are no results, if there are none."""
    is_other_model: bool = False


class CaseStatuses(BaseModel):
    statuses: dict[str, dict[str, str]]
    """By role and case."""
    right_but_for_schemas: dict[str, list[str]] = {}
    """By role."""
    workers: list[WorkerCases] = Field([], exclude=True)
    """Not stored: a case's diff can quote a user's saved request."""


class PromptEncoding(Comparison[CaseStatuses]):
    name = "encoding"
    fails_if = "A case that passed before now fails, or one that was wrong only in its tool schemas has another fault"
    observes = ("encoding",)
    measurement = CaseStatuses

    def measure(self, candidate: Candidate, baseline: CaseStatuses | None) -> CaseStatuses:
        workers = [
            WorkerCases(
                name=observed.worker.name,
                role=observed.worker.role,
                results=observed.conformance.results if observed.conformance else None,
                gap=observed.why_missing("effective", "encoding"),
                is_other_model=bool(observed.conformance and observed.conformance.is_other_model),
            )
            for observed in candidate.observation.workers
        ]
        return summarise(workers)

    def fault_in(self, baseline: CaseStatuses) -> str | None:
        statuses = {status for by_case in baseline.statuses.values() for status in by_case.values()}
        if statuses <= {"unknown"}:
            raise CannotTell("the good end's prompts could not be judged", "dsv4ops audit --only encoding tells why")
        return "no case passes" if statuses.isdisjoint(_SOUND) else None

    def judge(self, now: CaseStatuses, baseline: CaseStatuses, settings: Settings) -> GateResult:
        had_cases = any(baseline.statuses.values())
        if now.workers and all(worker.is_other_model for worker in now.workers):
            return self.says("fail" if had_cases else "not-applicable", OTHER_MODEL)
        changes = _Changes()
        for worker in now.workers:
            changes.add(worker, baseline)
        return self.says(*changes.verdict())


@dataclass
class _Changes:
    """How the workers' cases differ from the baseline's."""

    broken: dict[str, CaseResult] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    newer: set[str] = field(default_factory=set)
    """Shipped cases that fail, and that the baseline lacks. It must stay usable when an upgrade brings more cases."""
    sound_before: list[int] = field(default_factory=list)
    sound_now: list[int] = field(default_factory=list)
    total: int = 0

    def add(self, worker: WorkerCases, baseline: CaseStatuses) -> None:
        earlier = baseline.statuses.get(worker.role, {})
        if worker.results is None:
            self.unknown.append(f"{worker.name}: {worker.gap}")
            return
        if set(earlier.values()) <= {"unknown"}:
            self.unknown.append(f"{worker.name}: the baseline has no cases")
            return
        watched = [result for result in worker.results if earlier.get(result.case) in _SOUND]
        failing = [result for result in worker.results if result.status == "fail"]
        nearly_right = baseline.right_but_for_schemas.get(worker.role, ())
        self.broken |= {result.case: result for result in watched if result.status == "fail"}
        self.broken |= {each.case: each for each in failing if each.case in nearly_right and each.rule != _SCHEMAS}
        self.unknown += [f"{worker.name}: {each.case}: {each.message}" for each in watched if each.status == "unknown"]

        # A case that the baseline could not judge may well have passed then.
        unjudged = [result.case for result in failing if earlier.get(result.case, "unknown") == "unknown"]
        self.newer |= {case.name for case in load_cases() if case.name in unjudged and case.name not in earlier}
        if unexplained := [name for name in unjudged if name not in self.newer]:
            self.unknown.append(f"{worker.name}: the baseline did not judge cases that fail now: {some(unexplained)}")
        self.total = len(worker.results)
        self.sound_before.append(len(watched))
        self.sound_now.append(self.total - len(failing))

    def verdict(self) -> tuple[GateVerdict, str]:
        if self.broken:
            first = next(iter(self.broken.values()))
            lead = f"cases have a fault that they did not have before: {some(list(self.broken))}"
            return "fail", f"{lead}\n{first.message}\n{first.diff}".strip()
        if self.unknown:
            return "inconclusive", self.unknown[0]
        before, now = min(self.sound_before), min(self.sound_now)
        if not before:
            return "not-applicable", "no case passed before"
        text = f"{now} of {self.total} cases pass, {before} did before, and none of those fails now"
        if self.newer:
            text += f"\nthe baseline is older than these cases, which fail: {some(sorted(self.newer))}"
        return "pass", text


def summarise(workers: list[WorkerCases]) -> CaseStatuses:
    statuses: dict[str, dict[str, str]] = {}
    nearly: dict[str, list[str]] = {}
    for worker in workers:
        if worker.results is not None:
            statuses[worker.role] = {result.case: result.status for result in worker.results}
            nearly[worker.role] = [
                each.case for each in worker.results if (each.status, each.rule) == ("fail", _SCHEMAS)
            ]
    return CaseStatuses(statuses=statuses, right_but_for_schemas=nearly, workers=workers)
