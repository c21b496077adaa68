"""Is the prompt that a worker logged the one that the request should get?"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from orchestrator.encoding import REVISIONS, RULES, NoReference, recipe
from orchestrator.encoding.chat import V4_REVISIONS, Chat, parse
from orchestrator.encoding.controls import END_THINK, EOS, THINK, USER
from orchestrator.encoding.diagnose import Deviation, Diagnostician
from orchestrator.encoding.diff import common_length, first_difference
from orchestrator.encoding.misreadings import ChatRequest, Pieces
from orchestrator.encoding.vocabulary import Vocabulary
from orchestrator.errors import BadInput
from orchestrator.remote.logs.events import KEPT, Cut, strings
from orchestrator.trace.prompts import CONTROL, Expected, Prompt, agrees, completed, decoded, expectations, pieces
from orchestrator.trace.router import possibly_dropped
from orchestrator.trace.served import Served
from orchestrator.trace.turns import Turn, line_up
from orchestrator.wording import count

PromptVerdict = Literal["intact", "no-history", "differs", "partial", "unknown"]
# Where the two references write the same thing with a different number of tokens.
_STYLE = re.compile(r'invoke name="[^"]*">\n</|\de-?\d')


@dataclass(frozen=True)
class Reference:
    """What is known of the worker that served a request, and of its checkpoint."""

    revision: str | None = "preview"
    vocabulary: Callable[[], Vocabulary | None] = lambda: None
    """Called only where the logged text is not enough: loading a tokenizer takes seconds."""
    is_known_to_recipe: bool = True
    version: str | None = None
    patches: frozenset[str] = frozenset()
    has_router: bool = False


@dataclass(frozen=True)
class PromptJudgement:
    verdict: PromptVerdict
    reason: str
    chat: Chat | None = None
    prompt: Prompt | None = None
    reading: Chat | None = None
    """`chat`, with the mode and effort that fit the prompt best."""
    turns: list[Turn] = field(default_factory=list)
    deviations: tuple[Deviation, ...] = ()
    router_may_drop: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    is_judged_by_turns: bool = False
    """The log holds the whole request and prompt, but no reference accepts the request."""
    earlier_answers: int | None = None
    """How many the prompt holds, where the log has the whole of it, and no messages."""

    @property
    def missing_turns(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.state == "missing" and self.verdict == "differs"]

    @property
    def diff(self) -> str:
        return self.deviations[0].diff if self.deviations else ""

    @property
    def thinking(self) -> bool | None:
        """As the prompt's ending shows it; else as the request asks."""
        ending = self.prompt.tail if isinstance(self.prompt, Cut) else self.prompt or ""
        if ending.endswith((THINK, END_THINK)):
            return bool(ending.endswith(THINK))
        chat = self.reading or self.chat
        return chat.thinking if chat else None


def judge(served: Served, reference: Reference) -> PromptJudgement:
    if reference.revision:
        return _judge(served, reference, reference.revision)
    judged = [_judge(served, reference, revision) for revision in V4_REVISIONS]
    nearest = min(judged, key=lambda each: len(each.deviations))
    if all(each.deviations == nearest.deviations for each in judged):
        return nearest
    note = "its effort text is unchecked, since the checkpoint's revision is not known: set dsv4_checkpoint"
    return replace(nearest, notes=(*nearest.notes, note))


def _judge(served: Served, reference: Reference, revision: str) -> PromptJudgement:
    if served.request is None or "messages" not in served.request:
        return _of_the_prompt_alone(served)
    chat = None
    try:
        chat = parse(served.request)
        if not reference.is_known_to_recipe:
            raise NoReference("deepseek-recipe does not know this checkpoint's markup")
        candidates = expectations(chat, revision)
    except (BadInput, UnicodeError) as error:
        why = _why_no_reference(served, error)
        unjudged = PromptJudgement("unknown", f"there is no reference prompt: {why}", chat, served.text)
        return _by_its_turns(served, unjudged, chat) if chat else unjudged
    spells_control = any(map(CONTROL.search, strings([served.request["messages"], list(chat.tools)])))
    needs_ids = served.ids is not None and (spells_control or not isinstance(served.text, str))
    vocabulary = reference.vocabulary() if needs_ids else None
    prompt = decoded(served.ids, vocabulary) if vocabulary and served.ids else served.text
    if prompt is None:
        return PromptJudgement("unknown", _why_no_prompt(served), chat, turns=line_up(chat, None, None))
    if served.cut_fields and not any(agrees(prompt, each.text) for each in candidates):
        prompt = _ends(prompt)
    match = next((each for each in candidates if agrees(prompt, each.text)), None)
    nearest = match or _nearest(candidates, prompt)
    seen = PromptJudgement("unknown", "", chat, prompt, nearest.chat, line_up(chat, prompt, nearest.text))
    if match is None:
        judged = _doubted(served, _differing(served, seen, reference, revision))
    elif vocabulary and not served.cut_fields and (other := _by_ids(served, seen, match, revision, vocabulary)):
        judged = _doubted(served, other)
    else:
        judged = _agreeing(seen, unproven=spells_control and not vocabulary)
    is_routed = reference.has_router or served.logged.room is not None
    dropped = dict(possibly_dropped(served.request, chat, bool(judged.thinking))) if is_routed else {}
    notes = (*judged.notes, *_notes(served, judged, chat, match), *dropped.values())
    return replace(judged, notes=notes, router_may_drop=tuple(dropped))


