"""Playing a schedule to its end, as an operator would who does what dsv4ops says, and judging what came of it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from tests.simulation import faults, shapes
from tests.simulation.seams import Endless
from tests.simulation.simulation import Ending, Simulation
from tests.simulation.stacks import CAUGHT_BY

_HURT_USERS = {"fails-users", "crashes-on-traffic"}


@dataclass
class Story:
    schedule: object
    simulation: Simulation
    endings: list[Ending]
    problems: list[str]
    calls: Sequence[str] = ()
    """Those of the first command."""

    def report(self, lines=40):
        replay = f"python -m tests.simulation --replay {shlex.quote(self.schedule.as_text())}"
        return "\n".join([self.simulation.transcript(lines), *self.problems, f"replay it with: {replay}"])


def play(stacks, schedule):
    simulation = Simulation(stacks, schedule.shape, schedule.seed)
    old = _prepare(simulation, schedule)
    simulation.inject(*schedule.faults)
    story = Story(schedule, simulation, [], [])
    try:
        story.endings.append(_command(simulation, schedule))
        story.calls = list(simulation.injector.calls)
        if story.endings[0].outcome == "held":
            story.endings.append(simulation.promote() if schedule.goes_on else simulation.rollback())
        _recover(story)
    except Endless:
        story.problems.append("the command does not end")
    else:
        story.problems += [*_harm(story), *_wrong_result(story, old)]
        if not (_is_left_to_chance(schedule) and story.endings[-1].outcome == "done"):
            story.problems += simulation.disorder(_outsiders(story))
    return story


def _prepare(simulation, schedule):
    """Returns the release that an undone run must leave."""
    if schedule.is_managed:
        assert simulation.rollout("earlier", allow_downtime=True).outcome == "done"
    (old,) = set(simulation.running.values())
    simulation.world.allows_gap = False
    simulation.inventory = shapes.inventory(schedule.shape, schedule.page_size)
    for fault in schedule.beforehand:
        simulation.strike(fault.kind, fault.host)
    if schedule.command == "rollback":
        simulation.rollout(*schedule.patches, base=schedule.base, **schedule.options)
    simulation.world.clients.failures.clear()
    return old


def _command(simulation, schedule):
    if schedule.command == "rollback":
        return simulation.rollback()
    if schedule.command == "bisect":
        return simulation.bisect(*schedule.patches, **schedule.options)
    return simulation.rollout(*schedule.patches, base=schedule.base, **schedule.options)


def _recover(story):
    """With the hosts repaired, the next step that `status` names must work."""
    simulation, schedule = story.simulation, story.schedule
    simulation.injector.repair()
    for attempt in range(3):  # a resumed run may stop again, as to be held
        simulation.world.settle()
        status = simulation.status()
        if status.rollout is None:
            return
        if status.rollout.kind == "bisect":
            # One that has its answer has nothing to go on with, and says so.
            goes_on = schedule.goes_on and attempt == 0
            story.endings.append(_command(simulation, schedule) if goes_on else simulation.bisect_reset())
        elif schedule.beforehand and "rollback --allow-downtime" in " ".join(status.rollout.stuck) and attempt:
            # With one worker out from the start, the other may have no spare.
            simulation.world.allows_gap = True
            story.endings.append(simulation.rollback(allow_downtime=True))
        elif not schedule.goes_on:
            story.endings.append(simulation.rollback())
        else:
            story.endings.append(simulation.promote() if status.rollout_state == "held" else simulation.resume())


def _outsiders(story):
    """Workers that were down when the last run began. Unless it is done, it leaves them as it found them."""
    with story.simulation.connect() as fleet:
        runs = fleet.store.runs()
    if runs and runs[-1].outcome == "done" and story.endings[-1].outcome == "done":
        return set()
    found_out = {
        step.host for run in runs if run.outcome == "rolled-back" for step in run.steps if not step.was_serving
    }
    return found_out | {story.simulation.world.nodes[each.host].leader.name for each in story.schedule.beforehand}


def _harm(story):
    schedule, world = story.schedule, story.simulation.world
    yield from world.violations
    yield from world.mismatches
    for ending in story.endings:
        if "unexpected" in (getattr(ending.result, "cause", None) or ""):
            yield ending.result.cause
    only_the_controller = all(fault.kind in faults.TO_THE_CONTROLLER for fault in story.simulation.injector.struck)
    is_excused = schedule.options.get("allow_downtime") or _HURT_USERS & set(schedule.patches)
    # A router takes minutes to notice a worker that has stopped.
    is_excused = is_excused or any(fault.kind != "leave-routers" for fault in schedule.beforehand) or world.allows_gap
    if world.clients.failures and only_the_controller and not is_excused:
        yield f"clients' requests failed, the first {world.clients.failures[0]}"
    if (
        schedule.command == "bisect"
        and world.routers
        and set(world.clients.reached) - {None, story.simulation.release("earlier")}
    ):
        yield "users reached a trial build"


def _wrong_result(story, old):
    schedule, simulation = story.schedule, story.simulation
    last, running = story.endings[-1], set(simulation.running.values()) - {"down"}
    is_old = running == {old}
    if schedule.command == "bisect":
        if not is_old:
            yield "the bisect did not restore the fleet"
        culprits = [(name,) for name in schedule.patches if name in CAUGHT_BY]
        # A worker that fails twice under one set cannot be told from a set that makes it fail.
        ailments = [fault.kind for fault in simulation.injector.struck if fault.kind in ("crash", "hang", "crash-loop")]
        is_disturbed = len(ailments) > 1 or "crash-loop" in ailments
        if last.outcome == "found" and list(last.result.culprits) != culprits and not is_disturbed:
            yield f"the bisect blames {last.result.culprits}"
    elif (last.outcome == "done" and is_old) or (last.outcome == "rolled-back" and not is_old):
        yield f"it says {last.outcome}, and the fleet runs {running}"
    elif _must_be_rejected(schedule) and not is_old:
        yield "a faulty release passed the canary"
    is_undisturbed = not (simulation.injector.struck or schedule.beforehand or _is_left_to_chance(schedule))
    if is_undisturbed and last.outcome != _undisturbed_outcome(schedule):
        yield f"with no fault, it ends as {last.outcome}"


def _is_left_to_chance(schedule):
    """With no soak, such a release is caught only if a user's request reaches it before the rollout ends."""
    return schedule.patches == ("crashes-on-traffic",) and not schedule.shape.soak_seconds


def _must_be_rejected(schedule):
    gate, shape = CAUGHT_BY.get(schedule.patches[0]), schedule.shape
    if gate == "soak":
        return shape.soak_seconds > 0
    if gate == "mixed-pairs":
        return len(shape.workers) == 2 and not schedule.options["allow_downtime"]
    return gate is not None


def _undisturbed_outcome(schedule):
    if schedule.command == "bisect":
        return "found"
    is_undone = schedule.command == "rollback" or (schedule.options.get("hold") and not schedule.goes_on)
    return "rolled-back" if is_undone or _must_be_rejected(schedule) else "done"
