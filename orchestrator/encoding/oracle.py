"""Judging the token ids that a worker built against the references."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from orchestrator.encoding import bundled, recipe
from orchestrator.encoding.cases import Case
from orchestrator.encoding.chat import REVISIONS, Chat, NoReference
from orchestrator.encoding.controls import THINK
from orchestrator.encoding.diagnose import Diagnosis, diagnose, differ_in_style_only, has_effort_text
from orchestrator.encoding.diff import common_length, first_difference
from orchestrator.encoding.readings import readings
from orchestrator.encoding.rules import RULES, patches_for
from orchestrator.encoding.vocabulary import PromptPiece, load_vocabulary
from orchestrator.errors import BadInput

# The request itself was at fault or crashed the handler. Any other status says nothing about encoding.
_REFUSALS = (400, 422, 500)
_THINK = PromptPiece(THINK, control=True)


@dataclass(frozen=True)
class CaseResult:
    case: str
    rule: str
    status: Literal["pass", "fail", "info", "unknown"]
    message: str = ""
    diff: str = ""
    fixed_by: tuple[str, ...] = ()
    digest: str = ""
    """Of the worker's ids; empty if it gave none."""


@dataclass(frozen=True)
class Vectors:
    """The checkpoint's own test vectors, run through its own encoder."""

    total: int = 0
    failed: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Expected:
    ids: list[int]
    deliberate: str | None


