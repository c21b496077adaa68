"""Time, and doing things at once: all that makes a run's order depend on more than what hosts answer."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

from orchestrator.errors import Dsv4Error
from orchestrator.fleet.transport import parallel

T = TypeVar("T", bound=parallel.OnHost)
R = TypeVar("R")


class Clock:
    def now(self) -> float:
        """Seconds from some fixed moment."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def attempt(self, items: Iterable[T], work: Callable[[T], R]) -> dict[T, R | Dsv4Error]:
        """All at once. Each item's result, or its error."""
        return parallel.attempt(items, work)

    def each(self, items: Iterable[T], work: Callable[[T], R]) -> dict[T, R]:
        """All at once. The results, or one error that names every host that failed."""
        return parallel.require(self.attempt(items, work))

    def begin(self, work: Callable[[], R]) -> Callable[[], R]:
        """Meanwhile. What it returns waits for the result, or raises the error."""
        future: Future[R] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        # A daemon, unlike an executor's thread, does not keep an interrupted command alive.
        threading.Thread(target=run, daemon=True).start()
        return future.result
