"""sglang-router or smg, driven through /workers from its own host."""

from orchestrator.fleet.model import Inventory, Router
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.routers import sglang_router as remote
from orchestrator.remote.routers.facts import ChangeReceipt, MembershipChange, RouterFacts
from orchestrator.remote.sglang.front import FrontAnswers, FrontRequest
from orchestrator.remote.store import Fence


def access_to(router: Router) -> remote.RouterAccess:
    return remote.RouterAccess(router.settings.router_unit, router.url, router.settings.router_api_key)


class ApiDriver:
    def __init__(self, inventory: Inventory, sessions: Sessions) -> None:
        self._workers = inventory.workers
        self._sessions = sessions

    def describe(self, router: Router, salt: str, deadline: float) -> RouterFacts:
        return self._sessions[router.machine].within(deadline, remote.describe, access_to(router), salt)

    def ask(self, router: Router, model: str, requests: list[FrontRequest], deadline: float) -> FrontAnswers:
        session, worker_key = self._sessions[router.machine], self._workers[0].settings.api_key
        return session.within(deadline, remote.ask, access_to(router), worker_key, model, requests, deadline - 5)

    def change(self, router: Router, token: str, wanted: MembershipChange) -> ChangeReceipt:
        # The preflight has made sure that every worker has this key.
        worker_key = self._workers[0].settings.api_key
        fence = Fence(router.folder, token)
        return self._sessions[router.machine].call(remote.change, access_to(router), fence, wanted, worker_key)
