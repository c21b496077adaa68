"""The probe `replay`: did the server really use this conversation? It keeps positions and figures, never text."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from orchestrator.encoding import Case
from orchestrator.probes import consistency, context, planting
from orchestrator.probes.channel import RequestFailed
from orchestrator.probes.consistency import FOLLOW_UP, SHORT_REPLY, Consistency, ConsistencyReadings
from orchestrator.probes.context import Context, ContextReadings
from orchestrator.probes.probe import Figure, Probe, ProbeOutcome, worst
from orchestrator.probes.reader import Cache, Reader
from orchestrator.remote.sglang.pair import TOKENIZE, Request


class Replayed(BaseModel):
    length: int = 0
    obstacle: str | None = None
    """Why it was not sent."""
    is_text_alone: bool = False
    """Its messages were read as plain text, since the server does not tell which prompt it builds."""
    reply: ConsistencyReadings | None = None
    runs: ContextReadings | None = None


class ReplayReadings(BaseModel):
    by_name: dict[str, Replayed]


class RequestReplay(Probe[ReplayReadings]):
    name = "replay"
    readings = ReplayReadings

    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = cases

    def measure(self, reader: Reader) -> ReplayReadings:
        try:
            return ReplayReadings(by_name={case.name: _replay(reader, case.request) for case in self._cases})
        except RequestFailed as error:
            # The server's own words could quote the conversation.
            cause = f"HTTP {error.status}" if error.status else "no reply"
            raise RequestFailed(f"a replay through {reader.channel} failed: {cause}", error.status) from None

    def judge(self, now: ReplayReadings, baseline: ReplayReadings | None, floor: float) -> ProbeOutcome:
        if not now.by_name:
            return ProbeOutcome("not-applicable", "there is no saved request")
        earlier = baseline.by_name if baseline else {}
        outcomes = {name: _judge(each, earlier.get(name, Replayed()), floor) for name, each in now.by_name.items()}
        verdict = worst(outcome.verdict for outcome in outcomes.values())
        figures = [
            Figure(f"{name} {figure.subject}", figure.size, figure.limit)
            for name, outcome in outcomes.items()
            for figure in outcome.figures
        ]
        told = [f"{name}: {outcome.evidence}" for name, outcome in outcomes.items() if outcome.verdict == verdict]
        return ProbeOutcome(verdict, "\n".join(told), figures)


def _replay(reader: Reader, request: Mapping[str, Any]) -> Replayed:
    found = Replayed()
    try:
        (answer,) = reader.channel.require([Request(TOKENIZE, {**request, "model": reader.traits.model})])
        ids = answer.body["tokens"]
    except RequestFailed as error:
        if error.status not in (400, 404, 405, 422):
            raise
        found.is_text_alone = True
        ids = [token for part in reader.tokenize(list(_texts(request))) for token in part]
    found.length = len(ids)
    size, starts = planting.places(len(ids), reader.effort.most_runs, reader.traits.chunk, False)
    spare = reader.traits.room - len(ids)
    if spare < SHORT_REPLY + FOLLOW_UP:
        found.obstacle = f"it has {len(ids)} tokens, and at most {reader.traits.room} may be sent, with the reply"
        return found

    found.reply = consistency.begin(reader)
    # The clients' own corner of the cache: if the conversation is still there, that copy of it is what is tested.
    new_tokens = min(reader.effort.new_tokens // 4, spare - FOLLOW_UP)
    consistency.converse(found.reply, reader, ids, new_tokens, Cache(key=None))
    found.runs = context.begin(reader)
    if found.runs.skill.can_copy:
        context.read_text(found.runs, reader, ids, starts[: spare // planting.RUN], size, rank=0)
    return found


def _texts(request: Mapping[str, Any]) -> Iterator[str]:
    if request.get("tools"):
        yield json.dumps(request["tools"], ensure_ascii=False)
    for message in request["messages"]:
        parts = (message.get(key) for key in ("reasoning_content", "content", "tool_calls"))
        said = (part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts if part)
        yield f"\n{message['role']}: {' '.join(said)}"


def _judge(now: Replayed, earlier: Replayed, floor: float) -> ProbeOutcome:
    if not (now.reply and now.runs):
        return ProbeOutcome("inconclusive", f"not sent: {now.obstacle}")
    reply = Consistency().judge(now.reply, earlier.reply, floor)
    runs = Context().judge(now.runs, earlier.runs, floor)
    verdict = worst([reply.verdict, runs.verdict])
    size = f"{now.length} tokens" + (", as plain text, since the server does not tokenize it" * now.is_text_alone)
    if verdict == "fail":
        head = f"the server does not use all of this conversation ({size})"
        lines = [line for each in (runs, reply) if each.verdict == "fail" for line in each.evidence.splitlines()]
    else:
        head = f"nothing shows that the server loses any of this conversation ({size})"
        lines = [f"{'no runs were planted: ' * (runs.verdict == 'not-applicable')}{runs.evidence}", reply.evidence]
    return ProbeOutcome(verdict, "\n  ".join([head, *lines]), [*reply.figures, *runs.figures])
