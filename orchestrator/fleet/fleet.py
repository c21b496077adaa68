"""A fleet as commands work with it: what is declared, and a seam for each way of reaching it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from orchestrator.fleet.clock import Clock
from orchestrator.fleet.hosts.hosts import Hosts
from orchestrator.fleet.model import Inventory, Worker
from orchestrator.fleet.store.store import Store
from orchestrator.fleet.supervisors.supervisor import Supervisor
from orchestrator.fleet.topology import Topology
from orchestrator.fleet.traffic.traffic import Traffic


@dataclass(frozen=True)
class Fleet:
    inventory: Inventory
    topology: Topology
    hosts: Hosts
    supervisor: Supervisor
    traffic: Traffic
    store: Store
    clock: Clock

    def only(self, workers: Collection[Worker]) -> "Fleet":
        """The same fleet, as if it had no other workers."""
        return replace(self, inventory=self.inventory.only(workers))
