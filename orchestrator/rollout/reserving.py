"""Groups that a bisect or a bench takes out of the fleet, restarts as it likes, and gives back as they were."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from orchestrator.errors import BadInput, Dsv4Error, NeedsPerson
from orchestrator.fleet.fleet import Fleet
from orchestrator.fleet.model import Group, Worker, of_role
from orchestrator.fleet.store import record
from orchestrator.fleet.store.record import INTERRUPTED, RolloutOptions, Run
from orchestrator.fleet.store.store import LeaseLost, operator
from orchestrator.gates.registry import Suite
from orchestrator.rollout import survey
from orchestrator.rollout.plan import capacity, preflight, waves
from orchestrator.rollout.plan.plan import Plan
from orchestrator.rollout.run.pruning import prune
from orchestrator.rollout.run.rollback import roll_back
from orchestrator.rollout.run.transaction import Transaction


class TooFewSpares(BadInput):
    def __init__(self, roles: Sequence[str], wanted: int, found: int, why: str) -> None:
        self.found, self.noun = found, "pair" if len(roles) > 1 else "server"
        needed = f"{wanted} {self.noun}s" if wanted > 1 else f"a {self.noun}"
        super().__init__(f"the fleet cannot spare {needed}: {why}")


def choose_spares(fleet: Fleet, plan: Plan, count: int, allow_downtime: bool) -> list[Group]:
    inventory, roles = fleet.inventory, fleet.topology.roles
    healthy = {change.worker for change in plan.changes if change.observed.healthy}
    groups: list[Group] = []
    taken: list[Worker] = []
    while len(groups) < count:
        rest = [worker for worker in inventory.chosen if worker not in taken]
        for role in roles:
            if not of_role(rest, role):
                other = "other " if groups else ""
                raise TooFewSpares(roles, count, len(groups), f"there is no {other}{role} worker to take")
        group = waves.choose_canary(roles, rest, healthy, plan.service.without(taken), inventory.canaries)
        taken += group.workers
        if not allow_downtime and (gap := capacity.shortfall(taken, plan.service)):
            raise TooFewSpares(roles, count, len(groups), gap)
        groups.append(group)
    return groups


def narrowed(fleet: Fleet, plan: Plan, groups: Sequence[Group], allow_downtime: bool) -> Plan:
    """The plan for just these groups. Raises if its preflight finds a problem."""
    by_worker = {change.worker: change for change in plan.changes}
    changes = [by_worker[worker] for group in groups for worker in group.workers]
    # A trial never shares the router with the other workers, so it need not be compatible with them.
    plan = replace(plan, changes=changes, incompatible=None)
    # Even a worker that runs the first trial's release already will be restarted.
    plan = survey.with_ways_back(fleet, plan, [change for change in changes if change.observed.healthy])
    preflight.require_none(preflight.problems(plan, fleet, RolloutOptions(allow_downtime=allow_downtime), Suite()))
    return plan


def reserving_run(fleet: Fleet, plan: Plan, stack: str, patches: list[str], allow_downtime: bool) -> Run:
    # Whatever a group runs now, some trial may restart it.
    steps = [plan.step(change).model_copy(update={"restart": True, "repair": False}) for change in plan.changes]
    return Run(
        id=record.next_id(fleet.store.runs()),
        kind="bisect",
        owner=operator(),
        stack=stack,
        release=plan.release.id,
        patches=patches,
        options=RolloutOptions(allow_downtime=allow_downtime),
        steps=steps,
    )


@contextmanager
def given_back_on_error(transaction: Transaction) -> Iterator[None]:
    try:
        yield
    except LeaseLost as lost:
        message = f"the {transaction.run.noun} stopped with workers out of the router: {lost.message}"
        raise NeedsPerson(message, _way_on(transaction.run)) from lost
    except BaseException as error:
        give_back(transaction, _cause(error))
        raise


def give_back(transaction: Transaction, cause: str) -> None:
    run = roll_back(transaction, cause)
    if run.outcome == "stuck":
        raise NeedsPerson(f"the {run.noun} could not restore its workers: {'; '.join(run.stuck)}", _way_on(run))
    transaction.progress.step("restored: every worker runs what it ran before")
    prune(transaction)


def _way_on(run: Run) -> str:
    if run.is_bench:
        return "fix that, then run: dsv4ops rollback"
    return "fix that, then run: dsv4ops bisect reset (first, dsv4ops bisect log shows the verdicts)"


def _cause(error: BaseException) -> str:
    if isinstance(error, Dsv4Error):
        return error.message
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else f"{type(error).__name__}: {error}"
