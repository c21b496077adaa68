"""The inventories that simulated fleets have."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from orchestrator.fleet.inventory.spans import with_followers
from orchestrator.fleet.model import Inventory, Machine, Router, Worker
from orchestrator.fleet.settings import read_settings
from orchestrator.fleet.topology import PrefillDecode, Unified


@dataclass(frozen=True)
class Shape:
    workers: tuple[int, ...] = (2, 2)
    """Prefill and decode workers; or, with one number, replicas."""
    routers: int = 1
    """Replicas may have none."""
    wave_size: int = 1
    min_serving: int = 1
    soak_seconds: int = 30
    nodes: int = 1
    """The machines of each worker."""

    @property
    def topology(self):
        return PrefillDecode() if len(self.workers) == 2 else Unified()

    @property
    def worker_hosts(self):
        counts = zip(self.topology.roles, self.workers, strict=True)
        return {f"{role}{number}": role for role, count in counts for number in range(1, count + 1)}

    def followers_of(self, host):
        return [f"{host}-n{rank}" for rank in range(1, self.nodes)]

    @property
    def node_hosts(self):
        return {node: role for host, role in self.worker_hosts.items() for node in (host, *self.followers_of(host))}

    @property
    def router_hosts(self):
        return [f"router{number}" for number in range(1, self.routers + 1)]

    @property
    def has_spare(self):
        return min(self.workers) > self.min_serving and self.routers > 0


@cache
def inventory(shape, page_size=None):
    variables = {
        "dsv4_python": "/venv/bin/python",
        "dsv4_model_path": "/model",
        "dsv4_flags": {"enable-metrics": True, "page-size": page_size},
        "dsv4_wave_size": shape.wave_size,
        "dsv4_min_serving": shape.min_serving,
        "dsv4_soak_seconds": shape.soak_seconds,
        "dsv4_start_timeout": 120,
        "dsv4_drain_timeout": 30,
        "dsv4_parity_max_tokens": 128,
    }

    def place(host, role=None):
        own = {"dsv4_nodes": shape.followers_of(host)} if host in shape.worker_hosts else {}
        return Machine(f"{host}.example"), read_settings(host, variables | own, role)

    workers = tuple(with_followers([Worker(host, role, *place(host, role)) for host, role in shape.node_hosts.items()]))
    routers = tuple(Router(host, *place(host)) for host in shape.router_hosts)
    hosts = frozenset([*shape.node_hosts, *shape.router_hosts])
    return Inventory("simulated", Path("/simulated"), workers, routers, hosts, stack="simulated")
