"""A fleet in memory. Time passes only when a controller waits, and all chance comes from one seed."""

import heapq
import itertools
import random
from collections import Counter

from orchestrator.fleet import declared
from orchestrator.fleet.model import nodes_of
from tests.simulation import stacks
from tests.simulation.clients import Clients
from tests.simulation.router import SimulatedRouter
from tests.simulation.worker import Launch, SimulatedWorker

_SETTLING_SECONDS = 400


class World:
    def __init__(self, inventory, topology, seed):
        self.topology = topology
        self.random = random.Random(seed)
        self.now = 0.0
        self.log = []
        self.cut_off = set()
        """Hosts that nothing can reach."""
        self.full = set()
        """Hosts whose disks are."""
        self.mismatches = []
        self.violations = []
        """What a controller did that it never may."""
        self.news = set()
        """What went wrong since the controller last waited or looked there. It cannot be blamed for not knowing it.

        Each is the call that would show it, or None.
        """
        self.allows_gap = False
        self.served_before = Counter(worker.role for worker in inventory.workers)
        """By role, when the last rollout was planned. No run owes clients more than that."""
        self.stranded = {}
        """By worker, whether its earlier release was lost when a rollback began."""
        self.renamed = {}
        """Hosts' first names, by the names that an inventory has for them now."""
        self._due = []
        self._numbers = itertools.count(100)
        self._ticks = 0
        self.clients = Clients(self)
        self.nodes = {
            node.host: SimulatedWorker(self, node, _by_hand(node), self.random.uniform(15, 60))
            for node in nodes_of(inventory.workers)
        }
        self.workers = {worker.host: self.nodes[worker.host] for worker in inventory.workers}
        for worker in inventory.workers:
            for node in worker.nodes:
                self.nodes[node.host].nodes = [self.nodes[each.host] for each in worker.nodes]
        self.routers = {router.host: SimulatedRouter(self, router) for router in inventory.routers}
        self.lock_hosts = self.routers or {
            name: self.workers[name] for name in sorted(self.workers, key="{}.".format)[:3]
        }

    @property
    def has_news(self):
        return bool(self.news)

    def host(self, name):
        name = self.renamed.get(name, name)
        return self.nodes.get(name) or self.routers[name]

    def reaches(self, worker):
        return not self.routers or any(worker in router.members for router in self.routers.values())

    def new_pid(self):
        return next(self._numbers)

    def say(self, text):
        self.log.append((self.now, text))

    def violate(self, text):
        self.say(f"VIOLATION: {text}")
        self.violations.append(text)

    def later(self, seconds, action):
        heapq.heappush(self._due, (self.now + seconds, next(self._numbers), action))

    def advance(self, seconds):
        end = self.now + seconds
        while self._ticks + 1 <= end:
            self._ticks += 1
            self.now = float(self._ticks)
            while self._due and self._due[0][0] <= self.now:
                heapq.heappop(self._due)[2]()
            for router in self.routers.values():
                router.tick()
            self.clients.tick()
        self.now = end

    def wait_for(self, condition, seconds):
        deadline = self.now + seconds
        while not condition() and self.now < deadline:
            self.advance(1)
        return condition()

    def settle(self):
        """Until every start has ended, and the routers have noticed."""
        self.advance(1)
        self.wait_for(self._is_steady, _SETTLING_SECONDS)
        self.advance(1)

    def _is_steady(self):
        for node in self.nodes.values():
            if node.restart_at or (node.process and not node.leader.is_ready):
                return False
        for router in self.routers.values():
            is_mistaken = any(worker.serves != is_healthy for worker, is_healthy in router.members.items())
            if not router.answers or is_mistaken:
                return False
        return not any(host.lease for host in self.lock_hosts.values())


def _by_hand(worker):
    return Launch(stacks.BASE, tuple(declared.arguments(worker)), dict(worker.settings.env), worker.settings.python)
