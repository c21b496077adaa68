"""Judging the token ids that a worker built against the references."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from orchestrator.encoding import bundled, recipe
from orchestrator.encoding.cases import Case
from orchestrator.encoding.chat import REVISIONS, V4_REVISIONS, Chat, NoReference
from orchestrator.encoding.controls import THINK
from orchestrator.encoding.diagnose import Deviation, Diagnostician, differ_in_style_only, patches_for_all
from orchestrator.encoding.diff import common_length
from orchestrator.encoding.misreadings import ChatRequest, Pieces
from orchestrator.encoding.readings import readings
from orchestrator.encoding.rules import RULES
from orchestrator.encoding.vocabulary import PromptPiece, load_vocabulary
from orchestrator.errors import BadInput

NEEDS_REVISION = "Its prompt depends on the checkpoint's revision, which is not known."
# The request itself was at fault or crashed the handler. Any other status says nothing about encoding.
_REFUSALS = (400, 422, 500)
_THINK = PromptPiece(THINK, control=True)
_DIFFERS = "the worker's prompt differs"


@dataclass(frozen=True)
class CaseResult:
    case: str
    rule: str
    status: Literal["pass", "fail", "info", "unknown"]
    message: str = ""
    diff: str = ""
    fixed_by: tuple[str, ...] = ()
    """The shipped patches that together make it pass."""
    digest: str = ""
    """Of the worker's ids; empty if it gave none."""
    tokens: int = 0
    deviations: tuple[Deviation, ...] = ()
    """Each way in which a failing case is wrong. `rule`, `message` and `diff` tell of the first."""


@dataclass(frozen=True)
class Vectors:
    """The checkpoint's own test vectors, run through its own encoder."""

    total: int = 0
    failed: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Expected:
    ids: list[int]
    deliberate: str | None


@dataclass(frozen=True)
class _Failure:
    result: CaseResult
    deviations: list[Deviation]
    how: str = _DIFFERS
    """Said of the first deviation."""


