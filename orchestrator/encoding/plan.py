"""What a host needs in order to run the cases and the scripted replies."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from orchestrator.encoding import bundled
from orchestrator.encoding.apis import as_chat
from orchestrator.encoding.cases import Case
from orchestrator.encoding.readings import readings

_PROGRAM = Path(__file__).with_name("data") / "rehearse.py"
_REQUIRED = {"messages": {"max_tokens": 200_000}, "responses": {}}


def probe_plan(cases: Sequence[Case]) -> dict[str, Any]:
    chats = [reading.chat for case in cases for reading in readings(case.chat, case.oracle == "either")]
    return {
        # Requests travel as text: the order of a schema's keys is part of the prompt.
        "requests": [
            {"case": case.name, "body": json.dumps(case.request), "needs_reply": case.rule == "reply-split"}
            for case in cases
            if not case.native
        ],
        "exchanges": {case.name: list(_exchange(case, case.native)) for case in cases if case.native},
        "program": _PROGRAM.read_text(encoding="utf-8"),
        "encoder_calls": {bundled.key(call): call for call in map(bundled.call, [bundled.WITNESS, *chats])},
    }


def _exchange(case: Case, native: dict[str, Any]) -> Iterator[dict[str, Any]]:
    def request(body: dict[str, Any], answer: str) -> dict[str, Any]:
        script = {"text": answer, "is_answer": True}
        return {"api": case.api, "body": json.dumps({**_REQUIRED[case.api], **body}), "script": script}

    if case.rule == "routed-responses":
        native = {**native, "stream": None}
    if not case.by_id:
        yield request(native, ".")
        return
    unsent: list[dict[str, Any]] = []
    for item in native["input"]:
        if item.get("role") == "assistant":
            answer = as_chat({"input": [item]})["messages"][0]["content"]
            yield request({**native, "input": unsent}, answer)
            unsent = []
        else:
            unsent.append(item)
    yield request({**native, "input": unsent}, ".")
