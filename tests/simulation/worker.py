"""A worker in memory: a unit that restarts what crashes, and a process that takes time to start.

The nodes of one worker wait for each other at their start. When one ends the others hang, until a watchdog ends them.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from orchestrator.fleet import declared
from orchestrator.remote.process.flags import parse_flags

RESTART_SECONDS = 5
_WATCHDOG_SECONDS = 120


@dataclass(frozen=True)
class Launch:
    """What a start would run."""

    version: str
    arguments: tuple[str, ...]
    env: dict[str, str]
    python: str
    patches: tuple[str, ...] = ()
    """Their names decide how the process behaves: see stacks.py."""

    @property
    def release(self):
        return self.env.get("DSV4OPS_RELEASE")

    @property
    def deployment(self):
        return self.env.get(declared.DEPLOYMENT_VARIABLE)

    @cached_property
    def flags(self):
        return parse_flags(self.arguments, {})

    @cached_property
    def wire(self):
        """A decode worker crashes on KV from a prefill worker that differs in this."""
        if "forces-page-size" in self.patches:
            return self.version, 256
        page_size = self.flags.get("page_size")
        return self.version, int(page_size.values[0]) if page_size else 1

    @cached_property
    def layout(self):
        """Between two of these KV arrives scrambled, and nothing crashes."""
        return 2 if "new-layout" in self.patches else 1


@dataclass
class Process:
    launch: Launch
    pid: int
    started: float
    ready_at: float
    lacks_files: bool = False
    """Its release was gone when it started, so it runs whatever SGLang its runtime has."""
    is_admitted: bool = False
    """Whether it served from the beginning, or a controller has put it in a router."""
    is_hung: bool = False
    has_met: bool = True
    """Whether it is past the rendezvous."""
    in_flight: list[float] = field(default_factory=list)
    """When each of its clients' requests will end."""
    responses: Counter = field(default_factory=Counter)


class SimulatedWorker:
    def __init__(self, world, worker, launch, start_seconds):
        self.world = world
        self.worker = worker
        self.nodes = [self]
        self.unit = launch
        self.start_seconds = start_seconds
        self.process = Process(launch, world.new_pid(), started=-3600, ready_at=-3600, is_admitted=True)
        self.restarts = 0
        self.restart_at = None
        """When its unit will start it again after a crash."""
        self.is_failing = False
        """Its hardware is, so that it crashes at every start."""
        self.staged = {}
        self.releases = set()
        self.snapshots = {}
        self.overlays = set()
        """Releases that could be put together again."""
        self.has_damaged_snapshots = False
        self.files = {}
        """Its copy of the fleet's records."""
        self.permits = set()
        self.lease = None

    @property
    def name(self):
        return self.worker.host

    @property
    def leader(self):
        return self.nodes[0]

    @property
    def is_hung(self):
        """A further node answers whatever has become of the others."""
        if self.process is None or self is not self.leader:
            return False
        is_split = self.process.has_met and any(node.name in self.world.cut_off for node in self.nodes[1:])
        return is_split or any(node.process and node.process.is_hung for node in self.nodes)

    @property
    def is_ready(self):
        return self.process is not None and not self.is_hung and self.process.ready_at <= self.world.now

    @property
    def serves(self):
        """As another machine finds it."""
        return self.is_ready and self.name not in self.world.cut_off

    @property
    def in_flight(self):
        return sum(end > self.world.now for end in self.process.in_flight) if self.process else 0

    @property
    def has_crashed(self):
        return self.restarts > 0 or self.restart_at is not None

    def lacks(self, release):
        return release is not None and release not in self.releases

    def start(self):
        if self.process or self.restart_at is not None:
            return
        world, patches = self.world, self.unit.patches
        process = self.process = Process(self.unit, world.new_pid(), world.now, math.inf, has_met=False)
        process.lacks_files = self.lacks(self.unit.release)
        self._meet()
        if "crashes-at-start" in patches or self.is_failing:
            world.later(self.start_seconds / 2, lambda: self.process is process and self.crash("it cannot start"))

    def _meet(self):
        processes = [node.process for node in self.nodes]
        if not all(process and not process.has_met for process in processes):
            return
        if len({process.launch.deployment for process in processes}) > 1:
            self.world.violate(f"the nodes of {self.leader.name} met, and they run different deployments")
        seconds = math.inf if "never-healthy" in self.unit.patches else self.leader.start_seconds
        for process in processes:
            process.has_met, process.ready_at = True, self.world.now + seconds

    def stop(self):
        self._end()
        self.restarts, self.restart_at = 0, None

    def crash(self, why):
        if self.process is None:
            return
        self.world.say(f"{self.name} crashes: {why}")
        self.world.news.add(f"condition {self.name}")
        self._end()
        due = self.restart_at = self.world.now + RESTART_SECONDS
        self.world.later(RESTART_SECONDS, lambda: self.restart_at == due and self._restart())

    def _restart(self):
        self.restarts += 1
        self.restart_at = None
        self.start()

    def _end(self):
        if self.process and self.leader.in_flight:
            self.world.clients.fail(f"{self.name} ended with {self.leader.in_flight} requests in flight")
            self.leader.process.in_flight.clear()
        had_met, self.process = self.process and self.process.has_met, None
        for node in self.nodes if had_met else ():
            node._be_left()

    def _be_left(self):
        if (process := self.process) and process.has_met:
            process.is_hung = True
            self.world.later(_WATCHDOG_SECONDS, lambda: self.process is process and self.crash("its watchdog"))