class Oracle:
    """`checkpoint` is what remote.checkpoint.inspect returned for the plan of the cases to judge."""

    def __init__(self, tokenizer: Path, checkpoint: Mapping[str, Any], default_revision: str = "preview") -> None:
        if default_revision not in REVISIONS:
            raise BadInput(f'unknown checkpoint revision "{default_revision}"', f"use one of: {', '.join(REVISIONS)}")
        self._vocabulary = load_vocabulary(tokenizer)
        self._prompts: Mapping[str, str] = checkpoint.get("prompts") or {}
        self.revision: str = checkpoint.get("revision") or default_revision
        self.has_encoder: bool = checkpoint.get("revision") is not None
        """Whether the checkpoint's encoder ran. If not, recipe stands in for it."""
        self.encoder_problem: str | None = checkpoint.get("problem")
        vectors = checkpoint.get("vectors") or {}
        self.vectors = Vectors(vectors.get("total", 0), tuple(vectors.get("failed", ())))

    def judge(self, cases: Sequence[Case], observed: Mapping[str, Any]) -> list[CaseResult]:
        """`observed` is what remote.prompts.collect returned."""
        answers = observed.get("answers") or {}
        # A worker that refuses even the plainest request has some other trouble.
        serving = len(answers) < 2 or any("ids" in answer for answer in answers.values())
        unasked = {"status": 0, "error": observed.get("stopped") or "it was not asked"}
        return [self._judge(case, answers.get(case.name, unasked), serving) for case in cases]

    def _judge(self, case: Case, answer: Mapping[str, Any], serving: bool) -> CaseResult:
        if "ids" not in answer:
            return self._judge_error(case, answer, serving)
        ids = answer["ids"]
        result = CaseResult(case.name, case.rule, "pass", digest=hashlib.sha256(repr(ids).encode()).hexdigest()[:16])
        references = self._references(case)
        match = next((reference for reference in references if self._agree(case, reference.ids, ids)), None)
        if match and match.deliberate:
            return replace(result, status="info", message=f"{match.deliberate}.")
        if match:
            return self._judge_reply(result, ids, answer) if case.rule == "reply-split" else result
        if not references:
            return replace(result, status="unknown", message="No reference encoder accepts this request.")
        return self._explain(case, result, references, ids)

    def _references(self, case: Case) -> list[_Expected]:
        found = []
        for reading in readings(case.chat, case.oracle == "either"):
            if case.oracle != "bundled" or not self.has_encoder:
                with suppress(NoReference):
                    ids = recipe.encode(reading.chat, self.revision, self._vocabulary)
                    found.append(_Expected(ids, reading.deliberate))
            if case.oracle == "bundled" or (case.oracle == "either" and bundled.is_sound(reading.chat)):
                text = self._prompts.get(bundled.key(bundled.call(reading.chat)))
                if text is not None:
                    found.append(_Expected(self._vocabulary.encode(text), reading.deliberate))
        return found

    def _agree(self, case: Case, expected: list[int], actual: list[int]) -> bool:
        if expected == actual or case.oracle != "either":
            return expected == actual
        return differ_in_style_only(self._vocabulary.pieces(expected), self._vocabulary.pieces(actual))

    def _explain(self, case: Case, result: CaseResult, references: list[_Expected], ids: list[int]) -> CaseResult:
        actual = self._vocabulary.pieces(ids)
        candidates = []
        for reference in references:
            expected = self._vocabulary.pieces(reference.ids)
            candidates.append((reference.ids, expected, diagnose(expected, actual, bool(case.chat.tools))))
        # The nearest reference: one with a known kind of difference, else the one that agrees for longest.
        wanted, expected, diagnosis = max(
            candidates, key=lambda candidate: (candidate[2].rule is not None, common_length(candidate[0], ids))
        )
        if diagnosis.rule == "tool-schemas" and not self._recipe_accepts(case.chat):
            return replace(result, status="info", message="SGLang rewrites a tool that deepseek-recipe would refuse.")
        position = common_length(wanted, ids)
        where = f"{len(ids)} tokens, expected {len(wanted)}; the first {position} agree"
        if diagnosis.schemas_too:
            where += "; apart from the tool schemas:"
        lines = first_difference(expected, diagnosis.actual, show_text=case.synthetic)
        if diagnosis.rule in ("tokenizer", "control-tokens"):
            where = f"same text, other ids: {where}"
        if not lines and case.synthetic:
            lines = f"expected: ids {wanted[position : position + 6]}\nactual:   ids {ids[position : position + 6]}"
        rules = _blame(case, expected, diagnosis)
        failure = _broken(result, rules[0], "the worker's prompt differs")
        return replace(failure, diff=f"{where}\n{lines}".strip(), fixed_by=patches_for(rules))

    def _judge_reply(self, result: CaseResult, ids: list[int], answer: Mapping[str, Any]) -> CaseResult:
        thinking = self._vocabulary.pieces(ids[-1:]) == [_THINK]
        wrong = "content" if thinking else "reasoning_content"
        if wrong not in answer.get("reply_in", ()):
            return result
        return _broken(
            result,
            result.rule,
            f"the prompt {'opens' if thinking else 'closes'} it, yet the first token came as {wrong}",
        )

    def _judge_error(self, case: Case, answer: Mapping[str, Any], serving: bool) -> CaseResult:
        status = answer["status"]
        # A server's complaint can quote the request.
        said = answer["error"] if case.synthetic or not status else f"HTTP {status}"
        result = CaseResult(case.name, case.rule, "unknown", f"The worker gave no prompt: {said}")
        if status not in _REFUSALS or not serving:
            return result
        if status == 400 and (reason := self._may_refuse(case)):
            return replace(result, status="info", message=f"SGLang may refuse {reason}, and does: {said}")
        return _broken(result, case.rule, f"the worker refuses the request ({said})")

    def _may_refuse(self, case: Case) -> str | None:
        contents = (message.get("content") for message in case.request["messages"])
        if any(part["type"] != "text" for content in contents if isinstance(content, list) for part in content):
            return "media sent to a text model"
        return None if self._recipe_accepts(case.chat) else "what deepseek-recipe refuses"

    def _recipe_accepts(self, chat: Chat) -> bool:
        try:
            recipe.encode(chat, self.revision, self._vocabulary)
        except NoReference:
            return False
        return True


def _blame(case: Case, expected: list[PromptPiece], diagnosis: Diagnosis) -> list[str]:
    """The rule to name, then any other that has a part in the difference."""
    rules = [diagnosis.rule or case.rule]
    # A request field that the worker ignores looks like a fault in what that field should have brought.
    match case.rule, diagnosis.rule:
        case "reasoning-alias", "reasoning-with-tools" if diagnosis.actual.count(_THINK) == expected.count(_THINK):
            rules.insert(0, case.rule)
        case "thinking-switches", "effort-text" if not has_effort_text(diagnosis.actual):
            rules.insert(0, case.rule)
    return [*rules, "tool-schemas"] if diagnosis.schemas_too else rules


def _broken(result: CaseResult, rule: str, how: str) -> CaseResult:
    message = f"{RULES[rule].statement}; {how}."
    return replace(result, rule=rule, status="fail", message=message, fixed_by=RULES[rule].fixed_by)