def _of_the_prompt_alone(served: Served) -> PromptJudgement:
    reason, prompt = _why_no_request(served), served.text
    if not isinstance(prompt, str) or USER not in prompt:
        return PromptJudgement("unknown", reason, prompt=prompt)
    answers = prompt.count(EOS)
    held = f"the prompt holds {count(answers, 'assistant turn') if answers else 'no assistant turn'}"
    return PromptJudgement("unknown", f"{reason}; {held}", prompt=prompt, earlier_answers=answers)


def _by_its_turns(served: Served, unjudged: PromptJudgement, chat: Chat) -> PromptJudgement:
    """SGLang 0.5.13 serves requests that the reference refuses, such as one whose tool loop was interrupted."""
    turns = line_up(chat, served.text, None)
    answered = {message.tool_call_id for message in chat.messages}
    unanswered = sum(call.id not in answered for message in chat.messages for call in message.tool_calls)
    notes = [f"no result was sent for {count(unanswered, 'call')}"] if unanswered else []
    if not isinstance(served.text, str) or served.cut_fields:
        return replace(unjudged, turns=turns, notes=tuple(notes))
    held = sum(turn.state == "held" for turn in turns)
    reason = f"{'all' if held == len(turns) else f'{held} of'} {count(len(turns), 'turn')} reached the prompt"
    return replace(unjudged, reason=reason, turns=turns, notes=(*notes, unjudged.reason), is_judged_by_turns=True)


def _why_no_request(served: Served) -> str:
    if "Receive OpenAI" in served.damaged:
        return _damaged(served)
    if served.request is not None or served.sent_as_text:
        return "this is no chat request, so there are no messages to compare the prompt with"
    if served.text is None and served.ids is None:
        return _damaged(served) or "the log level is below 2, so it holds neither the messages nor the prompt"
    if served.is_of_responses:
        return "it came through /v1/responses, whose messages SGLang does not log"
    return "the log lacks its Receive OpenAI line, which holds the messages; /v1/messages writes none"


def _why_no_reference(served: Served, error: BadInput | UnicodeError) -> str:
    if "messages" in served.cut_fields:
        return "the log level cut its list of messages"
    return error.message if isinstance(error, BadInput) else "it holds half of a surrogate pair"


def _why_no_prompt(served: Served) -> str:
    if served.damaged:
        return _damaged(served)
    if served.ids is not None:
        return (
            "the log has no Finish line with its prompt's text (still running, or aborted); --tokenizer reads its ids"
        )
    if served.logged.rid is None:
        return "no Receive line follows it: it was refused, or was a call to /tokenize, or the line is not in the log"
    return "the log holds no single prompt for it"


def _damaged(served: Served) -> str:
    return f"its {served.damaged[0]} line is cut short or damaged" if served.damaged else ""


def _ends(prompt: Prompt) -> Prompt:
    """As far as a prompt can be compared with one rendered from messages that were cut."""
    if isinstance(prompt, Cut):
        return Cut(prompt.head[:KEPT], prompt.tail[-KEPT:])
    return Cut(prompt[:KEPT], prompt[-KEPT:]) if len(prompt) > 2 * KEPT else prompt


def _nearest(candidates: list[Expected], prompt: Prompt) -> Expected:
    def closeness(expected: Expected) -> tuple[bool, int]:
        actual = completed(prompt, expected.text)
        return actual.endswith(expected.text[-len(THINK) :]), common_length(expected.text, actual)

    return max(candidates, key=closeness)


