"""Which workers the routers list. The plan, a run, `status` and the audit all take it from here."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from orchestrator.fleet.model import Router, Worker
from orchestrator.remote.routers.facts import Member, RouterFacts

Membership = Literal["in", "out", "partly", "unknown"]


@dataclass(frozen=True)
class Routing:
    """What the routers said at one moment."""

    routers: Mapping[Router, RouterFacts]
    is_direct: bool = False
    """The fleet has no router, so every worker that is up takes clients' requests."""

    @cached_property
    def _lists(self) -> dict[Router, dict[str, Member]]:
        """Of the routers that answered, by URL. A data-parallel worker is healthy if any of its ranks is."""
        return {
            router: {member.url: member for member in sorted(facts.members, key=lambda member: member.healthy)}
            for router, facts in self.routers.items()
            if facts.members is not None
        }

    def entry(self, router: Router, worker: Worker) -> Member | None:
        return self._lists.get(router, {}).get(worker.url)

    def membership(self, worker: Worker) -> Membership:
        """In the routers that answered."""
        listed = [worker.url in members for members in self._lists.values()]
        if not listed or any(self.is_in_doubt(router, worker) for router in self._lists):
            return "unknown"
        if all(listed):
            return "in"
        return "partly" if any(listed) else "out"

    def is_in_doubt(self, router: Router, worker: Worker) -> bool:
        """Whether the operator's last command for it failed or was cut short, so that it may be in or out."""
        entry = self.entry(router, worker)
        return router.takes_commands and entry is not None and not entry.healthy

    def is_used_by_all(self, worker: Worker) -> bool:
        entries = [self.entry(router, worker) for router in self.routers]
        return bool(entries) and all(entry and entry.healthy for entry in entries)

    def lists_any(self, workers: Iterable[Worker]) -> bool:
        return any(self.lists(worker.url) for worker in workers)

    def lists(self, url: str) -> bool:
        """Whether any router does."""
        return any(url in members for members in self._lists.values())

    def overlooks(self, worker: Worker) -> bool:
        """Whether some router neither lists it nor was told to keep it out, as is so while a router starts."""
        return any(
            self.entry(router, worker) is None and worker.url not in facts.held
            for router, facts in self.routers.items()
        )

    def took_back(self, worker: Worker) -> bool:
        """Whether some router lists it, although that router was told to keep it out."""
        return any(self.entry(router, worker) and worker.url in facts.held for router, facts in self.routers.items())

    def undeclared(self, router: Router, workers: Iterable[Worker]) -> list[str]:
        """The URLs in this router that are none of these workers'."""
        return sorted(self._lists.get(router, {}).keys() - {worker.url for worker in workers})

    def all_undeclared(self, workers: Collection[Worker]) -> list[str]:
        return sorted({url for router in self.routers for url in self.undeclared(router, workers)})

    def without_stopped(self) -> "Routing":
        return replace(self, routers={router: facts for router, facts in self.routers.items() if not facts.is_stopped})

    @property
    def problem(self) -> str | None:
        """Why a router's list is not known."""
        return next((facts.problem for facts in self.routers.values() if facts.members is None), None)
