"""Choosing the implementation of each seam for an inventory."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.fleet.clock import Clock
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.hosts.over_ssh import SshHosts
from orchestrator.fleet.model import Inventory
from orchestrator.fleet.store.on_hosts import HostStore
from orchestrator.fleet.supervisors.systemd.supervisor import SystemdSupervisor
from orchestrator.fleet.topology import topology_of
from orchestrator.fleet.traffic.direct import DirectTraffic
from orchestrator.fleet.traffic.sglang_router import SglangRouters
from orchestrator.fleet.transport.ssh import Sessions


def fleet_over(sessions: Sessions, inventory: Inventory) -> Fleet:
    clock = Clock()
    return Fleet(
        inventory=inventory,
        topology=topology_of(inventory),
        hosts=SshHosts(sessions),
        supervisor=SystemdSupervisor(sessions),
        traffic=SglangRouters(inventory, clock, sessions) if inventory.routers else DirectTraffic(),
        store=HostStore(inventory, clock, sessions),
        clock=clock,
    )


@contextmanager
def connected(inventory: Inventory) -> Iterator[Fleet]:
    """A host is connected to when it is first needed."""
    with Sessions() as sessions:
        yield fleet_over(sessions, inventory)