def _differing(served: Served, seen: PromptJudgement, reference: Reference, revision: str) -> PromptJudgement:
    assert seen.chat and seen.prompt is not None and served.request
    prompt = seen.prompt

    def compare(request: ChatRequest, revision: str) -> list[tuple[Pieces, Pieces]]:
        texts = (each.text for each in expectations(parse(request), revision))
        return [(pieces(text), pieces(completed(prompt, text))) for text in texts]

    deviations = Diagnostician(served.request, "chat", revision, compare, reference.patches).deviations()
    reason = "the prompt is not the one that the reference encoder gives"
    if [each.rule for each in deviations] == ["tool-schemas"]:
        reason = "only the tool schemas are written otherwise than by the reference encoder"
    notes = _other_checkpoints(seen.chat, prompt, revision) if reference.version is None else []
    return replace(seen, verdict="differs", reason=reason, deviations=tuple(deviations), notes=tuple(notes))


def _other_checkpoints(chat: Chat, prompt: Prompt, revision: str) -> list[str]:
    return [
        f"the prompt is right for the {other} checkpoint; if that is the one served, pass --checkpoint {other}"
        for other in REVISIONS
        if other != revision and any(agrees(prompt, each.text) for each in expectations(chat, other))
    ]


def _by_ids(
    served: Served, seen: PromptJudgement, match: Expected, revision: str, vocabulary: Vocabulary
) -> PromptJudgement | None:
    """The visible text agrees. The ids, or their number, can still show a difference."""
    assert seen.chat and seen.prompt is not None and served.request
    wanted, ids = recipe.encode(match.chat, revision, vocabulary), served.ids
    if isinstance(ids, list) and ids != wanted and seen.prompt == match.text:
        expected, actual = vocabulary.pieces(wanted), vocabulary.pieces(ids)
        rule = "tokenizer" if expected == actual else "control-tokens"
        deviation = Deviation(rule, first_difference(expected, actual, show_text=True), RULES[rule].fixed_by)
        return replace(seen, verdict="differs", reason="the text is right, but not its ids", deviations=(deviation,))
    size = served.reply.prompt_tokens if served.reply else None
    if isinstance(ids, Cut) and size and abs(size - len(wanted)) > 2 * len(_STYLE.findall(match.text)):
        reason = f"what is visible agrees, but the prompt has {size:,} tokens and the reference {len(wanted):,}"
        return replace(seen, verdict="differs", reason=reason)
    return None


def _agreeing(seen: PromptJudgement, unproven: bool) -> PromptJudgement:
    assert seen.chat
    if isinstance(seen.prompt, Cut):
        return replace(seen, verdict="partial", reason="the log level cut the prompt, and what is visible agrees")
    if unproven:
        reason = "the text agrees, but a message spells a control token; --tokenizer tells whether it stayed text"
        return replace(seen, reason=reason)
    if _has_history(seen.chat):
        return replace(seen, verdict="intact", reason="the prompt is the one that the reference encoder gives")
    return replace(seen, verdict="no-history", reason="the prompt is right, but the worker received no earlier turn")


def _doubted(served: Served, judged: PromptJudgement) -> PromptJudgement:
    """Agreement proves itself. A difference blames the encoder only if the log cannot be the cause."""
    logged = served.logged
    asked = [turn for turn in judged.turns if turn.role == "user"]
    unrelated = served.sent_as_text or (asked and all(turn.state == "missing" for turn in asked))
    if logged.rivals or (logged.room is None and unrelated):
        why = "they may belong to different requests"
    elif not logged.exact:
        why = "bytes of their lines were lost or changed on the way to the log"
    elif "arguments" in served.cut_fields:
        why = "the log level cut a call's arguments, which changes how they are rendered"
    else:
        return judged
    unblamed = tuple(Deviation(None, each.diff) for each in judged.deviations)
    reason = f"the messages and the prompt disagree, but {why}"
    return replace(judged, verdict="unknown", reason=reason, deviations=unblamed)


def _has_history(chat: Chat) -> bool:
    spoken = [message for message in chat.messages if message.role in ("user", "assistant", "tool")]
    return len(spoken) > 1 + chat.continued


def _notes(served: Served, judged: PromptJudgement, chat: Chat, match: Expected | None) -> list[str]:
    notes = [match.deliberate] if match and match.deliberate else []
    if judged.verdict != "no-history" and not _has_history(chat):
        notes.append("the worker received no earlier turn")
    if served.logged.rivals and judged.verdict not in ("intact", "no-history"):
        among = served.logged.rivals + 1
        notes.append(f"the pairing is uncertain: Receive OpenAI has no rid, and {among} such lines could be this one's")
    return notes
