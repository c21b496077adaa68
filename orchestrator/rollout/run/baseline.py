"""Finding what a canary is to be compared with."""

from collections.abc import Callable, Sequence
from functools import partial

from orchestrator.encoding import Case
from orchestrator.fleet.model import Group
from orchestrator.fleet.store import record
from orchestrator.gates import measurements
from orchestrator.gates.builtin import generation
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.examine import measure_baseline, subjects
from orchestrator.gates.gate import Comparison, Gate
from orchestrator.gates.measurements import UNMANAGED, Measurements
from orchestrator.probes.channel import RequestFailed
from orchestrator.rollout.plan import capacity
from orchestrator.rollout.run.transaction import Transaction

_RECENT_BISECTS = 5


class BaselineSearch:
    """For a canary that is out of the router, and has not been restarted by this command."""

    def __init__(
        self,
        transaction: Transaction,
        group: Group,
        gates: Sequence[Gate],
        cases: Sequence[Case],
        control: Group | None,
        await_quiet: Callable[[], object],
    ) -> None:
        self._transaction = transaction
        self._group = group
        self._gates = gates
        self._cases = cases
        self._control = control
        self._await_quiet = await_quiet

    def find(self) -> tuple[Measurements | None, Measurements | None]:
        """What the release that is being replaced does, and what the gates compare with."""
        store, run = self._transaction.fleet.store, self._transaction.run
        # A resumed run may have restarted the group already, so what it measured earlier comes first.
        before = measurements.before_run(store, run.id) or self._measure_own() or self._measured_earlier()
        if run.options.baseline:
            return before, measurements.chosen_baseline(store, run.options.baseline)
        before = before or self._measure_another()
        return before, self._without_culprits(before) if before else self._unmeasured()

    def _without_culprits(self, before: Measurements) -> Measurements:
        """If this rollout is the first without what a bisect named, that bisect's good end is what is right."""
        transaction = self._transaction
        runs = transaction.fleet.store.runs()
        for bisect in [run for run in reversed(runs) if run.noun == "bisect"][:_RECENT_BISECTS]:
            good_end = measurements.good_end_of(transaction.fleet.store, bisect.id)
            if good_end is None or good_end.measured.wire != before.wire:
                continue
            since = [run for run in record.undoable(runs) if run.id > bisect.id]
            if good_end.is_fixed_in(transaction.run.patches) and not any(
                good_end.is_fixed_in(run.patches) for run in since
            ):
                named = ", ".join(name for together in good_end.culprits for name in together)
                gates = good_end.measured.gates
                transaction.progress.step(
                    f"{', '.join(gates)} compares with the good end of the bisect that named {named}"
                )
                return before.model_copy(update={"gates": before.gates | gates})
        return before

    def _measure_own(self) -> Measurements | None:
        steps = [self._transaction.steps[worker] for worker in self._group.workers]
        is_untouched = all(step.was_healthy and step.stage == "out" for step in steps)
        return self._measure(self._group) if is_untouched else None

    def _measure(self, group: Group) -> Measurements | None:
        """None if it gives no tokens at all."""
        transaction = self._transaction
        announce = partial(transaction.progress.workers, group.workers, "measuring the baseline")
        announce()
        error = generation.send(transaction.fleet, [group]).error
        if isinstance(error, RequestFailed):
            return None
        if error:
            raise error
        comparisons = [gate for gate in self._gates if isinstance(gate, Comparison)]
        candidate = Candidate(transaction.fleet, group, cases=self._cases, observes=subjects(comparisons))
        candidate.control = self._control if group is self._group else None
        candidate.await_quiet = self._await_quiet
        measured = measure_baseline(comparisons, candidate, announce)
        measurements.keep(transaction.lease, transaction.run.id, "before", measured)
        return measured

    def _measured_earlier(self) -> Measurements | None:
        """This group does not work, but the release that the others run may have been measured once."""
        look = self._transaction.monitor.look()
        serving = self._transaction.fleet.inventory.in_order(look.service.capacity)
        if not serving:
            return None
        release = look.conditions[serving[0]].release
        return measurements.of_release(self._transaction.fleet.store, release or UNMANAGED)

    def _measure_another(self) -> Measurements | None:
        """Only a group of this run can be taken out for that, since its record is what would bring it back."""
        transaction = self._transaction
        service = transaction.service()
        waiting = [worker for worker in transaction.at("pending") if worker in service.capacity]
        groups = transaction.fleet.topology.groups(waiting)
        if not groups or capacity.shortfall(groups[0].workers, service):
            return None
        workers = groups[0].workers
        transaction.take_out(workers)
        measured = self._measure(groups[0])
        transaction.admit(workers)
        transaction.mark(workers, "pending")
        return measured

    def _unmeasured(self) -> Measurements | None:
        """A fleet that serves nobody has nothing to compare with. On one that serves, the comparisons must block."""
        transaction = self._transaction
        others = transaction.service().busy
        own = [worker for worker in self._group.workers if transaction.steps[worker].was_serving]
        if not others or {worker.role for worker in (*others, *own)} != set(transaction.fleet.topology.roles):
            return None
        why = (
            "the canary did not work before, and no other pair could be spared; "
            "restart its workers first, or give --baseline"
        )
        return Measurements(release="", model="", limit=0, wire={}, problems={gate.name: why for gate in self._gates})
