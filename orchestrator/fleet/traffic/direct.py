"""A fleet with no router: clients reach each worker themselves, so none can be taken from them."""

from collections.abc import Collection, Iterator

from orchestrator.errors import BadInput
from orchestrator.fleet.model import Router, Worker, WorkerResults
from orchestrator.fleet.store.store import Lease
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.remote.routers.facts import RouterFacts
from orchestrator.remote.sglang.front import FrontAnswers, FrontRequest


class DirectTraffic:
    def describe(self, router: Router, salt: str = "", deadline: float = 120) -> RouterFacts:
        raise BadInput(f"{router.host} is not a router of this fleet, which has none")

    def ask(self, router: Router, model: str, requests: list[FrontRequest], deadline: float) -> FrontAnswers:
        raise BadInput(f"{router.host} is not a router of this fleet, which has none")

    def routing(self) -> Routing:
        return Routing({}, is_direct=True)

    def obstacles(self, routing: Routing, to_withdraw: Collection[Worker]) -> Iterator[str]:
        return iter(())

    def withdraw(self, lease: Lease, workers: Collection[Worker]) -> WorkerResults:
        lease.confirm()
        return dict.fromkeys(workers)

    admit = let_go = withdraw

    def dismiss(self, lease: Lease, urls: Collection[str]) -> None:
        lease.confirm()
