"""Traffic through routers that list their workers, and can be told to take one in or out."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping

from orchestrator.errors import Dsv4Error, HostError
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.model import Inventory, Router, Worker, WorkerResults, by_role
from orchestrator.fleet.store.store import Lease, LeaseLost
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.fleet.traffic.traffic import COMMANDS_WAY_OUT, RouterStopped
from orchestrator.remote.routers.facts import ChangeReceipt, MembershipChange, RouterFacts
from orchestrator.wording import some


class Routers(ABC):
    """An implementation says how to drive one router. This class drives them all alike."""

    def __init__(self, inventory: Inventory, clock: Clock) -> None:
        self.inventory = inventory
        self._clock = clock

    @abstractmethod
    def describe(self, router: Router, salt: str = "", deadline: float = 120) -> RouterFacts: ...

    @abstractmethod
    def change(self, router: Router, token: str, wanted: MembershipChange) -> ChangeReceipt:
        """Only while the lease is this token's."""

    def routing(self) -> Routing:
        return Routing(self._clock.each(self.inventory.routers, self.describe))

    def obstacles(self, routing: Routing, to_withdraw: Collection[Worker]) -> Iterator[str]:
        for router, facts in routing.routers.items():
            host = router.host
            if facts.members is None:
                yield f"{host}: {_why_unlisted(router, facts)}"
                continue
            # With one worker of each role, a router that restarts has no other to send clients to, or to mix it with.
            has_others = any(len(workers) > 1 for workers in by_role(self.inventory.workers).values())
            if facts.starts_with is None and has_others:
                yield (
                    f"{host}: the router's unit does not list its workers, so a restart of the router could readmit a "
                    "canary; dsv4ops provision writes a unit that does, with no restart"
                )
            # Both at once suggest one worker under two addresses, which could not be withdrawn.
            undeclared = routing.undeclared(router, self.inventory.workers)
            absent = [worker.url for worker in to_withdraw if not routing.entry(router, worker)]
            if undeclared and absent:
                fix = "correct dsv4_address or the router"
                yield f"{host}: the router has {some(undeclared)} but not {some(absent)}; {fix}"

    def withdraw(self, lease: Lease, workers: Collection[Worker]) -> WorkerResults:
        return self._everywhere(lease, workers, MembershipChange(hold=[worker.url for worker in workers]))

    def admit(self, lease: Lease, workers: Collection[Worker]) -> WorkerResults:
        return self._everywhere(lease, workers, MembershipChange(admit=[worker.member for worker in workers]))

    def let_go(self, lease: Lease, workers: Collection[Worker]) -> WorkerResults:
        return self._everywhere(lease, workers, MembershipChange(let_go=[worker.url for worker in workers]))

    def dismiss(self, lease: Lease, urls: Collection[str]) -> None:
        receipts = self._change_all(lease, MembershipChange(hold=list(urls)))
        for url in urls:
            error = _result(url, receipts)
            if error and not isinstance(error, RouterStopped):
                raise error

    def _everywhere(self, lease: Lease, workers: Collection[Worker], wanted: MembershipChange) -> WorkerResults:
        receipts = self._change_all(lease, wanted) if workers else {}
        return {worker: _result(worker.url, receipts) for worker in workers}

    def _change_all(self, lease: Lease, wanted: MembershipChange) -> dict[Router, ChangeReceipt | Dsv4Error]:
        receipts = self._clock.attempt(self.inventory.routers, lambda router: self.change(router, lease.token, wanted))
        for router, receipt in receipts.items():
            if isinstance(receipt, ChangeReceipt) and not receipt.has_lease:
                raise LeaseLost.on(router)
        return receipts


def _why_unlisted(router: Router, facts: RouterFacts) -> str:
    if facts.is_foreign:
        return f"{facts.problem}, so no worker can be taken out of it; {COMMANDS_WAY_OUT}"
    if router.takes_commands:
        return f"{facts.problem}; start the balancer, or correct dsv4_router_port"
    other = f"if it is neither sglang-router nor smg, {COMMANDS_WAY_OUT}"
    return f"the router is {facts.active} ({facts.problem}); start it, or run dsv4ops provision; {other}"


def _result(url: str, receipts: Mapping[Router, ChangeReceipt | Dsv4Error]) -> Dsv4Error | None:
    """A stopped router comes last, so that a caller that goes on past one overlooks nothing worse."""
    stopped = None
    for router, receipt in receipts.items():
        if isinstance(receipt, Dsv4Error):
            return HostError(f"{router.host}: {receipt.message}", receipt.hint)
        if url in receipt.failures:
            return HostError(f"{router.host}: {receipt.failures[url]}")
        if not receipt.is_running:
            stopped = RouterStopped.on(router)
    return stopped
