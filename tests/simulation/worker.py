"""A worker in memory: a unit that restarts what crashes, and a process that takes time to start."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from orchestrator.fleet import declared
from orchestrator.remote.process.flags import parse_flags

RESTART_SECONDS = 5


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
    in_flight: list[float] = field(default_factory=list)
    """When each of its clients' requests will end."""
    responses: Counter = field(default_factory=Counter)


class SimulatedWorker:
    def __init__(self, world, worker, launch, start_seconds):
        self.world = world
        self.worker = worker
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
    def is_ready(self):
        process = self.process
        return process is not None and not process.is_hung and process.ready_at <= self.world.now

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
        seconds = math.inf if "never-healthy" in patches else self.start_seconds
        process = self.process = Process(self.unit, world.new_pid(), world.now, world.now + seconds)
        process.lacks_files = self.lacks(self.unit.release)
        if "crashes-at-start" in patches or self.is_failing:
            world.later(self.start_seconds / 2, lambda: self.process is process and self.crash("it cannot start"))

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
        if self.in_flight:
            self.world.clients.fail(f"{self.name} ended with {self.in_flight} requests in flight")
        self.process = None
