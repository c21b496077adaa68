"""Real routers, each with the driver for its kind, so that a fleet may have several kinds."""

from orchestrator.fleet.clock import Clock
from orchestrator.fleet.model import Inventory, Router
from orchestrator.fleet.traffic.commands import CommandDriver
from orchestrator.fleet.traffic.routers import Routers
from orchestrator.fleet.traffic.sglang_router import ApiDriver
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.routers.facts import ChangeReceipt, MembershipChange, RouterFacts
from orchestrator.remote.sglang.front import FrontAnswers, FrontRequest


class SshRouters(Routers):
    def __init__(self, inventory: Inventory, clock: Clock, sessions: Sessions) -> None:
        super().__init__(inventory, clock)
        self._sessions = sessions

    def _driver(self, router: Router) -> ApiDriver | CommandDriver:
        return (CommandDriver if router.takes_commands else ApiDriver)(self.inventory, self._sessions)

    def describe(self, router: Router, salt: str = "", deadline: float = 120) -> RouterFacts:
        return self._driver(router).describe(router, salt, deadline)

    def ask(self, router: Router, model: str, requests: list[FrontRequest], deadline: float) -> FrontAnswers:
        return self._driver(router).ask(router, model, requests, deadline)

    def change(self, router: Router, token: str, wanted: MembershipChange) -> ChangeReceipt:
        return self._driver(router).change(router, token, wanted)
