"""The first group of a rollout: measured, restarted, put through every gate, and tried on real traffic."""

from collections.abc import Callable, Sequence

from orchestrator.errors import Dsv4Error, Refused
from orchestrator.fleet.model import Group, Worker
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates import measurements
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.examine import examine, subjects
from orchestrator.gates.gate import Gate, Phase
from orchestrator.gates.measurements import Measurements
from orchestrator.gates.registry import START, Suite
from orchestrator.rollout.run.baseline import BaselineSearch
from orchestrator.rollout.run.steps import await_start, decide, introduce, old_generation, take_out
from orchestrator.rollout.run.transaction import Transaction

PendingImports = Callable[[], Dsv4Error | None]
"""Waits until the release's imports have been tried, and says what went wrong."""


class Canary:
    """Also the `RestOfFleet` that its gates see."""

    def __init__(self, transaction: Transaction, group: Group, suite: Suite) -> None:
        self._transaction = transaction
        self._group = group
        self._cases = suite.cases
        self._gates = suite.for_worker(group.settings)
        self.before: Measurements | None = None
        """What the release that is being replaced does."""
        self._baseline: Measurements | None = None
        """What the gates compare with: `before`, unless --baseline names another."""
        self._control: Group | None = None

    def prove(self, imports: PendingImports) -> None:
        """Leaves the group ready to be admitted: out of the router, unless nothing else could serve."""
        transaction, workers = self._transaction, self._group.workers
        transaction.progress.step(f"canary: {self._group}")
        take_out(transaction, workers)
        self._control = self._choose_control()
        search = BaselineSearch(transaction, self._group, self._gates, self._cases, self._control, imports)
        self.before, self._baseline = search.find()
        self._require(imports())
        self._restart()
        candidate = self._test_alone()
        self._test_beside_old_workers(candidate)
        introduce(transaction, workers)
        if self._soak(candidate) and self._can_leave_again():
            transaction.progress.step("gating it again, after the soak")
            take_out(transaction, workers)
            candidate = self._test_alone()
            transaction.progress.step("it came through the gates again")
        measurements.keep(transaction.lease, transaction.run.id, "after", candidate.measured)
        transaction.run.canary_passed = True
        transaction.mark(workers, "proven")

    def _require(self, import_problem: Dsv4Error | None) -> None:
        if isinstance(import_problem, Refused):
            evidence = f"{import_problem.message}\nno worker was restarted"
            decide(self._transaction, GateResult(name=START, verdict="fail", evidence=evidence))
        if import_problem:
            raise import_problem

    def _choose_control(self) -> Group | None:
        transaction = self._transaction
        serving = transaction.fleet.inventory.in_order(transaction.monitor.last_seen.capacity)
        return next(
            iter(transaction.fleet.topology.groups([each for each in serving if each not in self._group.workers])), None
        )

    def _can_leave_again(self) -> bool:
        """Gating it once more after the soak is not worth a second gap in service."""
        transaction = self._transaction
        others = [worker for worker in transaction.fleet.inventory.workers if worker not in self._group.workers]
        has_spare = bool(transaction.fleet.topology.groups(others))
        return has_spare or not transaction.fleet.inventory.routers or transaction.run.options.hold

    def _restart(self) -> None:
        transaction, candidate = self._transaction, self.candidate()
        workers = candidate.restarted
        if gates := self._wanted(Phase.STOPPED, candidate):
            transaction.stop(workers)
            transaction.progress.workers(workers, "running the patches' checks")
            for gate in gates:
                decide(transaction, examine(gate, candidate, self._baseline))
            transaction.start(workers)
        else:
            transaction.restart(workers)
        await_start(transaction, self._group.workers)

    def _test_alone(self) -> Candidate:
        candidate = self.candidate(self._gates)
        for gate in self._wanted(Phase.ALONE, candidate):
            self._transaction.progress.workers(self._group.workers, "being tested", gate.name)
            result = examine(gate, candidate, self._baseline)
            result.workers = str(self._group)
            decide(self._transaction, result)
        return candidate

    def _test_beside_old_workers(self, candidate: Candidate) -> None:
        for gate in self._wanted(Phase.BESIDE_OLD, candidate):
            result = examine(gate, candidate, self._baseline)
            if result.verdict == "fail" and gate.name not in self._transaction.run.options.accept:
                self._keep_generations_apart(result)
            decide(self._transaction, result)

    def _keep_generations_apart(self, failure: GateResult) -> None:
        """Where that is allowed, it overrides the failure."""
        run = self._transaction.run
        failure.evidence += "\nthe new pair works alone, so the old and the new release are incompatible"
        if run.options.allow_downtime and not self._left_out():
            run.incompatible = f"the {failure.name} gate failed"
            failure.accepted = "--allow-downtime: they are kept apart"
            self._transaction.save()
        else:
            failure.evidence += "; roll out to the whole fleet with --allow-downtime, which keeps them apart"

    def _soak(self, candidate: Candidate) -> bool:
        """Whether users reached the group."""
        gates = self._wanted(Phase.ON_TRAFFIC, candidate)
        if gates:
            seconds = self._group.settings.soak_seconds
            self._transaction.progress.step(f"soaking {self._group} on real traffic for {seconds:.0f} s")
        for gate in gates:
            decide(self._transaction, examine(gate, candidate, self._baseline))
        return bool(gates)

    def _wanted(self, phase: Phase, candidate: Candidate) -> list[Gate]:
        return [gate for gate in self._gates if gate.phase is phase and gate.is_wanted(candidate)]

    def candidate(self, gates: Sequence[Gate] = ()) -> Candidate:
        """The group, for one pass through these gates."""
        transaction = self._transaction
        return Candidate(
            fleet=transaction.fleet,
            group=self._group,
            release=transaction.run.release,
            steps=transaction.steps,
            checks=transaction.run.checks,
            cases=self._cases,
            observes=subjects(gates),
            rest=self,
            control=self._control,
        )

    def _left_out(self) -> list[Worker]:
        """Serving workers that --limit keeps out of this rollout."""
        chosen = self._transaction.fleet.inventory.selected
        return [worker for worker in self._transaction.service().busy if worker.host not in chosen]

    # For the gates

    @property
    def kept_apart(self) -> str | None:
        return self._transaction.run.incompatible

    def serving(self) -> list[Worker]:
        return self._transaction.fleet.inventory.in_order(self._transaction.service().capacity)

    def old_workers(self) -> list[Worker]:
        waiting = self._transaction.restarting(self._transaction.at("pending"))
        chosen = self._transaction.fleet.inventory.selected
        return [worker for worker in self.serving() if worker in waiting or worker.host not in chosen]

    def admit(self) -> None:
        self._transaction.hand_over(self._group.workers, rivals=old_generation(self._transaction))
        self._transaction.progress.workers(self._group.workers, "soaking")
