"""Scripted model output, and whether a worker's parsers give it to the client whole, however the stream is cut."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from orchestrator.encoding import recipe
from orchestrator.encoding.chat import V4_REVISIONS, V41, parse
from orchestrator.encoding.controls import DSML, END_THINK
from orchestrator.encoding.data.rehearse import as_a_client_reads

PARSING_PATCH = "reply-parsing"
_STREAMS = {
    **{f"in pieces of {size}": [size] for size in (1, 2, 3, 4, 5, 6, 7, 8, 13, 21, 69)},
    "in pieces of 4, 1 and 2": [4, 1, 2],
    **{f"cut once, after {size}": [size, 1000] for size in range(1, 70, 6)},
}
"""How many tokens each piece has, over and over."""
_WAYS: dict[str, list[int] | None] = {"whole": None, **_STREAMS}
_TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in ("ls", "write")
]
_PARTS = ("calls", "content", "reasoning", "finish")
_WRITE = ("write", {"path": "beds.md"})


@dataclass(frozen=True)
class ScriptedReply:
    name: str
    text: str = ""
    calls: tuple[tuple[str, dict[str, Any]], ...] = ()
    thinks: bool = False
    stock_misreads: Literal["nothing", "streams", "all"] = "streams"
    """On SGLang 0.5.13."""

    @property
    def request(self) -> dict[str, Any]:
        asked = {"messages": [{"role": "user", "content": "Go."}], "chat_template_kwargs": {"thinking": self.thinks}}
        return {**asked, "tools": _TOOLS} if self.calls else asked

    def generated(self, revision: str) -> str:
        invokes = [invoke(name, arguments, revision) for name, arguments in self.calls]
        return self.text + call_block(*invokes, revision=revision) if invokes else self.text


SCRIPTS = (
    ScriptedReply("text", "The north bed.\n\n渡轮 🧵 a < b.", stock_misreads="nothing"),
    ScriptedReply(
        "reasoning-then-text", f"It was sown in March.{END_THINK}In July.", thinks=True, stock_misreads="nothing"
    ),
    ScriptedReply("a-call", "", (_WRITE,)),
    ScriptedReply("text-before-a-call", "I will look in the plan now.", (_WRITE,)),
    ScriptedReply("reasoning-text-and-a-call", f"It is in a note.{END_THINK}One moment.", (_WRITE,), thinks=True),
    ScriptedReply("call-inside-the-reasoning", "The plan is in a note.", (_WRITE,), thinks=True, stock_misreads="all"),
    ScriptedReply("several-calls", "", (("ls", {}), ("ls", {"n": 42}), ("ls", {"n": -7}))),
    ScriptedReply(
        "arguments-of-every-type", "", (("ls", {"n": -7, "all": True, "by": None, "of": [1.5, {"a": "é<"}]}),)
    ),
    ScriptedReply("whitespace-in-an-argument", "", (("write", {"text": '    print("a\\b")\n'}),), stock_misreads="all"),
)


def invoke(name: str, arguments: Mapping[str, Any], revision: str = V4_REVISIONS[0]) -> str:
    mark = f"{DSML} " if revision == V41 else DSML
    lines = [f'<{mark}invoke name="{name}">']
    for key, value in arguments.items():
        kind, text = ("true", value) if isinstance(value, str) else ("false", json.dumps(value, ensure_ascii=False))
        lines.append(f'<{mark}parameter name="{key}" string="{kind}">{text}</{mark}parameter>')
    return "\n".join([*lines, f"</{mark}invoke>"])


def call_block(*invokes: str, revision: str = V4_REVISIONS[0]) -> str:
    tag = f"{DSML} calls" if revision == V41 else f"{DSML}tool_calls"
    return "\n".join([f"\n\n<{tag}>", *invokes, f"</{tag}>"])


@dataclass(frozen=True)
class ReplyResult:
    script: str
    status: Literal["pass", "fail", "unknown"]
    message: str = ""
    diff: str = ""
    fixed_by: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
    """The ways of asking for it that gave a wrong reply."""


def reply_plan() -> dict[str, dict[str, Any]]:
    """The exchanges for each markup. The host knows which its checkpoint has."""

    def exchange(script: ScriptedReply, revision: str, steps: list[int] | None) -> list[dict[str, Any]]:
        body = json.dumps({**script.request, "stream": steps is not None})
        return [{"api": "chat", "body": body, "script": {"text": script.generated(revision), "steps": steps or [1]}}]

    return {
        markup: {
            f"{each.name} {way}": exchange(each, revision, steps) for each in SCRIPTS for way, steps in _WAYS.items()
        }
        for markup, revision in (("v4", V4_REVISIONS[0]), (V41, V41))
    }


def by_recipe(request: Mapping[str, Any], generated: str, revision: str = V4_REVISIONS[0]) -> dict[str, Any]:
    chunks = recipe.read_reply(parse(request), revision, generated)
    return with_arguments_parsed(as_a_client_reads("".join(f"data: {chunk}\n" for chunk in chunks)))


def with_arguments_parsed(reply: Mapping[str, Any]) -> dict[str, Any]:
    """Parsers space their JSON differently. Arguments that are no JSON stay text."""
    calls = [list(call) for call in reply["calls"]]
    for call in calls:
        with contextlib.suppress(ValueError):
            call[1] = json.loads(call[1])
    return {**reply, "calls": calls}


def judge_replies(outcomes: Mapping[str, Any], revision: str, reasoning: bool, calls: bool) -> list[ReplyResult]:
    """Leaves out the scripts that need reasoning or calls to be parsed, unless told that they are."""
    plainest = [outcomes[f"{SCRIPTS[0].name} {way}"] for way in list(_WAYS)[:2]]
    # If even that fails, the scripted engine may not fit this SGLang.
    if error := next((each["error"] for each in plainest if "error" in each), None):
        return [ReplyResult(script.name, "unknown", error) for script in SCRIPTS]
    scripts = [each for each in SCRIPTS if (reasoning or not each.thinks) and (calls or not each.calls)]
    results = [_judge(script, outcomes, revision) for script in scripts]
    # A fault that stock SGLang does not have could outlast the patch in any of the replies.
    if revision == V41 or not all(map(_is_like_stock, scripts, results)):
        return results
    return [replace(result, fixed_by=(PARSING_PATCH,)) if result.wrong else result for result in results]


def _is_like_stock(script: ScriptedReply, result: ReplyResult) -> bool:
    allowed = {"nothing": not result.wrong, "streams": "whole" not in result.wrong, "all": True}
    return allowed[script.stock_misreads]


def _judge(script: ScriptedReply, outcomes: Mapping[str, Any], revision: str) -> ReplyResult:
    expected = by_recipe(script.request, script.generated(revision), revision)
    answers = {way: outcomes[f"{script.name} {way}"] for way in _WAYS}
    replies = {way: with_arguments_parsed(each["reply"]) if "reply" in each else each for way, each in answers.items()}
    wrong = [way for way, reply in replies.items() if reply != expected]
    if not wrong:
        return ReplyResult(script.name, "pass")
    differing = [way for way, reply in replies.items() if reply != replies["whole"]]
    faults = ["the whole reply is not what deepseek-recipe reads"] if "whole" in wrong else []
    faults += [f"{len(differing)} of {len(_STREAMS)} streams differ from the whole reply"] if differing else []
    worst = max(wrong, key=lambda way: _loss(expected, replies[way]))
    diff = f"{worst}: {_difference(expected, replies[worst])}"
    return ReplyResult(script.name, "fail", ", and ".join(faults), diff, wrong=tuple(wrong))


def _loss(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> tuple[bool, ...]:
    """Greater where more than whitespace is wrong."""
    return tuple(str(expected[part]).split() != str(actual.get(part)).split() for part in _PARTS)


def _difference(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> str:
    if "error" in actual:
        return str(actual["error"])
    part = next(part for part in _PARTS if expected[part] != actual[part])
    return f"{part}\nexpected: {expected[part]!r:.160}\nactual:   {actual[part]!r:.160}"
