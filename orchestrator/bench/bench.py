"""Timing a candidate against what runs, on groups that are out of the router."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestrator.bench.results import BenchPhase, BenchResult, BenchRow, compare_in_turn, compare_interleaved, loops
from orchestrator.bench.workloads import BenchOptions, workloads_for
from orchestrator.errors import BadInput, CannotTell, Refused
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group, Worker, as_arguments
from orchestrator.fleet.store.record import GateResult, RolloutOptions
from orchestrator.gates.builtin.generation import Generation
from orchestrator.gates.builtin.parity import Parity
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.examine import examine, measure_baseline
from orchestrator.observe.observation import in_the_way
from orchestrator.probes import load
from orchestrator.probes.channel import GroupChannel
from orchestrator.probes.load import Workload
from orchestrator.probes.material import Material
from orchestrator.probes.verification import traits_of_group
from orchestrator.rollout import reserving, survey
from orchestrator.rollout.plan.plan import Plan
from orchestrator.rollout.run import interrupts, staging
from orchestrator.rollout.run.progress import Progress
from orchestrator.rollout.run.transaction import Transaction


@dataclass(frozen=True)
class BenchPlan:
    """Nothing has been changed yet."""

    stack: str
    options: BenchOptions
    plan: Plan
    trial: Group
    """It runs what the fleet does, and then the candidate."""
    reference: Group | None
    """It runs what the fleet does throughout."""
    workloads: list[Workload]
    notes: list[str]

    @property
    def groups(self) -> list[Group]:
        return [self.trial, *filter(None, [self.reference])]

    @property
    def differences(self) -> list[str]:
        own = (change for change in self.plan.changes if change.worker in self.trial.workers)
        return list(dict.fromkeys(reason for change in own for reason in change.reasons))


def plan_bench(fleet: Fleet, source: survey.ReleaseSource, options: BenchOptions) -> BenchPlan:
    observation = survey.observe(fleet)
    observation.refuse_if_busy()
    plan = survey.plan_for(fleet, observation, source, RolloutOptions())
    observed = {change.worker: change.observed for change in plan.changes}
    trial, *others = _spares(fleet, plan, options.allow_downtime)
    for worker in trial.workers:
        if not (observed[worker].healthy and observed[worker].facts.effective):
            raise CannotTell(
                f"{worker.name} does not serve, so there is nothing to compare with", "see: dsv4ops status"
            )
    others = [
        group
        for group in others
        if all(observed[each].healthy and observed[each].facts.effective for each in group.workers)
    ]
    traits = [traits_of_group([observed[worker] for worker in group.workers]) for group in (trial, *others)]
    workloads, notes = workloads_for(options, min(each.room for each in traits))
    plan = reserving.narrowed(fleet, plan, [trial, *others], options.allow_downtime)
    return BenchPlan(source.stack, options, plan, trial, next(iter(others), None), workloads, notes)


def _spares(fleet: Fleet, plan: Plan, allow_downtime: bool) -> list[Group]:
    """A second group is not worth a gap in service."""
    try:
        return reserving.choose_spares(fleet, plan, 2, allow_downtime=False)
    except reserving.TooFewSpares:
        try:
            return reserving.choose_spares(fleet, plan, 1, allow_downtime)
        except reserving.TooFewSpares as few:
            raise BadInput(few.message, f"add a {few.noun}, or pass --allow-downtime") from few


def run_bench(fleet: Fleet, bench: BenchPlan, progress: Progress, confirm: Callable[[], None]) -> BenchResult:
    """However it ends, the groups go back as they were."""
    history = fleet.store.runs()
    confirm()
    with interrupts.raised(), fleet.store.lease("a bench") as lease:
        fleet.store.require_unchanged(history)
        if unfinished := fleet.store.unfinished():
            raise in_the_way(unfinished)
        changes = [change for change in bench.plan.restarts if change.worker in bench.trial.workers]
        if changes:
            progress.step(f"staging release {bench.plan.release.id}; every worker keeps serving")
            staging.stage(fleet, lease, changes)
            staging.check_imports(fleet, changes)
        patches = [patch.name for patch in bench.plan.release.patches]
        run = reserving.reserving_run(fleet, bench.plan, bench.stack, patches, bench.options.allow_downtime)
        run.is_bench = True
        transaction = Transaction(fleet, lease, run, progress)
        with reserving.given_back_on_error(transaction):
            result = _Bench(transaction, bench).measure()
        reserving.give_back(transaction, "it has ended")
        return result


@dataclass
class _Bench:
    transaction: Transaction
    bench: BenchPlan

    def measure(self) -> BenchResult:
        transaction, trial = self.transaction, self.bench.trial
        transaction.take_out([worker for group in self.bench.groups for worker in group.workers])
        control = Candidate(transaction.fleet, trial)
        transaction.progress.workers(trial.workers, "measuring its outputs")
        baseline = measure_baseline([Parity()], control)
        material = control.reader.material
        before = self._phase("the control", material)

        self._start_candidate()
        during = self._phase("the candidate", material)
        outputs = examine(Parity(), Candidate(transaction.fleet, trial), baseline)

        if self.bench.reference:
            rows = compare_interleaved(before, during)
        else:
            transaction.put_back(trial.workers)
            self._require_tokens("the control")
            rows = compare_in_turn(before, during, self._phase("the control again", material))
        return self._result(rows, loops(before, during) or outputs)

    def _start_candidate(self) -> None:
        transaction, workers = self.transaction, self.bench.trial.workers
        transaction.restart(workers)
        transaction.await_start_withdrawn(workers)
        self._require_tokens("the candidate")

    def _require_tokens(self, what: str) -> None:
        works = Generation().through(self.transaction.fleet, [self.bench.trial])
        if works.blocks:
            raise (Refused if works.verdict == "fail" else CannotTell)(f"{what} gives no tokens: {works.evidence}")

    def _phase(self, name: str, material: Material) -> BenchPhase:
        """Each round has every load, so that a slow minute weighs on all of them a little, and on none wholly."""
        transaction, bench = self.transaction, self.bench
        workers = [worker for group in bench.groups for worker in group.workers]
        phase, started = BenchPhase(name), self._processes(workers)
        sides = list(zip(bench.groups, (phase.trial, phase.reference), strict=False))
        for number in range(bench.options.rounds + 1):
            transaction.require_spare(workers)  # clients come first, if a worker that serves is lost meanwhile
            transaction.progress.workers(workers, f"timing {name}")
            for workload in bench.workloads:
                for group, samples in load.in_turn(sides, number):
                    sample = load.sample(GroupChannel(transaction.fleet, group), workload, number, material)
                    if number:  # the first round may compile kernels
                        samples.setdefault(workload, []).append(sample)
        transaction.lease.confirm()
        if self._processes(workers) != started:
            hint = f"see why: dsv4ops logs {as_arguments(workers)}"
            raise CannotTell(f"a worker restarted while {name} was timed", hint)
        if transaction.fleet.inventory.routers and transaction.monitor.routing().lists_any(workers):
            raise CannotTell(f"a router took a worker back in while {name} was timed, and clients may have slowed it")
        return phase

    def _processes(self, workers: Sequence[Worker]) -> list[str]:
        fleet = self.transaction.fleet
        return [each.invocation for each in fleet.clock.each(workers, fleet.supervisor.condition).values()]

    def _result(self, rows: list[BenchRow], outputs: GateResult) -> BenchResult:
        bench = self.bench
        control = self.transaction.steps[bench.trial.responder].previous
        method = (
            f"{bench.trial}, interleaved with {bench.reference}"
            if bench.reference
            else f"{bench.trial}: control, candidate, control"
        )
        notes = list(bench.notes)
        if not self.transaction.fleet.inventory.routers:
            notes.append("with no router, clients' requests were in these timings")
        method += f"; {bench.options.rounds} rounds of {bench.options.new_tokens} new tokens in each phase"
        return BenchResult(control, bench.plan.release.id, bench.differences, method, rows, outputs, notes)