class Oracle:
    """`checkpoint` is what remote.checkpoint.inspect returned for the plan of the cases to judge.

    If neither it nor `default_revision` tells the revision, a case is judged only where both of V4's agree.
    """

    def __init__(
        self, tokenizer: Path, checkpoint: Mapping[str, Any], default_revision: str | None = "preview"
    ) -> None:
        if default_revision not in (*REVISIONS, None):
            raise BadInput(f'unknown checkpoint revision "{default_revision}"', f"use one of: {', '.join(REVISIONS)}")
        self._vocabulary = load_vocabulary(tokenizer)
        self._prompts: Mapping[str, str] = checkpoint.get("prompts") or {}
        self.revision: str = revision_of(checkpoint, default_revision) or ""
        self.has_encoder: bool = checkpoint.get("revision") is not None
        """Whether the checkpoint's encoder ran. If not, recipe stands in for it."""
        self.is_known_to_recipe = bundled.is_known_to_recipe(checkpoint)
        self.encoder_problem: str | None = checkpoint.get("problem")
        vectors = checkpoint.get("vectors") or {}
        self.vectors = Vectors(vectors.get("total", 0), tuple(vectors.get("failed", ())))

    def judge(
        self, cases: Sequence[Case], observed: Mapping[str, Any], running: Collection[str] = ()
    ) -> list[CaseResult]:
        """`observed` is what remote.prompts.collect returned. No patch in `running`, the worker's own, is named."""
        if self.revision:
            return self._judge_all(cases, observed, running, self.revision)
        one, other = (self._judge_all(cases, observed, running, revision) for revision in V4_REVISIONS)
        return list(map(_where_both_agree, cases, one, other))

    def _judge_all(
        self, cases: Sequence[Case], observed: Mapping[str, Any], running: Collection[str], revision: str
    ) -> list[CaseResult]:
        unasked = {"status": 0, "error": observed.get("stopped") or "it was not asked"}
        answers = {case.name: (observed.get("answers") or {}).get(case.name, unasked) for case in cases}
        # A worker that refuses even the plainest request of an API has some other trouble.
        serving = {case.api for case in cases if "ids" in answers[case.name] or len(cases) == 1}
        judged = [
            self._judge(case, answers[case.name], running, revision)
            if "ids" in answers[case.name]
            else self._judge_error(case, answers[case.name], case.api in serving, revision)
            for case in cases
        ]
        general = _general_faults(cases, judged)
        return [_failed(each, general, running) if isinstance(each, _Failure) else each for each in judged]

    def _judge(
        self, case: Case, answer: Mapping[str, Any], running: Collection[str], revision: str
    ) -> CaseResult | _Failure:
        ids = answer["ids"]
        result = CaseResult(case.name, case.rule, "pass", digest=digest_of(ids), tokens=len(ids))
        references = self._references(case, revision)
        match = next((reference for reference in references if self._agree(case, reference.ids, ids)), None)
        if match and match.deliberate:
            return replace(result, status="info", message=f"{match.deliberate}.")
        if match:
            return self._judge_reply(result, ids, answer) if case.rule == "reply-split" else result
        if not (references or self.is_known_to_recipe):
            why = "Only deepseek-recipe could judge it, and that does not know this checkpoint's markup."
            return replace(result, status="info", message=why)
        if not references:
            return replace(result, status="unknown", message="No reference encoder accepts this request.")
        wanted = max((reference.ids for reference in references), key=lambda each: common_length(each, ids))
        deviations = self._deviations(case, wanted, ids, running, revision)
        if [each.rule for each in deviations] == ["tool-schemas"] and not self._recipe_accepts(case.chat, revision):
            return replace(result, status="info", message="SGLang rewrites a tool that deepseek-recipe would refuse.")
        where = f"{len(ids)} tokens, expected {len(wanted)}; the first {common_length(wanted, ids)} agree"
        if deviations[0].rule in ("tokenizer", "control-tokens"):
            where = f"same text, other ids: {where}"
        return _Failure(replace(result, diff=where), deviations)

    def _references(self, case: Case, revision: str) -> list[_Expected]:
        """The checkpoint's own encoder is asked only for the case as it was written, and under its own revision."""
        found = []
        for reading in readings(case.chat, case.oracle == "either"):
            own = self._prompts.get(bundled.key(bundled.call(reading.chat))) if revision == self.revision else None
            is_wanted = case.oracle == "either" or not self.is_known_to_recipe
            if own is not None and (case.oracle == "bundled" or (is_wanted and bundled.is_sound(reading.chat))):
                found.append(_Expected(self._vocabulary.encode(own), reading.deliberate))
            if self.is_known_to_recipe and (case.oracle != "bundled" or own is None):
                with suppress(NoReference):
                    found.append(_Expected(recipe.encode(reading.chat, revision, self._vocabulary), reading.deliberate))
        return found

    def _agree(self, case: Case, expected: list[int], actual: list[int]) -> bool:
        if expected == actual or case.oracle != "either":
            return expected == actual
        return differ_in_style_only(self._vocabulary.pieces(expected), self._vocabulary.pieces(actual))

    def _deviations(
        self, case: Case, wanted: list[int], ids: list[int], running: Collection[str], revision: str
    ) -> list[Deviation]:
        actual = self._vocabulary.pieces(ids)
        if self._vocabulary.pieces(wanted) == actual:
            at = common_length(wanted, ids)
            shown = f"expected: ids {wanted[at : at + 6]}\nactual:   ids {ids[at : at + 6]}"
            return [Deviation("tokenizer", shown if case.synthetic else "")]

        def compare(request: ChatRequest, revision: str) -> list[tuple[Pieces, Pieces]]:
            references = self._references(replace(case, request=dict(request)), revision)
            return [(self._vocabulary.pieces(reference.ids), actual) for reference in references]

        return Diagnostician(case.request, case.api, revision, compare, running, case.synthetic).deviations()

    def _judge_reply(self, result: CaseResult, ids: list[int], answer: Mapping[str, Any]) -> CaseResult | _Failure:
        thinking = self._vocabulary.pieces(ids[-1:]) == [_THINK]
        wrong = "content" if thinking else "reasoning_content"
        if wrong not in answer.get("reply_in", ()):
            return result
        how = f"the prompt {'opens' if thinking else 'closes'} it, yet the first token came as {wrong}"
        return _Failure(result, [Deviation(None, "")], how)

    def _judge_error(
        self, case: Case, answer: Mapping[str, Any], serving: bool, revision: str
    ) -> CaseResult | _Failure:
        status = answer["status"]
        # A server's complaint can quote the request.
        said = answer["error"] if case.synthetic or not status else f"HTTP {status}"
        result = CaseResult(case.name, case.rule, "unknown", f"The worker gave no prompt: {said}")
        if status not in _REFUSALS or not serving:
            return result
        if status == 400 and (reason := self._may_refuse(case, revision)):
            return replace(result, status="info", message=f"SGLang may refuse {reason}, and does: {said}")
        return _Failure(result, [Deviation(None, "")], f"the worker refuses the request ({said})")

    def _may_refuse(self, case: Case, revision: str) -> str | None:
        contents = (message.get("content") for message in case.request["messages"])
        if any(part["type"] != "text" for content in contents if isinstance(content, list) for part in content):
            return "media sent to a text model"
        if case.api == "responses" and (case.by_id or case.chat.tools):
            return f"{'previous_response_id' if case.by_id else 'function tools'} on /v1/responses"
        return None if self._recipe_accepts(case.chat, revision) else "what deepseek-recipe refuses"

    def _recipe_accepts(self, chat: Chat, revision: str) -> bool:
        try:
            recipe.text(chat, revision)
        except NoReference:
            return False
        return True


