"""Choosing the implementation of each seam for an inventory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from orchestrator.errors import CannotTell, Dsv4Error
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.hosts.over_ssh import SshHosts
from orchestrator.fleet.inventory.found import Sighting
from orchestrator.fleet.inventory.logins import Login
from orchestrator.fleet.model import Inventory
from orchestrator.fleet.store.on_hosts import HostStore
from orchestrator.fleet.supervisors.nodes import EveryNode
from orchestrator.fleet.supervisors.systemd.supervisor import SystemdSupervisor
from orchestrator.fleet.topology import topology_of
from orchestrator.fleet.traffic.direct import DirectTraffic
from orchestrator.fleet.traffic.sglang_router import SglangRouters
from orchestrator.fleet.transport import parallel
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.discover import discover


def fleet_over(sessions: Sessions, inventory: Inventory) -> Fleet:
    clock = Clock()
    return Fleet(
        inventory=inventory,
        topology=topology_of(inventory),
        hosts=SshHosts(sessions),
        supervisor=EveryNode(SystemdSupervisor(sessions), clock),
        traffic=SglangRouters(inventory, clock, sessions) if inventory.routers else DirectTraffic(),
        store=HostStore(inventory, clock, sessions),
        clock=clock,
    )


@contextmanager
def connected(inventory: Inventory) -> Iterator[Fleet]:
    """A host is connected to when it is first needed."""
    with Sessions() as sessions:
        yield fleet_over(sessions, inventory)


def look_around(logins: Sequence[Login]) -> tuple[list[Sighting], list[tuple[str, str]]]:
    """Every server and router on these hosts, and by host what was passed over."""
    with Sessions() as sessions:
        results = parallel.attempt(logins, lambda login: sessions[login.machine].call(discover))
    seen, passed_over = [], []
    for login, result in results.items():
        if isinstance(result, Dsv4Error):
            raise CannotTell(f"{login.host}: {result.message}", result.hint)
        seen += [Sighting(login, result, listener) for listener in result.listeners]
        passed_over += [(login.host, what) for what in result.passed_over]
        if not (result.listeners or result.passed_over):
            passed_over.append((login.host, "no SGLang server or router runs there"))
    return seen, passed_over
