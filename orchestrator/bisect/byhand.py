"""A bisect whose test is a person: each command takes one verdict, and readies the next trial."""

import time
from collections.abc import Callable

from orchestrator.bisect.driver import Record, TrialResult, Watcher, recorder
from orchestrator.bisect.journal import Journal
from orchestrator.bisect.search.space import Ask, Chosen, Conclusion
from orchestrator.stack import Release

Ready = Callable[[Chosen, Record], Release | None]
"""Makes a set ready to be tested; or records why it cannot be, and returns None."""


def advance(journal: Journal, given: TrialResult | None, ready: Ready, watcher: Watcher) -> Release | Conclusion:
    state, record = journal.state, recorder(journal, watcher)
    if given and state.offered and isinstance(step := state.next_step(), Ask):
        seconds, state.offered = time.time() - state.offered, 0
        record(given.as_trial(step.sets[0], None, seconds))
    elif given:
        watcher.say("that verdict is not recorded, since no trial was ready for it")
    while isinstance(step := state.next_step(), Ask):
        watcher.asked(state, Ask(step.sets[:1], step.left), 1)
        if release := ready(step.sets[0], record):
            state.offered = time.time()
            journal.save()
            return release
    return step
