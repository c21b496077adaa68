"""Ctrl-C must end in a known state, so it waits for a change that is under way."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def handled(handler: Callable[[], None]) -> Iterator[None]:
    # Under nohup, SIGHUP stays ignored.
    numbers = [number for number in _SIGNALS if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, lambda *_: handler()) for number in numbers}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


def raised() -> AbstractContextManager[None]:
    """Inside, SIGTERM and a closed terminal count as Ctrl-C."""

    def interrupt() -> None:
        raise KeyboardInterrupt

    return handled(interrupt)


@contextmanager
def deferred() -> Iterator[None]:
    """A signal that comes inside is handled at the end, by whoever would have handled it."""
    received: list[None] = []
    with handled(lambda: received.append(None)):
        yield
    if received:
        signal.raise_signal(signal.SIGINT)
