"""The seam to whatever sends clients' requests to workers."""

from collections.abc import Collection, Iterator
from typing import Protocol

from orchestrator.errors import CannotTell, Refused
from orchestrator.fleet.model import Router, Worker, WorkerResults
from orchestrator.fleet.store.store import Lease
from orchestrator.fleet.traffic.routing import Routing
from orchestrator.remote.routers.facts import RouterFacts
from orchestrator.remote.sglang.front import FrontAnswers, FrontRequest

COMMANDS_WAY_OUT = "set dsv4_withdraw_command and dsv4_admit_command for it, as docs/balancers.md shows"


class RouterStopped(CannotTell):
    """The change will take effect when the router starts."""

    @classmethod
    def on(cls, router: Router) -> "RouterStopped":
        if router.takes_commands:
            return cls(f"{router.host}: nothing listens at {router.url}", "start the balancer")
        return cls(f"{router.host}: the router ({router.settings.router_unit}) is stopped", "start it")


class ForeignRouter(Refused):
    """dsv4ops cannot drive it, and has been given no commands that do."""

    @classmethod
    def on(cls, router: Router, facts: RouterFacts) -> "ForeignRouter":
        return cls(f"{router.host}: {facts.problem}", COMMANDS_WAY_OUT)


class Traffic(Protocol):
    """Each change returns once it has taken effect, and raises LeaseLost if it was not allowed."""

    def describe(self, router: Router, salt: str = "", deadline: float = 120) -> RouterFacts:
        """`salt` goes into the digests that stand for secrets."""

    def ask(self, router: Router, model: str, requests: list[FrontRequest], deadline: float) -> FrontAnswers:
        """Send requests through it from its own host, so that its key stays there."""

    def routing(self) -> Routing: ...

    def obstacles(self, routing: Routing, to_withdraw: Collection[Worker]) -> Iterator[str]:
        """Why these live workers could not be taken out and kept out, each with the way to fix it."""

    def withdraw(self, lease: Lease, workers: Collection[Worker]) -> WorkerResults:
        """No new request reaches them, even after a router restarts."""

    def admit(self, lease: Lease, workers: Collection[Worker]) -> WorkerResults: ...

    def dismiss(self, lease: Lease, urls: Collection[str]) -> None:
        """Withdraw workers that the inventory no longer has."""

    def let_go(self, lease: Lease, workers: Collection[Worker]) -> WorkerResults:
        """They are not admitted, but a router that restarts does with them what its own configuration says."""
