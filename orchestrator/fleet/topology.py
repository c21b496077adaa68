"""Which workers make a group, how to send it a request, and whether two of them can exchange KV."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.fleet.agreement import Wire
from orchestrator.fleet.model import Group, Inventory, Worker, of_role
from orchestrator.fleet.settings import Role
from orchestrator.remote.sglang.pair import PairRoute


@dataclass(frozen=True)
class Compatibility:
    verdict: Literal["yes", "no", "unknown"]
    term: str = ""
    """For a no: the key of the first term that differs."""


class Topology(ABC):
    roles: tuple[Role, ...]
    """A group has one worker of each, in this order."""

    def groups(self, workers: Sequence[Worker]) -> list[Group]:
        """As many as these workers fill, each worker in at most one."""
        by_role = (of_role(workers, role) for role in self.roles)
        return [Group(members) for members in zip(*by_role, strict=False)]

    def covering(self, workers: Sequence[Worker], partners: Sequence[Worker]) -> list[Group]:
        """The fewest groups that have each of these workers, filled up with partners. Empty if a role is lacking."""
        size = max(len(of_role(workers, role)) for role in self.roles)
        columns = [of_role(dict.fromkeys([*workers, *partners]), role) for role in self.roles]
        return [Group(tuple(column[at % len(column)] for column in columns)) for at in range(size) if all(columns)]

    @abstractmethod
    def route(self, group: Group) -> PairRoute:
        """How the responder's host sends a request through this group alone, past any router."""

    @abstractmethod
    def introductions(self, restarted: Sequence[Worker], partners: Sequence[Worker]) -> list[Group]:
        """The groups that need a test request before a client's request may reach the restarted workers."""

    @abstractmethod
    def mixtures(self, new: Collection[Worker], old: Sequence[Worker]) -> list[Group]:
        """One group for each way in which a router could combine these two generations."""

    @abstractmethod
    def compatibility(self, one: Wire, other: Wire) -> Compatibility:
        """Whether workers with these terms may be in a router together."""


class PrefillDecode(Topology):
    """A prefill worker reads the prompt and sends its KV to a decode worker. A router pairs any with any."""

    roles = ("prefill", "decode")

    def route(self, group: Group) -> PairRoute:
        prefill, decode = group.workers
        return PairRoute(decode.ref, prefill.url, prefill.address, prefill.settings.bootstrap_port)

    def introductions(self, restarted: Sequence[Worker], partners: Sequence[Worker]) -> list[Group]:
        if prefills := of_role(restarted, "prefill"):
            # Any decode worker may remember where a prefill worker was before its restart, and fail once for that.
            decodes = of_role(dict.fromkeys([*restarted, *partners]), "decode")
        else:
            prefills = of_role(partners, "prefill")[:1]
            decodes = of_role(restarted, "decode")
        return [Group((prefill, decode)) for prefill in prefills for decode in decodes]

    def mixtures(self, new: Collection[Worker], old: Sequence[Worker]) -> list[Group]:
        new_prefill = self.groups([*of_role(new, "prefill"), *of_role(old, "decode")])
        new_decode = self.groups([*of_role(old, "prefill"), *of_role(new, "decode")])
        return [*new_prefill[:1], *new_decode[:1]]

    def compatibility(self, one: Wire, other: Wire) -> Compatibility:
        known = [term for term in one if term in other]
        for term in known:
            if one[term] != other[term]:
                return Compatibility("no", term)
        return Compatibility("yes" if known else "unknown")


class Unified(Topology):
    """Each worker does both phases, and answers alone."""

    roles = ("unified",)

    def route(self, group: Group) -> PairRoute:
        return PairRoute(group.responder.ref)

    def introductions(self, restarted: Sequence[Worker], partners: Sequence[Worker]) -> list[Group]:
        return self.groups(restarted)

    def mixtures(self, new: Collection[Worker], old: Sequence[Worker]) -> list[Group]:
        return []

    def compatibility(self, one: Wire, other: Wire) -> Compatibility:
        return Compatibility("yes")


def topology_of(inventory: Inventory) -> Topology:
    return Unified() if inventory.workers[0].is_unified else PrefillDecode()
