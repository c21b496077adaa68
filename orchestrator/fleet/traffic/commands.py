"""Any other balancer, driven by the operator's own commands from a host of the group `router`."""

from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet.model import Inventory, Router
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.routers import commands as remote
from orchestrator.remote.routers.facts import ChangeReceipt, MembershipChange, RouterFacts
from orchestrator.remote.sglang import front
from orchestrator.remote.store import Fence
from orchestrator.remote.web import Endpoint

BOTH = "dsv4_withdraw_command and dsv4_admit_command"
# One command may have to wait for another.
_CALL_SECONDS = 2 * (remote.COMMAND_SECONDS + remote.RESTART_SECONDS) + 30


def front_of(router: Router) -> str | None:
    """None if the inventory does not say where it listens. The balancer may be somewhere else altogether."""
    return router.url if not router.takes_commands or "router_port" in router.settings.model_fields_set else None


def require_usable_commands(inventory: Inventory) -> None:
    for router in inventory.routers:
        if router.takes_commands and not (router.settings.withdraw_command and router.settings.admit_command):
            given, missing = ("withdraw", "admit") if router.settings.withdraw_command else ("admit", "withdraw")
            message = f"inventory: {router.host} has dsv4_{given}_command, and no dsv4_{missing}_command"
            raise BadInput(message, "set both: a worker that is taken out must be put back")
    if any(router.takes_commands for router in inventory.routers):
        return
    for worker in inventory.workers:
        if worker.settings.withdraw_command or worker.settings.admit_command:
            message = f'inventory: {BOTH} run on the hosts of the group "router", and no host of that group has them'
            raise BadInput(message, 'put the balancer\'s host in the group "router", and set them for it')


class CommandDriver:
    def __init__(self, inventory: Inventory, sessions: Sessions) -> None:
        self._workers = inventory.workers
        self._sessions = sessions

    def describe(self, router: Router, salt: str, deadline: float) -> RouterFacts:
        members = [worker.member for worker in self._workers]
        session = self._sessions[router.machine]
        return session.within(deadline, remote.describe, router.folder, front_of(router), members)

    def ask(
        self, router: Router, model: str, requests: list[front.FrontRequest], deadline: float
    ) -> front.FrontAnswers:
        if not (url := front_of(router)):
            raise CannotTell("where the balancer listens is not known", "set dsv4_router_port, or dsv4_front_url")
        endpoint = Endpoint(url, router.settings.router_api_key or self._workers[0].settings.api_key)
        return self._sessions[router.machine].within(deadline, front.ask, endpoint, model, requests, deadline - 5)

    def change(self, router: Router, token: str, wanted: MembershipChange) -> ChangeReceipt:
        """One that is only let go stays as it is: no restart of the balancer is known to take it back."""
        settings, session, fence = router.settings, self._sessions[router.machine], Fence(router.folder, token)
        declared = {each.url: remote.Entry(each.host, each.role, each.bootstrap_port) for each in self._workers}

        def order(verb: remote.Verb, command: str | None, url: str) -> remote.Order:
            return remote.Order(verb, command or "", url, router.host, front_of(router))

        orders = [order("withdraw", settings.withdraw_command, url) for url in wanted.hold]
        orders += [order("admit", settings.admit_command, member.url) for member in wanted.admit]
        whole = ChangeReceipt()
        for each in orders:
            receipt = session.within(_CALL_SECONDS, remote.carry_out, fence, each, declared)
            if not receipt.has_lease:
                return receipt
            whole = ChangeReceipt(is_running=receipt.is_running, failures=whole.failures | receipt.failures)
        return whole
