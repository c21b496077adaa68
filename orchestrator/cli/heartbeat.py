"""Saying that a command is still at work. A model takes minutes to load, and silence looks like a hang."""

import functools
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from orchestrator.cli import output

R = TypeVar("R")
_PAUSE = 20
_LOOK = 2


def with_heartbeat(doing: str) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """For a command that can take long. `doing` is what it is said to do until it names a step."""

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        @functools.wraps(function)
        def run(**options: Any) -> R:
            ended = threading.Event()
            output.activity.note(doing)
            if not options.get("quiet"):
                threading.Thread(target=_beat, args=[ended], daemon=True).start()
            try:
                return function(**options)
            finally:
                ended.set()

        return run

    return decorate


def _beat(ended: threading.Event) -> None:
    activity, started = output.activity, time.monotonic()
    # A terminal or a pipe that has gone must not stop a rollback.
    with suppress(OSError):
        while not ended.wait(_LOOK):
            if output.asking.locked():
                activity.note()
            elif time.monotonic() - activity.shown > _PAUSE:
                minutes = int(time.monotonic() - started) // 60
                output.progress(f"  still at it{f', after {minutes} min' if minutes else ''}: {activity.doing}")