def digest_of(ids: list[int]) -> str:
    return hashlib.sha256(repr(ids).encode()).hexdigest()[:16]


def revision_of(checkpoint: Mapping[str, Any], declared: str | None) -> str | None:
    """What the checkpoint shows wins over what was declared."""
    return checkpoint.get("revision") or checkpoint.get("configured") or declared


def _general_faults(cases: Sequence[Case], judged: Sequence[CaseResult | _Failure]) -> dict[bool, str]:
    """By whether a prompt was built: the first rule that stock SGLang keeps, and that is broken in an unknown way."""
    faults: dict[bool, str] = {}
    for case, each in zip(cases, judged, strict=True):
        is_basic = case.rule != "custom" and not RULES[case.rule].fixed_by
        if is_basic and isinstance(each, _Failure) and each.deviations[0].rule is None:
            faults.setdefault(bool(each.result.digest), case.rule)
    return faults


def _failed(failure: _Failure, general: Mapping[bool, str], running: Collection[str]) -> CaseResult:
    """A difference of no known shape breaks the rule that its case is about, unless plainer cases have one too."""
    result, (first, *others) = failure.result, failure.deviations
    if first.rule is None:
        rule, patches = result.rule, RULES[result.rule].fixed_by
        if patches and bool(result.digest) in general:
            rule, patches = general[bool(result.digest)], ()
        first = Deviation(rule, first.diff, () if set(patches) & set(running) else patches)
    assert first.rule
    return replace(
        result,
        rule=first.rule,
        status="fail",
        message=f"{RULES[first.rule].statement}; {failure.how}.",
        diff=f"{result.diff}\n{first.diff}".strip(),
        fixed_by=patches_for_all([first, *others]),
        deviations=(first, *others),
    )


def _where_both_agree(case: Case, one: CaseResult, other: CaseResult) -> CaseResult:
    if (one.status, one.rule, one.fixed_by) == (other.status, other.rule, other.fixed_by):
        return one
    return CaseResult(case.name, case.rule, "unknown", NEEDS_REVISION, digest=one.digest, tokens=one.tokens)
