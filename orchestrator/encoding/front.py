"""What a router or a proxy does to a request, told by the prompt that it got there and at the workers themselves."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.encoding.cases import Case, own_cases
from orchestrator.encoding.oracle import CaseResult, digest_of
from orchestrator.remote.sglang.front import FrontAnswer, FrontAnswers, FrontRequest
from orchestrator.remote.sglang.limits import longest_prompt
from orchestrator.remote.sglang.prompts import needs_grammar

_PLAINEST = {"chat": "one-turn", "messages": "messages-turns", "responses": "responses-one-turn"}
_LONGEST = 2048
_ASK = {"role": "user", "content": "Ready?"}
_NONSENSE = [[0]]
"""No field takes this. A hop that lets it by without a complaint has not looked at the field."""
_FILTER_TEST = "marker rid"
"""Every worker refuses nonsense as a rid. So if that is served, the hop passes on only the fields that it knows."""
_MESSAGE_FILTER_TEST = "marker tool_call_id"
"""The same for the fields of a message. smg filters those, and passes on any field of the request itself."""

Sent = Mapping[str, Any]


@dataclass(frozen=True)
class Spelling:
    name: str
    is_in: Callable[[Sent], Any]
    case: str
    """One whose prompt depends on it."""
    instead: str = ""
    case_of_instead: str = ""
    """A case whose prompt depends on `instead`."""
    marker: Sent | None = None
    """A request with nonsense in this field: where workers ignore the field too, no prompt shows its loss."""


def _key(name: str) -> Callable[[Sent], Any]:
    return lambda request: request.get(name)


def _in_a_message(test: Callable[[Sent], Any]) -> Callable[[Sent], Any]:
    return lambda request: any(map(test, request.get("messages", ())))


def _items(request: Sent) -> list[Sent]:
    return request["input"] if isinstance(request.get("input"), list) else []


def _has_role(role: str) -> Callable[[Sent], Any]:
    return _in_a_message(lambda message: message["role"] == role)


def _has_object_arguments(message: Sent) -> bool:
    return any(isinstance(call["function"].get("arguments"), dict) for call in message.get("tool_calls") or ())


def _has_a_bare_tool(request: Sent) -> bool:
    return any("parameters" not in tool["function"] for tool in request.get("tools", ()) if "function" in tool)


def _answered(**fields: Any) -> Sent:
    return {"messages": [_ASK, {"role": "assistant", "content": "Yes.", **fields}, _ASK]}


_ARGUMENTS = "effort-max-in-template-arguments"
# A later one is not blamed for a case that an earlier one explains.
SPELLINGS = (
    Spelling("chat_template_kwargs", _key("chat_template_kwargs"), _ARGUMENTS, "reasoning_effort", "effort-max"),
    Spelling(
        "reasoning_effort", _key("reasoning_effort"), "effort-max", "chat_template_kwargs.reasoning_effort", _ARGUMENTS
    ),
    Spelling("tools", _key("tools"), "tools-without-system"),
    Spelling(
        "messages[].reasoning_content",
        _in_a_message(_key("reasoning_content")),
        "history-with-tools",
        "messages[].reasoning",
        "history-under-reasoning-key",
    ),
    Spelling(
        "messages[].reasoning",
        _in_a_message(_key("reasoning")),
        "history-under-reasoning-key",
        "messages[].reasoning_content",
        "history-with-tools",
        _answered(reasoning=_NONSENSE),
    ),
    Spelling(
        "thinking",
        _key("thinking"),
        "thinking-disabled-despite-effort",
        "chat_template_kwargs.thinking",
        _ARGUMENTS,
        {"messages": [_ASK], "thinking": _NONSENSE},
    ),
    Spelling("reasoning.effort", _key("reasoning"), "effort-nested-max", "reasoning_effort", "effort-max"),
    Spelling(
        "messages[].prefix",
        _in_a_message(_key("prefix")),
        "prefix",
        "continue_final_message",
        "continue-final-message",
        _answered(prefix=_NONSENSE),
    ),
    Spelling(
        "continue_final_message",
        _key("continue_final_message"),
        "continue-final-message",
        "messages[].prefix",
        "prefix",
    ),
    Spelling(
        "arguments as an object",
        _in_a_message(_has_object_arguments),
        "arguments-as-object",
        "arguments as JSON text",
        "arguments-of-every-type",
    ),
    Spelling(
        "a tool without parameters",
        _has_a_bare_tool,
        "tool-with-only-a-name",
        'parameters: {"type": "object"}',
        "tool-keys-reordered",
    ),
    Spelling("the role developer", _has_role("developer"), "developer-first", "the role system", "system-text"),
    Spelling(
        "the role latest_reminder", _has_role("latest_reminder"), "leading-reminder", "the role system", "system-text"
    ),
    Spelling(
        "a function_call without an id",
        lambda request: any(item.get("type") == "function_call" and "id" not in item for item in _items(request)),
        "responses-earlier-call",
        "the id that it came with",
        "responses-earlier-call-with-id",
    ),
    Spelling("task", _key("task"), "task-title"),
)


def _markers(spelling: Spelling) -> dict[str, str]:
    """The name of each request that carries its marker, and the test for a filter that must be served first."""
    filter_tests = (_FILTER_TEST, _MESSAGE_FILTER_TEST) if spelling.name.startswith("messages[]") else (_FILTER_TEST,)
    return {f"{filter_test}, then {spelling.name}": filter_test for filter_test in filter_tests if spelling.marker}


@dataclass(frozen=True)
class FieldLoss:
    spelling: str | None
    """None for the cases that no known field explains."""
    is_refused: bool
    evidence: str
    cases: tuple[str, ...] = ()
    instead: str = ""
    """A spelling that was seen to get through."""


@dataclass(frozen=True)
class Passage:
    """What became of the cases on one way in."""

    losses: tuple[FieldLoss, ...] = ()
    unserved_apis: tuple[tuple[str, str], ...] = ()
    """Each with the answer that it gave."""
    gap: str | None = None


class FrontCases:
    """The cases that are safe to send, with what the workers made of them when asked directly."""

    def __init__(self, cases: Sequence[Case], direct: Sequence[Sequence[CaseResult]], settings: Sequence[Sent]) -> None:
        """`settings` are the workers' /server_info."""
        by_worker = [{result.case: result for result in results} for results in direct]
        self._direct = {case.name: [results[case.name] for results in by_worker] for case in cases}
        self._has_grammar = all(each.get("grammar_backend") != "none" for each in settings)
        # A prompt that does not fit a worker's pool blocks every request behind it.
        self._longest = min(_LONGEST, *(longest_prompt(each) // 2 for each in settings))
        own = {case.name for case in own_cases(cases)}
        self._cases = {case.name: case for case in cases if self._is_safe(case, case.name in own)}

    def _is_safe(self, case: Case, is_own: bool) -> bool:
        results = self._direct[case.name]
        # A hop may log users' text; and on the other APIs a request can have the server call a tool.
        if is_own and (case.native or not case.synthetic):
            return False
        # What a worker gets wrong on those APIs can differ from run to run.
        if case.by_id or (case.native and any(result.status == "fail" for result in results)):
            return False
        fits = all(0 < result.tokens <= self._longest for result in results)
        return fits and (self._has_grammar or not needs_grammar(case.request))

    def requests(self) -> list[FrontRequest]:
        requests = [FrontRequest(_FILTER_TEST, "chat", json.dumps({"messages": [_ASK], "rid": _NONSENSE}))]
        requests.append(FrontRequest(_MESSAGE_FILTER_TEST, "chat", json.dumps(_answered(tool_call_id=_NONSENSE))))
        for case in self._cases.values():
            after = None if case.name == _PLAINEST[case.api] else _PLAINEST[case.api]
            requests.append(FrontRequest(case.name, case.api, json.dumps(case.native or case.request), after))
        for spelling in SPELLINGS:
            for name, filter_test in _markers(spelling).items():
                requests.append(FrontRequest(name, "chat", json.dumps(spelling.marker), filter_test))
        return requests

    def judge(self, answers: FrontAnswers) -> Passage:
        given = answers.by_name
        plainest = given.get(_PLAINEST["chat"], FrontAnswer(0, "its workers do not serve the plainest case"))
        if answers.stopped or plainest.status != 200:
            return Passage(gap=answers.stopped or plainest.error)
        if not (plainest.tokens or plainest.ids):
            return Passage(gap="its replies do not say how many tokens a prompt had")
        unserved = {name: api for api, name in _PLAINEST.items() if name in given and given[name].status != 200}
        asked = [name for name in self._cases if name in given and name not in unserved]
        wrong = {name: how for name in asked if (how := self._difference(name, given[name]))}
        apis = tuple((f"/v1/{api}", given[name].error) for name, api in unserved.items())
        return Passage(tuple(self._losses(wrong, given)), apis)

    def _difference(self, name: str, answer: FrontAnswer) -> str | None:
        """Any of the workers may have served it."""
        direct = self._direct[name]
        if answer.status != 200:
            return answer.error
        if answer.ids and digest_of(answer.ids) in {result.digest for result in direct}:
            return None
        tokens = len(answer.ids) if answer.ids else answer.tokens
        if tokens in {None, *(result.tokens for result in direct)}:
            return "as many tokens as when a worker is asked directly, but other ones" if answer.ids else None
        return f"{tokens} tokens, and {direct[0].tokens} when a worker is asked directly"

    def _losses(self, wrong: Mapping[str, str], given: Mapping[str, FrontAnswer]) -> Iterator[FieldLoss]:
        left = dict(wrong)
        # If even the plainest request is changed, the others say nothing about their fields.
        telling = () if _PLAINEST["chat"] in wrong else SPELLINGS
        for spelling in telling:
            instead = spelling.instead if spelling.case_of_instead in given.keys() - wrong.keys() else ""
            if spelling.case in left:
                evidence = f"{spelling.case}: {left[spelling.case]}"
            elif any(given[name].status == 200 for name in _markers(spelling) if name in given):
                evidence = "it passes on only the fields that it knows, and takes any nonsense in this one"
            else:
                continue
            cases = [name for name in left if spelling.is_in(self._cases[name].native or self._cases[name].request)]
            is_refused = spelling.case in left and given[spelling.case].status != 200
            left = {name: how for name, how in left.items() if name not in cases}
            yield FieldLoss(spelling.name, is_refused, evidence, tuple(cases), instead)
        if left:
            name, how = next(iter(left.items()))
            yield FieldLoss(None, given[name].status != 200, f"{name}: {how}", tuple(left))
