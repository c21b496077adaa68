"""A bisect whose test is a person: each command takes one verdict, and readies the next trial."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from orchestrator.bisect.driver import Record, TrialResult, Watcher, recorder
from orchestrator.bisect.journal import BisectState, Journal
from orchestrator.bisect.search.space import Ask, Chosen, Conclusion
from orchestrator.bisect.trials.loading import Loader
from orchestrator.bisect.trials.local import LocalLoader
from orchestrator.bisect.trials.releases import TrialReleases
from orchestrator.bisect.trials.reservation import Reservations, groups_of, unfinished_bisect
from orchestrator.errors import BadInput
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group
from orchestrator.gates.candidate import Candidate
from orchestrator.probes.relay import forwarded
from orchestrator.stack import Release

Ready = Callable[[Chosen, Record], Release | None]
"""Makes a set ready to be tested; or records why it cannot be, and returns None."""


@dataclass(frozen=True)
class Offer:
    """A trial that awaits its verdict."""

    release: Release
    group: Group | None = None
    """None if it is only built, on this machine."""


@dataclass(frozen=True)
class BisectByHand:
    releases: TrialReleases
    journal: Journal

    def __post_init__(self) -> None:
        scope = self.journal.state.scope
        if self.releases.scope.key != scope.key:
            hint = "undo the change, or begin anew after: dsv4ops bisect reset"
            raise BadInput(f"the patches of {scope.stack}, or the settings, changed since this bisect began", hint)

    def advance_locally(self, given: TrialResult | None, watcher: Watcher) -> Offer | Conclusion:
        step = self._advance(given, LocalLoader(self.journal.state, self.releases).ready, watcher)
        return step if isinstance(step, Conclusion) else Offer(step)

    def advance_on(
        self,
        reservations: Reservations,
        given: TrialResult | None,
        confirm: Callable[[Sequence[Group]], None],
        watcher: Watcher,
    ) -> Offer | Conclusion:
        with reservations.reserve(self.journal, self.releases, 1, confirm) as reservation:
            step = self._advance(given, Loader(self.journal.state, self.releases, reservation).ready, watcher)
            reservation.keep = not isinstance(step, Conclusion)
        return step if isinstance(step, Conclusion) else Offer(step, reservation.groups[0])

    def _advance(self, given: TrialResult | None, ready: Ready, watcher: Watcher) -> Release | Conclusion:
        state, record = self.journal.state, recorder(self.journal, watcher)
        step = state.next_step()
        if given and state.offered and isinstance(step, Ask):
            seconds = time.time() - state.offered
            state.offered = 0
            record(given.as_trial(step.sets[0], None, seconds))
        elif given:
            watcher.say("that verdict is not recorded, since no trial was ready for it")
        while isinstance(step := state.next_step(), Ask):
            watcher.asked(state, Ask(step.sets[:1], step.left), 1)
            if release := ready(step.sets[0], record):
                state.offered = time.time()
                self.journal.save()
                return release
        return step


@contextmanager
def reachable(fleet: Fleet, state: BisectState) -> Iterator[tuple[Group, dict[str, str]]]:
    """The group that this bisect holds, and the environment variables that point a client at it."""
    run = unfinished_bisect(fleet)
    if run is None or run.id != state.run:
        raise BadInput("this bisect's pair was restored", "dsv4ops bisect skip takes one out again")
    candidate = Candidate(fleet, groups_of(run, fleet)[0])
    with forwarded(candidate.channel, candidate.measured.model) as client:
        yield candidate.group, client
