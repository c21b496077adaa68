"""What a host needs in order to run the cases: the input of remote.prompts and remote.checkpoint."""

import json
from collections.abc import Sequence
from typing import Any

from orchestrator.encoding import bundled
from orchestrator.encoding.cases import Case
from orchestrator.encoding.readings import readings


def probe_plan(cases: Sequence[Case]) -> dict[str, Any]:
    calls = [
        bundled.call(reading.chat)
        for case in cases
        if case.oracle != "recipe"
        for reading in readings(case.chat, case.oracle == "either")
    ]
    return {
        # Requests travel as text: the order of a schema's keys is part of the prompt.
        "requests": [
            {"case": case.name, "body": json.dumps(case.request), "needs_reply": case.rule == "reply-split"}
            for case in cases
        ],
        "encoder_calls": {bundled.key(call): call for call in calls},
    }
