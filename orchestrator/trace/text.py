"""The report for a terminal."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from orchestrator import wording
from orchestrator.encoding import RULES
from orchestrator.remote.logs.events import Cut
from orchestrator.trace.advice import Advice
from orchestrator.trace.summary import Conversation
from orchestrator.trace.traced import Traced
from orchestrator.trace.turns import Turn
from orchestrator.trace.verdict import PromptJudgement
from orchestrator.trace.wording import clock, excerpt, padded, span

ColouredLine = tuple[str, str | None]
"""Text and its colour."""

_COLOURS = {"intact": "green", "differs": "red"}
_CELL, _WIDE = 38, 100
_ENDS = 6
"""How many turns are shown at each end of a long conversation, beside those at fault."""
_HELD = {"missing": "MISSING", "partly-visible": "(partly in the log)", "not-visible": "(not in the log)"}


def request_lines(advice: Advice, full: bool) -> Iterator[ColouredLine]:
    traced = advice.traced
    judgement, reply = traced.judgement, traced.reply
    width = None if full else _WIDE
    colour = _COLOURS.get(judgement.verdict, "yellow")
    yield f"{clock(traced.time)}  {excerpt(traced.rid or '(no rid)', width)}  {', '.join(traced.places)}", "cyan"
    yield f"  {'; '.join(_facts(traced))}", None
    if judgement.turns:
        for row in _table(judgement.turns, full):
            yield f"  {row}", None
    if judgement.prompt and (full or not judgement.turns):
        prompt = judgement.prompt
        whole = f"{prompt.head} [cut from the log] {prompt.tail}" if isinstance(prompt, Cut) else prompt
        yield from _labelled("prompt", whole, full)
    if reply and reply.text and not reply.only_prefill:
        yield from _labelled("reply", reply.text, full)
    yield f"  {judgement.verdict}: {excerpt(judgement.reason, None)}", colour
    if missing := judgement.missing_turns:
        yield f"    missing turns: {', '.join(f'{turn.index} ({turn.role})' for turn in missing)}", colour
    yield from ((f"    {line}", None) for line in _differences(advice))
    for note in judgement.notes:
        yield f"  note: {note}", None
    for copy in traced.copies:
        if judgement.verdict == "differs" and copy.judgement.verdict in ("intact", "no-history"):
            yield f"  note: {copy.served.place} built the right prompt", None
    for step in advice.next_step.splitlines():
        yield f"  next: {step}", None


def _differences(advice: Advice) -> Iterator[str]:
    for number, (deviation, remedy) in enumerate(advice.differences, 1):
        if advice.traced.judgement.verdict == "differs":
            broken = f'it breaks the rule "{RULES[deviation.rule].statement}"' if deviation.rule else "of no known kind"
            patch = remedy.patch and f"the patch {remedy.patch} removes it"
            yield f"difference {number}: {broken}; {', '.join(filter(None, [patch, remedy.remark]))}"
        yield from (f"  {line}" for line in deviation.diff.splitlines())


def _labelled(label: str, text: str, full: bool) -> Iterator[ColouredLine]:
    if full and "\n" in text:
        yield f"  {label}:\n" + textwrap.indent(text, "    | ", lambda _: True), None
    else:
        yield f"  {label}: {excerpt(text, None if full else _WIDE)}", None


def effort(judgement: PromptJudgement) -> str | None:
    chat = judgement.reading or judgement.chat
    return chat.effort if chat and judgement.thinking else None


def _mode(judgement: PromptJudgement) -> str:
    mode = "thinking" if judgement.thinking else "non-think"
    if level := effort(judgement):
        mode += f", effort {level}"
        if not (judgement.chat and judgement.chat.effort):
            mode += " (the server's choice)"
    return mode


def _facts(traced: Traced) -> Iterator[str]:
    judgement, reply = traced.judgement, traced.reply
    if judgement.thinking is not None:
        yield _mode(judgement)
    if judgement.chat:
        yield f"tools offered: {len(judgement.chat.tools)}"
    if "temperature" in traced.served.sampling:
        # The router hands it on as a 32-bit float, so 0.2 arrives as 0.20000000298.
        temperature = traced.served.sampling["temperature"]
        yield f"temperature {round(temperature, 6) if isinstance(temperature, float) else temperature}"
    if reply is None:
        yield "no finish in the log"
        return
    counts = {"prompt": reply.prompt_tokens, "cached": reply.cached_tokens}
    counts["reply"] = None if reply.only_prefill else reply.completion_tokens
    yield "tokens: " + ", ".join(f"{count:,} {name}" for name, count in counts.items() if count is not None)
    yield "finish: handed on to decode" if reply.only_prefill else f"finish: {excerpt(str(reply.finish_reason), 30)}"


def _reasoning(turn: Turn) -> str:
    if not turn.reasoning.strip():
        return "none received" if turn.role == "assistant" else ""
    rule = "keep" if turn.reasoning_due else "drop"
    if turn.reasoning_kept is None:
        return "not in the log" + ("" if turn.reasoning_due is None else f"; the rule is to {rule} it")
    fate = "kept" if turn.reasoning_kept else "dropped"
    if turn.reasoning_due is None:
        return fate
    if turn.reasoning_kept == turn.reasoning_due:
        return f"{fate}, as the rule says"
    return f"{fate.upper()}, against the rule"


def _table(turns: Sequence[Turn], full: bool) -> Iterator[str]:
    def row(index: str, role: str, sent: str, held: str, reasoning: str) -> str:
        return f"{index:>3}  {role:<9}  {padded(sent, _CELL)}  {padded(held, _CELL)}  {reasoning}".rstrip()

    yield row("#", "role", "the worker received", "the prompt held", "reasoning")
    skipping = False
    for turn in turns:
        at_fault = turn.state == "missing" or turn.reasoning_kept not in (None, turn.reasoning_due)
        if not (full or at_fault or turn.index < _ENDS or turn.index >= len(turns) - _ENDS):
            if not skipping:
                yield row("...", "", "(--full shows every turn)", "", "")
            skipping = True
            continue
        skipping = False
        sent = excerpt(turn.sent, _CELL)
        yield row(str(turn.index), turn.role, sent, _HELD.get(turn.state, sent), _reasoning(turn))
        for label, text in (("reasoning", turn.reasoning), ("sent", turn.sent if sent != turn.sent else "")):
            if full and text:
                yield from (line.replace("\n", "\n  ") for line, _ in _labelled(f"   {label}", text, full))


def _settings(sampling: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value}" for name, value in sampling.items()) or "settings not logged"


def verdict_counts(requests: Sequence[Traced]) -> str:
    counts = Counter(request.judgement.verdict for request in requests)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    return f"{wording.count(len(requests), 'request')}: {verdicts}"


def summary_lines(conversation: Conversation, full: bool) -> Iterator[ColouredLine]:
    width = None if full else 70
    requests, opening = conversation.requests, conversation.opening
    yield "(messages not in the log)" if opening is None else f'"{excerpt(opening, width)}"', "cyan"
    yield f"  {verdict_counts(requests)}; {clock(requests[0].time)} to {clock(requests[-1].time)}", None
    yield f"  newest: {excerpt(requests[-1].rid or '(no rid)', width)}", None
    for repeat in conversation.repeats:
        every = "" if repeat.interval is None else f", about every {span(repeat.interval)}"
        yield f'  repeated {len(repeat.requests)} times{every}: "{excerpt(repeat.last_message, width)}"', "yellow"
        for sampling, count in repeat.sampling:
            yield f"    {count} with {_settings(sampling)}", None
