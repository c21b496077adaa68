"""What an operator can ask for: to start, resume, promote, undo or abandon a rollout. Every guard is here or below."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from orchestrator.errors import BadInput, CannotTell, Refused
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.store import record
from orchestrator.fleet.store.record import RolloutOptions, Run
from orchestrator.fleet.store.store import Lease, operator
from orchestrator.gates.builtin.check import checks_of
from orchestrator.gates.measurements import chosen_baseline
from orchestrator.gates.registry import Suite
from orchestrator.remote.sglang.watch import Condition
from orchestrator.rollout import survey
from orchestrator.rollout.options import check_gates, check_start, require_router_for
from orchestrator.rollout.plan import preflight
from orchestrator.rollout.plan.plan import Plan
from orchestrator.rollout.run import interrupts, roster, staging
from orchestrator.rollout.run.canary import PendingImports
from orchestrator.rollout.run.forward import roll_forward
from orchestrator.rollout.run.progress import Progress
from orchestrator.rollout.run.rollback import roll_back
from orchestrator.rollout.run.transaction import Transaction

_NO_HOLD = "resume it without --hold, or undo it: dsv4ops rollback"
Confirm = Callable[[Run], None]
"""Asked before anything changes. It raises to say no."""


@dataclass(frozen=True)
class Proposal:
    """A rollout that has not begun."""

    stack: str
    options: RolloutOptions
    plan: Plan
    problems: list[str]
    """What the preflight found."""
    history: Sequence[Run]
    """As it was before the plan was made."""


@dataclass(frozen=True)
class Controller:
    fleet: Fleet
    progress: Progress
    suite: Suite = field(default_factory=Suite)

    def propose(self, source: survey.ReleaseSource, options: RolloutOptions) -> Proposal:
        """Changes nothing."""
        check_start(options, self.fleet.inventory, self.suite)
        history = self.fleet.store.runs()
        observation = survey.observe(self.fleet)
        observation.refuse_if_busy()
        plan = survey.plan_for(self.fleet, observation, source, options)
        plan = survey.with_ways_back(self.fleet, plan, [change for change in plan.restarts if change.needs_way_back])
        problems = preflight.problems(plan, self.fleet, options, self.suite) if plan.pending else []
        return Proposal(source.stack, options, plan, problems, history)

    def roll_out(self, proposal: Proposal, confirm: Callable[[], None]) -> Run:
        plan, options, store = proposal.plan, proposal.options, self.fleet.store
        preflight.require_none(proposal.problems)
        if plan.downtime and not options.allow_downtime:
            raise BadInput(f"this rollout cannot avoid a gap: {plan.downtime}", "pass --allow-downtime to go ahead")
        confirm()
        with interrupts.raised(), store.lease(f"the rollout of {plan.release.id}") as lease:
            store.require_unchanged(proposal.history)
            if options.baseline:
                chosen_baseline(store, options.baseline)
            imports = self._stage(lease, plan)
            # Left held, a worker that serves would be taken for an intruder, and dropped at a router's restart.
            self.fleet.traffic.let_go(lease, list(filter(plan.routing.took_back, plan.service.capacity)))
            return roll_forward(Transaction(self.fleet, lease, _new_run(proposal), self.progress), self.suite, imports)

    def _stage(self, lease: Lease, plan: Plan) -> PendingImports | None:
        """A canary that costs no gap is drained and measured while the imports are tried."""
        if plan.restarts:
            self.progress.step(f"staging release {plan.release.id}; every worker keeps serving")
            staging.stage(self.fleet, lease, plan.restarts)
            self.progress.step("importing the patched modules, and parsing the command lines")
            if plan.canary and not plan.downtime:
                return self.fleet.clock.begin(lambda: staging.import_problem(self.fleet, plan.restarts))
            staging.check_imports(self.fleet, plan.restarts)
        return None

    def resume(self, more: RolloutOptions, confirm: Confirm) -> Run:
        """Finish a rollout whose controller died. Of `more`, what adds to the first options counts."""
        check_gates(more, self.fleet.inventory, self.suite)
        require_router_for(more, self.fleet.inventory)
        with interrupts.raised(), self.fleet.store.lease("resuming a rollout") as lease:
            run = self._unfinished_rollout()
            if run is None:
                raise BadInput("no rollout is unfinished", "see: dsv4ops status")
            if run.outcome == "held":
                hint = "dsv4ops promote, or dsv4ops rollback"
                raise BadInput(f"the rollout of {run.release} is held on purpose", hint)
            is_undoing = run.outcome in ("undoing", "stuck")
            if more.hold and (is_undoing or not _can_be_held(run)):
                raise BadInput(f"--hold: rollout {run.id} has no canary that is still out of the router", _NO_HOLD)
            transaction = Transaction(self.fleet, lease, run, self.progress)
            confirm(run)
            run.note("resumed", operator())
            if is_undoing:
                return roll_back(transaction, run.cause or "", more.allow_downtime)
            run.options.hold |= more.hold
            run.options.cut_requests |= more.cut_requests
            run.options.allow_downtime |= more.allow_downtime
            run.options.accept |= more.accept
            return roll_forward(transaction, self.suite)

    def promote(self, confirm: Confirm) -> Run:
        with interrupts.raised(), self.fleet.store.lease("resuming a rollout") as lease:
            run = self._unfinished_rollout()
            if run is None:
                raise BadInput("no rollout is held", "see: dsv4ops status")
            if run.outcome != "held":
                raise BadInput("no rollout is held", "finish the interrupted one with: dsv4ops rollout --resume")
            transaction = Transaction(self.fleet, lease, run, self.progress)
            confirm(run)
            run.note("promoted", operator())
            run.outcome, run.options.hold = "running", False
            return roll_forward(transaction, self.suite)

    def _unfinished_rollout(self) -> Run | None:
        run = self.fleet.store.unfinished()
        if run and run.kind == "bisect":
            raise BadInput(f"run {run.id} is a {run.noun} by {run.owner}, not a rollout", run.next_step)
        return run

    def to_undo(self, only: str | None = None) -> Run:
        """The unfinished run, or else the latest rollout that still stands. `only` is the id that it must have."""
        runs = self.fleet.store.runs()
        run = self._next_to_undo(runs) if only is None else _named(runs, only)
        if only and run != self._next_to_undo(runs):
            raise Refused(f"run {only} is not the next to undo: a later one stands", "see: dsv4ops history")
        return run

    def _next_to_undo(self, runs: Sequence[Run]) -> Run:
        if run := record.unfinished(runs):
            return run
        if standing := record.undoable(runs):
            self._require_latest(standing[-1], runs)
            return standing[-1]
        raise Refused("there is no rollout to roll back", "see: dsv4ops history")

    def preview_undo(self, only: str | None = None) -> Run:
        """With its hosts named as the inventory names them now."""
        run = self.to_undo(only)
        roster.match(run, self.fleet)
        return run

    def _require_latest(self, run: Run, known: Sequence[Run]) -> None:
        """If the record of a later run was lost, undoing this one would take its workers two rollouts back."""
        recorded = {step.deployment for each in known for step in each.steps}
        workers = [worker for worker in self.fleet.inventory.workers if run.step(worker)]
        for worker, now in self.fleet.clock.attempt(workers, self.fleet.supervisor.condition).items():
            if isinstance(now, Condition) and now.deployment and now.deployment not in recorded:
                message = f"{worker.name} runs release {now.release} from a rollout whose record is missing"
                raise CannotTell(message, "restore that record, or roll out the release that you want")

    def roll_back(self, confirm: Confirm, allow_downtime: bool = False, only: str | None = None) -> Run:
        with self.fleet.store.lease("a rollback") as lease:
            run = self.to_undo(only)
            transaction = Transaction(self.fleet, lease, run, self.progress)
            confirm(run)
            run.note("rolled back", operator())
            cause = run.cause or f"rolled back by {operator()}"
            return roll_back(transaction, cause, allow_downtime, needs_router=True)

    def abandon(self) -> Run:
        """Close the unfinished run as it stands, so that a new rollout can start from live facts."""
        with self.fleet.store.lease("abandoning a rollout") as lease:
            run = self.fleet.store.unfinished()
            if run is None:
                raise BadInput("no rollout is unfinished")
            run.note("abandoned", operator())
            run.finish("abandoned")
            lease.save(run)
            return run


def _named(runs: Sequence[Run], identifier: str) -> Run:
    run = next((run for run in runs if run.id == identifier), None)
    if run is None:
        raise BadInput(
            f'--run: no run "{identifier}" is on record, so there is nothing of it to undo', "see: dsv4ops history"
        )
    if not (run.unfinished or run in record.undoable(runs)):
        raise Refused(f"run {identifier} is {run.outcome}, and nothing of it is left to undo", "see: dsv4ops status")
    return run


def _can_be_held(run: Run) -> bool:
    canary = [step for step in run.steps if step.canary]
    return bool(canary) and all(step.stage != "done" for step in canary)


def _new_run(proposal: Proposal) -> Run:
    plan = proposal.plan
    return Run(
        id=record.next_id(proposal.history),
        owner=operator(),
        stack=proposal.stack,
        release=plan.release.id,
        patches=[patch.name for patch in plan.release.patches],
        checks=checks_of(plan.release),
        options=proposal.options,
        incompatible=plan.incompatible,
        steps=plan.steps(),
    )
