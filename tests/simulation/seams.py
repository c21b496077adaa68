"""One controller's way into a simulated world: an implementation of each seam. All above them is the real code."""

from contextlib import contextmanager
from functools import cache

from orchestrator.errors import Dsv4Error, HostError, Unreachable
from orchestrator.fleet.clock import Clock
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.supervisors.nodes import EveryNode
from orchestrator.fleet.traffic.direct import DirectTraffic
from tests.simulation.faults import Killed
from tests.simulation.hosts import SimulatedHosts
from tests.simulation.store import SimulatedStore
from tests.simulation.supervisor import SimulatedSupervisor
from tests.simulation.traffic import SimulatedRouters

MOST_CALLS = 50_000
_CALL_SECONDS = 0.02
_CONNECT_TIMEOUT = 10
_WAITS = ("await-idle", "await-start", "exchange", "counters", "check")


class Endless(BaseException):
    pass


class Connection:
    """What one run of dsv4ops has. Every call to a host goes through `call`, which is where faults strike."""

    def __init__(self, world, injector, inventory):
        self.world = world
        self.injector = injector
        self.is_dead = False
        self.is_superseded = False
        """Whether another controller has worked on every host while this one slept."""
        self.leases = {}
        clock = SimulatedClock(self)
        self.fleet = Fleet(
            inventory=inventory,
            topology=world.topology,
            hosts=SimulatedHosts(self),
            supervisor=EveryNode(SimulatedSupervisor(self, clock), clock),
            traffic=SimulatedRouters(self, inventory, clock) if inventory.routers else DirectTraffic(),
            store=SimulatedStore(self, inventory, clock),
            clock=clock,
        )

    @contextmanager
    def call(self, what, host):
        world = self.world
        if self.is_dead:
            raise Killed
        if len(self.injector.calls) > MOST_CALLS:
            raise Endless
        world.say(f"#{len(self.injector.calls)} {what} {host}")
        if what in _WAITS:
            world.news.clear()
            for router in world.routers.values():
                router.intruders -= router.seen
        world.news.discard(f"{what} {host}")
        loses_reply = self.injector.before(f"{what} {host}", self)
        if host in world.cut_off:
            world.advance(_CONNECT_TIMEOUT)
            self.hang_up(host)
            raise Unreachable(f"cannot reach {host}")
        world.advance(_CALL_SECONDS)
        yield world.host(host)
        if loses_reply:
            self.hang_up(host)
            raise Unreachable("connection lost")

    def hang_up(self, host):
        """The lease lives as long as the connection. A host that is cut off notices that only later."""
        router, mine = self.world.lock_hosts.get(host), self.leases.pop(host, None)
        if mine and router.lease is mine and host not in self.world.cut_off:
            router.lease = None

    def die(self):
        self.is_dead = True
        for host in list(self.leases):
            self.hang_up(host)
        raise Killed

    @property
    def has_lease(self):
        return all(
            name in self.leases and router.lease is self.leases[name] for name, router in self.world.lock_hosts.items()
        )

    def need_space(self, host):
        if host in self.world.full:
            raise HostError("[Errno 28] No space left on device")


class SimulatedClock(Clock):
    def __init__(self, connection):
        self._world = connection.world

    def now(self):
        return self._world.now

    def sleep(self, seconds):
        self._world.advance(seconds)

    def begin(self, work):
        """Only when its result is asked for, which is the latest that it could end."""
        return cache(work)

    def attempt(self, items, work):
        """One after another, in an order that the seed chooses."""
        results = dict.fromkeys(items)
        turns = sorted(results, key=lambda item: item.host)
        self._world.random.shuffle(turns)
        for item in turns:
            try:
                results[item] = work(item)
            except Dsv4Error as error:
                results[item] = error
        return results
