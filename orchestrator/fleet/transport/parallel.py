"""Doing one thing for many hosts at once."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeVar

from orchestrator.errors import Dsv4Error, HostError

_AT_ONCE = 32


class OnHost(Protocol):
    @property
    def host(self) -> str: ...


T = TypeVar("T", bound=OnHost)
R = TypeVar("R")


def attempt(items: Iterable[T], work: Callable[[T], R]) -> dict[T, R | Dsv4Error]:
    """Each item's result, or its error. One slow host delays no other."""
    pending = list(items)
    results: dict[T, R | Dsv4Error] = dict.fromkeys(pending)  # type: ignore[assignment]
    queue, crashes = iter(pending), []

    def run() -> None:
        for item in queue:
            try:
                results[item] = work(item)
            except Dsv4Error as error:
                results[item] = error
            except BaseException as error:
                crashes.append(error)

    # Daemons, unlike an executor's threads, do not keep an interrupted command alive.
    threads = [threading.Thread(target=run, daemon=True) for _ in pending[:_AT_ONCE]]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        # After Ctrl-C a rollback follows, beside which no thread may begin on another host.
        pending.clear()
    if crashes:
        raise crashes[0]
    return results


def require(results: Mapping[T, R | Dsv4Error]) -> dict[T, R]:
    """The results, or one error that names every host that failed."""
    errors = {item.host: error for item, error in results.items() if isinstance(error, Dsv4Error)}
    if errors:
        first = next(iter(errors.values()))
        kind = HostError if isinstance(first, HostError) else type(first)
        raise kind("\n       ".join(f"{host}: {error.message}" for host, error in errors.items()), first.hint)
    return results  # type: ignore[return-value]


def each(items: Iterable[T], work: Callable[[T], R]) -> dict[T, R]:
    return require(attempt(items, work))
