"""Choosing the implementation of each seam for an inventory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from orchestrator.errors import CannotTell, Dsv4Error
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.hosts.over_ssh import SshHosts
from orchestrator.fleet.inventory.found import DiscoveredServer
from orchestrator.fleet.inventory.logins import Login
from orchestrator.fleet.model import Inventory, of_role
from orchestrator.fleet.store.on_hosts import HostStore
from orchestrator.fleet.supervisors.nodes import EveryNode
from orchestrator.fleet.supervisors.systemd.supervisor import SystemdSupervisor
from orchestrator.fleet.topology import topology_of
from orchestrator.fleet.traffic.commands import require_usable_commands
from orchestrator.fleet.traffic.direct import DirectTraffic
from orchestrator.fleet.traffic.found import with_balancer
from orchestrator.fleet.traffic.over_ssh import SshRouters
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.discover import Discovery, discover
from orchestrator.remote.routers import balancers


def fleet_over(sessions: Sessions, inventory: Inventory) -> Fleet:
    require_usable_commands(inventory)
    clock = Clock()
    return Fleet(
        inventory=inventory,
        topology=topology_of(inventory),
        hosts=SshHosts(sessions),
        supervisor=EveryNode(SystemdSupervisor(sessions, of_role(inventory.workers, "decode")), clock),
        traffic=SshRouters(inventory, clock, sessions) if inventory.routers else DirectTraffic(),
        store=HostStore(inventory, clock, sessions),
        clock=clock,
    )


@contextmanager
def connected(inventory: Inventory) -> Iterator[Fleet]:
    """A host is connected to when it is first needed."""
    with Sessions() as sessions:
        yield fleet_over(sessions, inventory)


def look_around(logins: Sequence[Login]) -> tuple[list[DiscoveredServer], list[tuple[str, str]]]:
    """Every server, router and balancer on these hosts, and by host what was passed over."""
    with Sessions() as sessions:

        def look(login: Login) -> tuple[Discovery, list[balancers.Balancer]]:
            return sessions[login.machine].call(discover), sessions[login.machine].call(balancers.find)

        results = parallel.attempt(logins, look)
    found = {}
    for login, result in results.items():
        if isinstance(result, Dsv4Error):
            raise CannotTell(f"{login.host}: {result.message}", result.hint)
        found[login] = result
    seen = [
        DiscoveredServer(login, there, listener) for login, (there, _) in found.items() for listener in there.listeners
    ]
    passed_over = []
    for login, (there, others) in found.items():
        for balancer in others:
            seen = with_balancer(seen, login, there, balancer)
        passed_over += [(login.host, what) for what in there.passed_over]
        if not (there.passed_over or any(each.login == login for each in seen)):
            passed_over.append((login.host, "no SGLang server or router runs there"))
    return seen, passed_over
