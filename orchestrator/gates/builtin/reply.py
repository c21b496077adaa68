"""No scripted reply is read worse than it was."""

from pydantic import BaseModel, Field

from orchestrator.audit.checks.reply import OTHER_MODEL
from orchestrator.encoding.replies import ReplyResult
from orchestrator.errors import CannotTell
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Comparison
from orchestrator.wording import some


class Misreads(BaseModel):
    wrong: dict[str, list[str]] = {}
    """For each script that was judged, the ways of asking that gave a wrong reply."""
    gap: str = ""
    """Why none was judged."""
    diffs: dict[str, str] = Field(default={}, exclude=True)


class ReplyParsing(Comparison[Misreads]):
    name = "reply"
    fails_if = "A scripted reply is misread, whole or at some cut, that was read rightly before"
    observes = ("reply",)
    measurement = Misreads
    needs_baseline = False

    def measure(self, candidate: Candidate, baseline: Misreads | None) -> Misreads:
        observed = next(each for each in candidate.observation.workers if each.worker == candidate.group.responder)
        if observed.conformance is None:
            return Misreads(gap=observed.why_missing("effective", "encoding"))
        return (
            Misreads(gap=OTHER_MODEL) if observed.conformance.is_other_model else misreads(observed.conformance.replies)
        )

    def fault_in(self, baseline: Misreads) -> str | None:
        if baseline.gap:
            raise CannotTell(f"the good end's replies could not be judged: {baseline.gap}")
        return None

    def judge(self, now: Misreads, baseline: Misreads, settings: Settings) -> GateResult:
        if baseline.gap:
            return self.says("not-applicable", f"no reply could be judged before: {baseline.gap}")
        if now.gap:
            return self.says("inconclusive", now.gap)
        if unparsed := sorted(baseline.wrong.keys() - now.wrong.keys()):
            return self.says("fail", f"it has lost a parser that these replies need: {some(unparsed)}")
        if worse := [name for name, ways in baseline.wrong.items() if set(now.wrong[name]) - set(ways)]:
            return self.says(
                "fail",
                f"replies are misread that were not before: {some(worse)}\n{now.diffs.get(worse[0], '')}".strip(),
            )
        right, before = (sum(not ways for ways in each.wrong.values()) for each in (now, baseline))
        return self.says(
            "pass", f"{right} of {len(now.wrong)} replies are right at every cut, and {before} were before"
        )


def misreads(results: list[ReplyResult]) -> Misreads:
    if gap := next((result.message for result in results if result.status == "unknown"), None):
        return Misreads(gap=gap)
    wrong = {result.script: list(result.wrong) for result in results}
    return Misreads(wrong=wrong, diffs={result.script: result.diff for result in results})
