"""A bisect whose test is a command or a gate."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestrator.bisect.driver import Watcher, drive
from orchestrator.bisect.journal import Journal, Method, open_journal
from orchestrator.bisect.search.space import Conclusion
from orchestrator.bisect.trials.judges import BOOT_GATES, ScriptJudge, gate_judge, require_gate
from orchestrator.bisect.trials.loading import Loader
from orchestrator.bisect.trials.local import LocalLoader, LocalTrials
from orchestrator.bisect.trials.on_fleet import FleetTrials
from orchestrator.bisect.trials.releases import TrialReleases
from orchestrator.bisect.trials.reservation import Reservations
from orchestrator.bisect.trials.script import Script
from orchestrator.errors import BadInput
from orchestrator.fleet.model import Group, Inventory
from orchestrator.gates import measurements
from orchestrator.gates.builtin.parity import Parity
from orchestrator.gates.registry import Suite
from orchestrator.rollout.run import interrupts
from orchestrator.rollout.run.transaction import Transaction


@dataclass(frozen=True)
class AutomaticBisect:
    releases: TrialReleases
    test: Script | str
    """A command, or the name of a gate."""
    suite: Suite
    journal: Journal

    @classmethod
    def open(
        cls,
        workspace: Path,
        releases: TrialReleases,
        inventory: Inventory | None,
        test: Script | str,
        suite: Suite,
        on_broken: Literal["skip", "bad"] = "skip",
        is_flaky: bool = False,
        relaunch: bool = False,
    ) -> "AutomaticBisect":
        """The unfinished bisect of these patches by this test, or else a new one. With no inventory it is local."""
        if isinstance(test, Script):
            test.require_runnable()
        elif inventory is None:
            raise BadInput("a gate needs workers, and --local has none")
        else:
            require_gate(test, inventory, suite)
        requests = [[case.name, case.request] for case in suite.cases]
        method = Method(
            inventory=str(inventory.path.absolute()) if inventory else None,
            run=test.line if isinstance(test, Script) else None,
            gate=None if isinstance(test, Script) else test,
            cases=hashlib.sha256(json.dumps(requests).encode()).hexdigest(),
            on_broken="bad" if test in BOOT_GATES else on_broken,
        )
        return cls(releases, test, suite, open_journal(workspace, releases.scope, method, is_flaky, relaunch))

    def run_locally(self, watcher: Watcher) -> Conclusion:
        assert isinstance(self.test, Script)
        trials = LocalTrials(LocalLoader(self.journal.state, self.releases), self.test)
        with interrupts.raised():
            return drive(self.journal, trials, watcher)

    def run_on(
        self, reservations: Reservations, groups: int, confirm: Callable[[Sequence[Group]], None], watcher: Watcher
    ) -> Conclusion:
        state = self.journal.state
        judge = ScriptJudge(self.test) if isinstance(self.test, Script) else gate_judge(self.test, state, self.suite)
        with reservations.reserve(self.journal, self.releases, groups, confirm) as reservation:
            trials = FleetTrials(Loader(state, self.releases, reservation), judge)
            end = drive(self.journal, trials, watcher)
            self._keep_good_end(reservation.transaction, end)
            return end

    def _keep_good_end(self, transaction: Transaction, end: Conclusion) -> None:
        """Parity fails on any change, so a canary that was compared with the faulty release would reject the fix."""
        state = self.journal.state
        culprits = [list(names) for names in end.culprits if set(names) <= {*state.scope.bad, *state.scope.settings}]
        if end.outcome != "found" or not culprits or not state.baseline:
            return
        measured = measurements.parse(state.baseline)
        if parity := measured.gates.get(Parity.name):
            measured.gates = {Parity.name: parity}
            good_end = measurements.GoodEnd(culprits=culprits, measured=measured)
            measurements.keep_good_end(transaction.lease, transaction.run.id, good_end)
