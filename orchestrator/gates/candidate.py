"""What a gate is given: a group under test, in a rollout or in a bisect alike."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from orchestrator.encoding import Case
from orchestrator.errors import CannotTell
from orchestrator.fleet import agreement
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group, Worker
from orchestrator.fleet.store.record import WorkerStep
from orchestrator.gates.measurements import UNMANAGED, Measurements
from orchestrator.observe.gather import gather
from orchestrator.observe.observation import FleetObservation
from orchestrator.probes.channel import GroupChannel
from orchestrator.probes.reader import Reader
from orchestrator.probes.traits import Effort
from orchestrator.probes.verification import traits_of_group
from orchestrator.remote.sglang.limits import longest_prompt


class RestOfFleet(Protocol):
    """The rest of the fleet, for the gates that involve it. A bisect has none to offer."""

    @property
    def kept_apart(self) -> str | None:
        """Why old and new workers are never in the router together."""

    @property
    def before(self) -> Measurements | None:
        """What the old workers' release does."""

    def serving(self) -> list[Worker]: ...

    def old_workers(self) -> list[Worker]:
        """Those that serve, and do not yet run what the candidate does."""

    def admit(self) -> None: ...


@dataclass
class Candidate:
    """Good for one pass through the gates: what it has observed, it does not observe again."""

    fleet: Fleet
    group: Group
    release: str = ""
    """The one that it should run."""
    steps: Mapping[Worker, WorkerStep] = field(default_factory=dict)
    checks: Mapping[str, str] = field(default_factory=dict)
    """The release's Check: lines, by patch."""
    cases: Sequence[Case] = ()
    observes: Collection[str] = ()
    stop: threading.Event | None = None
    """Set when the result is no longer wanted."""
    rest: RestOfFleet | None = None
    control: Group | None = None
    """One that this run has not changed, to be timed in the same minutes."""
    await_quiet: Callable[[], object] = lambda: None
    """Returns once no other work of this run could disturb a timing."""

    @property
    def channel(self) -> GroupChannel:
        return GroupChannel(self.fleet, self.group)

    @property
    def restarted(self) -> list[Worker]:
        """The others were right already, and only complete the group."""
        return [worker for worker in self.group.workers if self.steps[worker].restart]

    @cached_property
    def observation(self) -> FleetObservation:
        return gather(self.fleet, self.group.workers, self.observes, cases=self.cases).require_all()

    @cached_property
    def reader(self) -> Reader:
        effort = Effort(self.measured.limit, self.group.settings.parity_floor, burst_seconds=60, burst_checks=24)
        traits = traits_of_group(self.observation.workers)
        return Reader(self.channel, traits.beside_users() if self.channel.is_shared else traits, effort)

    @cached_property
    def measured(self) -> Measurements:
        """At first only what the workers say of themselves. Each comparison then adds its part."""
        reports = []
        for observed in self.observation.workers:
            if observed.facts.effective is None:
                raise CannotTell(f"{observed.worker.name}: {observed.why_missing('effective')}")
            if not longest_prompt(observed.facts.effective):
                raise CannotTell(f"{observed.worker.name}: /server_info shows no room for a prompt in its KV pool")
            reports.append(observed.facts.effective)
        longest = min(map(longest_prompt, reports))
        return Measurements(
            release=self.observation.workers[-1].release or UNMANAGED,
            model=reports[-1]["served_model_name"],
            limit=min(longest, self.group.settings.parity_max_tokens),
            wire=agreement.live_wire([observed.facts for observed in self.observation.workers]),
        )
