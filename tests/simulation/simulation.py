"""A simulated fleet, and the commands that an operator can give it. Each is a run of dsv4ops that can be killed."""

from contextlib import contextmanager
from dataclasses import dataclass

from orchestrator.bisect import journal
from orchestrator.bisect.automatic import AutomaticBisect
from orchestrator.bisect.trials.reservation import Reservations
from orchestrator.errors import Dsv4Error
from orchestrator.fleet.model import names
from orchestrator.fleet.store.record import RolloutOptions
from orchestrator.gates.builtin.parity import Parity
from orchestrator.gates.registry import GATES, Suite
from orchestrator.observe.status import read_status
from orchestrator.rollout.controller import Controller
from tests.simulation import invariants, shapes
from tests.simulation.faults import Fault, Injector, Killed
from tests.simulation.hosts import SimulatedEncoding, SimulatedReplies
from tests.simulation.seams import Connection
from tests.simulation.stacks import BASE
from tests.simulation.world import World

# The probes need a model that reads. tests/probes/ has one.
_STAND_INS = {"encoding": SimulatedEncoding(), "reply": SimulatedReplies(), "parity": Parity(probes=())}
SIMULATED_GATES = tuple(_STAND_INS.get(gate.name, gate) for gate in GATES)


@dataclass(frozen=True)
class Ending:
    """How a command ended: a run's outcome, a bisect's, or one of unchanged, refused, interrupted and killed."""

    outcome: str
    result: object = None
    """The run, the conclusion or the error."""


class Simulation:
    def __init__(self, stacks, shape=None, seed=0, gates=SIMULATED_GATES):
        self.stacks = stacks
        self.shape = shape or shapes.Shape()
        self.inventory = shapes.inventory(self.shape)
        self.world = World(self.inventory, self.shape.topology, seed)
        self.injector = Injector(self.world, [], self._take_over)
        self.suite = Suite(gates=gates)
        self.workspace = stacks.folder
        journal.forget(self.workspace)

    def inject(self, *faults):
        """Calls are counted from here."""
        self.injector = Injector(self.world, faults, self._take_over)

    def strike(self, kind, host):
        """Now, between commands."""
        self.injector.strike(Fault(kind, 0, host))

    def _take_over(self):
        """Returns whether there was a run to undo, and it was tried."""

        def work(controller):
            return controller.roll_back(_agree) if controller.fleet.store.unfinished() else None

        return self._control("a colleague's rollback", work).outcome in ("rolled-back", "stuck")

    @contextmanager
    def connect(self, inventory=None):
        yield Connection(self.world, self.injector, inventory or self.inventory).fleet

    def _command(self, name, work):
        self.world.say(f"$ {name}")
        try:
            with self.connect() as fleet:
                result = work(fleet)
            ending = Ending(result.outcome if result else "unchanged", result)
            if ending.outcome in ("done", "rolled-back"):
                invariants.on_success(self.world, result)
        except Dsv4Error as error:
            self.world.say(f"error: {error.in_one_line}")
            ending = Ending("refused", error)
        except KeyboardInterrupt:
            ending = Ending("interrupted")
        except Killed:
            ending = Ending("killed")
        self.world.say(f"-> {ending.outcome}")
        return ending

    def _control(self, name, work):
        return self._command(name, lambda fleet: work(Controller(fleet, _Narrator(self.world), self.suite)))

    def rollout(self, *patches, base=BASE, **options):
        self.world.allows_gap |= options.get("allow_downtime", False)

        def work(controller):
            proposal = controller.propose(self.stacks.source(patches, base), RolloutOptions(**options))
            return controller.roll_out(proposal, _agree) if proposal.plan.pending else None

        return self._control(f"rollout {patches} {options}", work)

    def resume(self, **options):
        return self._control("resume", lambda controller: controller.resume(RolloutOptions(**options), _agree))

    def promote(self):
        return self._control("promote", lambda controller: controller.promote(_agree))

    def rollback(self, allow_downtime=False):
        return self._control("rollback", lambda controller: controller.roll_back(_agree, allow_downtime))

    def bisect(self, *patches, gate, parallel=1, allow_downtime=False):
        self.world.allows_gap |= allow_downtime

        def work(fleet):
            narrator = _Narrator(self.world)
            releases = self.stacks.trial_releases(patches)
            search = AutomaticBisect.open(self.workspace, releases, fleet.inventory, gate, self.suite)
            return search.run_on(Reservations(fleet, narrator, allow_downtime), parallel, _agree, narrator)

        return self._command(f"bisect {patches} --gate {gate}", work)

    def bisect_reset(self):
        return self._command("bisect reset", lambda fleet: Reservations(fleet, _Narrator(self.world)).reset(_agree))

    def status(self):
        with self.connect() as fleet:
            return read_status(fleet)

    def disorder(self, outsiders=()):
        """All that is not as it should be in a fleet at rest. `outsiders` served nobody before, and need not now."""
        self.world.settle()
        status = self.status()
        if status.lock or status.rollout:
            yield f"the fleet is still locked, or its run is still {status.rollout_state}"
        for worker in status.workers:
            has_note = worker.note and not worker.note.startswith("with ")
            if (
                not (worker.healthy and (worker.in_router or not status.has_router) and not has_note)
                and worker.host not in outsiders
            ):
                yield f"{worker.host} does not serve: {worker}"
        for router in self.world.routers.values():
            if router.held:
                yield f"{router.name} would start without {sorted(worker.name for worker in router.held)}"
        if len(set(self.running.values()) - {"down"}) > 1:
            yield f"the fleet is mixed: {self.running}"

    def release(self, *patches, base=BASE):
        return self.stacks.source(patches, base).build(None, ()).id

    @property
    def running(self):
        """The release of each worker's process. None is SGLang as it was started by hand."""
        workers = self.world.nodes.values()
        return {worker.name: worker.process.launch.release if worker.process else "down" for worker in workers}

    def members(self, router="router1"):
        return {worker.name for worker in self.world.routers[router].members}

    def transcript(self, most=None):
        return "\n".join(f"{now:8.1f}  {text}" for now, text in self.world.log[-(most or len(self.world.log)) :])


def _agree(*_):
    pass


class _Narrator:
    """Progress, and a bisect's commentary, for the world's log."""

    def __init__(self, world):
        self.say = self.step = world.say

    def workers(self, workers, status, detail=""):
        if workers:
            self.say(f"  {names(workers)}: {status}")

    def gate(self, result):
        self.say(f"  {result.verdict} {result.name}: {result.evidence}")

    def at_drain_deadline(self, situation, default):
        self.say(situation)
        return default

    def asked(self, state, ask, width):
        self.say(f"trying {[sorted(chosen) for chosen in ask.sets]}")

    def judged(self, state):
        self.say(f"{state.trials[-1].verdict}: {state.trials[-1].evidence}")
