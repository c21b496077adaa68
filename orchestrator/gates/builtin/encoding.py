"""No conformance case is worse than it was."""

from pydantic import BaseModel, Field

from orchestrator.audit.checks.encoding import OTHER_MODEL
from orchestrator.encoding import CaseResult, load_cases
from orchestrator.errors import CannotTell
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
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
        broken: dict[str, CaseResult] = {}
        newer: set[str] = set()
        unknown, sound_before, sound_now = [], [], []
        for worker in now.workers:
            earlier = baseline.statuses.get(worker.role, {})
            if worker.results is None:
                unknown.append(f"{worker.name}: {worker.gap}")
                continue
            if set(earlier.values()) <= {"unknown"}:
                unknown.append(f"{worker.name}: the baseline has no cases")
                continue
            watched = [result for result in worker.results if earlier.get(result.case) in _SOUND]
            for result in watched:
                if result.status == "fail":
                    broken[result.case] = result
                elif result.status == "unknown":
                    unknown.append(f"{worker.name}: {result.case}: {result.message}")
            for result in worker.results:
                was_nearly_right = result.case in baseline.right_but_for_schemas.get(worker.role, ())
                if was_nearly_right and result.status == "fail" and result.rule != _SCHEMAS:
                    broken[result.case] = result
            # A case that the baseline could not judge may well have passed then.
            unjudged = [result for result in worker.results if earlier.get(result.case, "unknown") == "unknown"]
            failing = [result.case for result in unjudged if result.status == "fail"]
            # A stored baseline must stay usable when an upgrade of dsv4ops brings more cases.
            newer |= {case.name for case in load_cases() if case.name in failing and case.name not in earlier}
            if failing := [name for name in failing if name not in newer]:
                unknown.append(f"{worker.name}: the baseline did not judge cases that fail now: {some(failing)}")
            sound_before.append(len(watched))
            sound_now.append(sum(result.status != "fail" for result in worker.results))
            total = len(worker.results)

        if broken:
            first = next(iter(broken.values()))
            text = (
                f"cases have a fault that they did not have before: {some(list(broken))}\n{first.message}\n{first.diff}"
            )
            return self.says("fail", text.strip())
        if unknown:
            return self.says("inconclusive", unknown[0])
        if not min(sound_before):
            return self.says("not-applicable", "no case passed before")
        text = f"{min(sound_now)} of {total} cases pass, {min(sound_before)} did before, and none of those fails now"
        if newer:
            text += f"\nthe baseline is older than these cases, which fail: {some(sorted(newer))}"
        return self.says("pass", text)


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
