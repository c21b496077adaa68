"""What a worker logged as it died, without secrets or users' text."""

from __future__ import annotations

import re

from orchestrator.remote.containers.output import printed
from orchestrator.remote.logs.tail import is_long, is_private, last_lines, stopped_container
from orchestrator.remote.masking import scrub
from orchestrator.remote.process import by_hand
from orchestrator.remote.process.server import ServerRef
from orchestrator.remote.systemd import journal, units

_TELLING = re.compile(r"Error\b|Exception\b|error:|Failed (at|to (locate|execute|load))|out of memory|Killed")
_ENDING = re.compile(r"Main process exited, code=\w+, status=[\w/]+|killed by the OOM killer")


def last_words(ref: ServerRef, secrets: list[str]) -> str:
    unit, output = ref.unit, by_hand.last_output(ref)
    if not output.exists() and (container := stopped_container(ref)):
        return excerpt([line.decode(errors="replace") for _, line in printed(container, last=300)], secrets)
    if output.exists() and not units.unit_files(unit):
        return excerpt([line for line, _ in last_lines(str(output), 300)], secrets)
    journal.sync()
    logged = list(journal.entries(unit, "--lines=300"))
    entries = [entry for entry in logged if entry.invocation]
    # Only the newest two starts: what came before them is not this crash's.
    recent = list(dict.fromkeys(entry.invocation for entry in entries))[-min(units.state(unit).restarts + 1, 2) :]
    words = [entry for entry in entries if entry.invocation in recent]
    # A process that is killed, as for memory, logs nothing of it. systemd does.
    later = [entry for entry in logged if words and entry.time >= words[0].time]
    endings = [match[0] for entry in later if (match := _ENDING.search(entry.text))]
    return "\n".join([excerpt([entry.text for entry in words], secrets), *dict.fromkeys(endings)])


def excerpt(lines: list[str], secrets: list[str]) -> str:
    """The lines that end in the last error, less any that may hold a user's text."""
    texts = []
    for previous, line in zip(["", *lines], lines):
        if not is_private(line, follows_long=is_long(previous)):
            texts.append(scrub(line, secrets)[:240])
    end = max((at + 1 for at, text in enumerate(texts) if _TELLING.search(text)), default=len(texts))
    return "\n".join(texts[max(end - 8, 0) : end]) or "it logged nothing"
